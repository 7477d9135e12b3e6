//! What a checkpoint consists of. An archive keeps the same list.

use std::ops::Range;

use crate::Dtype;
use crate::tensor::Layout;

/// What an archive allows, and NumPy too.
pub(crate) const MOST_DIMENSIONS: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Manifest {
    /// Whether the files are restored into a folder. Otherwise they all have one path.
    pub folder: bool,
    pub files: Vec<FileEntry>,
    pub parts: Vec<Part>,
}

impl Manifest {
    /// Each tensor, with its number among the parts and its file.
    pub fn tensors(&self) -> impl Iterator<Item = (usize, &FileEntry, &Part)> {
        let parts = self.files.iter().flat_map(|file| file.parts.clone().map(move |id| (id, file)));
        parts.map(|(id, file)| (id, file, &self.parts[id])).filter(|(.., part)| part.is_tensor)
    }
}

/// The size of an archive or a stream over its weights; 0 if there are none.
pub(crate) fn bits_per_weight(bytes: u64, weights: u64) -> f64 {
    if weights == 0 { 0.0 } else { 8.0 * bytes as f64 / weights as f64 }
}

/// A file: the concatenation of its parts.
#[derive(Clone, Debug)]
pub(crate) struct FileEntry {
    /// Relative, with `/` between components. In an archive it is untrusted.
    pub path: Vec<u8>,
    pub kind: FileKind,
    /// Its name inside the zip file at `path`; empty for other kinds.
    pub member: String,
    pub parts: Range<usize>,
}

impl FileEntry {
    /// Whether it is a container, such as a zip file, that a changed value would corrupt.
    pub fn is_verbatim(&self) -> bool {
        self.kind == FileKind::Views || self.kind == FileKind::Plain && !self.path.is_empty()
    }

    pub fn folder(&self) -> &[u8] {
        &self.path[..self.path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
    }
}

/// The discriminants are the format's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Plain = 0,
    Safetensors = 1,
    Npy = 2,
    NpzStored = 3,
    NpzDeflated = 4,
    /// Tensors that can be read, but are not written when the file at `path` is restored.
    Views = 5,
}

impl FileKind {
    pub const ALL: [Self; 6] = [
        Self::Plain,
        Self::Safetensors,
        Self::Npy,
        Self::NpzStored,
        Self::NpzDeflated,
        Self::Views,
    ];
}

/// A tensor, or plain bytes such as a header. Values are little-endian and in row-major order.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub is_tensor: bool,
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    /// The file holds the values with their bytes reversed.
    pub big_endian: bool,
    /// The file's array is in Fortran order, and this is its transpose.
    pub transposed: bool,
}

impl Part {
    pub fn tensor(name: String, dtype: Dtype, shape: Vec<u64>) -> Self {
        Self { is_tensor: true, name, dtype, shape, big_endian: false, transposed: false }
    }

    pub fn bytes(len: u64) -> Self {
        Self { is_tensor: false, ..Self::tensor(String::new(), Dtype::U8, vec![len]) }
    }

    /// The size in bytes, or `None` if it overflows or is no whole number. The other methods may
    /// be called only on a part that has passed this.
    pub fn checked_size(&self) -> Option<u64> {
        // Empty dimensions count as 1 here, so that no partial product overflows either.
        self.shape
            .iter()
            .try_fold(self.dtype.bits(), |bits, &size| bits.checked_mul(size.max(1)))?;
        (self.len() * self.dtype.bits()).is_multiple_of(8).then(|| self.size())
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.shape.iter().product()
    }

    pub fn size(&self) -> u64 {
        self.len() * self.dtype.bits() / 8
    }

    /// How a stream would hold all of it, or `None` if it is empty. A vector is a single row.
    pub fn layout(&self) -> Option<Layout> {
        let dtype = self.dtype.storage();
        let len = self.size() / dtype.size() as u64;
        let rows = if self.shape.len() > 1 && dtype == self.dtype { self.shape[0] } else { 1 };
        (len > 0).then(|| Layout { dtype, len, row_len: len / rows })
    }
}
