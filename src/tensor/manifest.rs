//! What a checkpoint consists of. An archive keeps the same list.

use std::collections::HashSet;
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

    /// The weights of its tensors, but for those set aside that repeat others. `contents` is equal
    /// for identical parts.
    pub fn weights(&self, contents: &[Vec<usize>]) -> u64 {
        let mut seen = HashSet::new();
        if self.files.iter().any(|file| file.is_aside) {
            seen.extend(
                self.tensors().filter(|(_, file, _)| !file.is_aside).map(|(id, ..)| &contents[id]),
            );
        }
        let counted =
            self.tensors().filter(|&(id, file, _)| !file.is_aside || seen.insert(&contents[id]));
        counted.map(|(.., part)| part.weights()).sum()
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
    /// Its name inside the zip file at `path`, or the name of a spliced file's format.
    pub member: String,
    /// Whether its tensors are not the model's, but a copy of those or an optimizer's state.
    pub is_aside: bool,
    pub parts: Range<usize>,
}

impl FileEntry {
    /// Whether it is a container, such as a zip file, that a changed value would corrupt.
    pub fn is_verbatim(&self) -> bool {
        self.kind == FileKind::Views || self.kind == FileKind::Plain && !self.path.is_empty()
    }

    pub fn folder(&self) -> &[u8] {
        folder(&self.path)
    }
}

/// A path without its last component.
pub(crate) fn folder(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

/// The discriminants are the format's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Plain = 0,
    Safetensors = 1,
    Npy = 2,
    NpzStored = 3,
    NpzDeflated = 4,
    /// It is not written. It says that the file at `path` may hold tensors that it does not list,
    /// and may list some of those.
    Views = 5,
    /// Tensors that lie among other bytes, with the steps that put them back there.
    Spliced = 6,
}

impl FileKind {
    pub const ALL: [Self; 7] = [
        Self::Plain,
        Self::Safetensors,
        Self::Npy,
        Self::NpzStored,
        Self::NpzDeflated,
        Self::Views,
        Self::Spliced,
    ];

    /// Whether it is a member of a zip file that is made anew.
    pub fn is_member(self) -> bool {
        matches!(self, Self::NpzStored | Self::NpzDeflated)
    }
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
    pub hint: Hint,
}

/// What a tensor's file tells the plan beyond its name and shape. An archive keeps only the usage.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hint {
    pub usage: Usage,
    /// What such a tensor is usually called, where its own name does not show its role.
    pub alias: Option<String>,
    /// Whether it is a matrix with a row for each input, and not for each output as is usual.
    pub inputs_first: bool,
    /// The number of weights that its bytes stand for, if they are quantized blocks.
    pub packed_weights: Option<u64>,
}

/// In order of the care that a tensor needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Usage {
    /// Its values and name decide.
    #[default]
    Any,
    /// An optimizer's or a trainer's, and so no weight.
    TrainerState,
    /// The file does not use it as weights.
    Exact,
}

impl Part {
    pub fn tensor(name: String, dtype: Dtype, shape: Vec<u64>) -> Self {
        let hint = Hint::default();
        Self { is_tensor: true, name, dtype, shape, big_endian: false, transposed: false, hint }
    }

    pub fn bytes(len: u64) -> Self {
        Self::values(Dtype::U8, len)
    }

    /// Bytes that are no tensor, but that compress best as values of this type.
    pub fn values(dtype: Dtype, len: u64) -> Self {
        Self { is_tensor: false, ..Self::tensor(String::new(), dtype, vec![len]) }
    }

    /// Whether it may be a weight, as far as its file tells.
    pub fn may_be_weight(&self) -> bool {
        self.is_tensor && self.hint.usage == Usage::Any
    }

    /// The name from which to read its role.
    pub fn usual_name(&self) -> &str {
        self.hint.alias.as_ref().unwrap_or(&self.name)
    }

    pub fn fits_an_archive(&self) -> bool {
        self.shape.len() <= MOST_DIMENSIONS && self.checked_size().is_some()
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

    /// The number that its bits a weight are counted over.
    pub fn weights(&self) -> u64 {
        self.hint.packed_weights.unwrap_or(self.len())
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
