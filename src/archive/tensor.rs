//! One tensor of an open archive.

use std::borrow::Cow;
use std::ops::Range;

use super::Stream;
use super::streams::Streams;
use super::windows::{Need, windows};
use crate::tensor::manifest::{FileEntry, Part};
use crate::{Archive, Codec, Dtype, Element, Error, Result};

/// A tensor in an [`Archive`](crate::Archive).
///
/// A float tensor can be decoded as f32, f16, bf16 or f64, which gives its own dtype's values
/// rounded to nearest; any other only in its own dtype. Success overwrites the whole buffer. After
/// an error the buffer's contents are unspecified.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub(super) streams: &'a Streams<'a>,
    pub(super) id: usize,
    pub(super) file: &'a FileEntry,
    pub(super) part: &'a Part,
}

impl<'a> Tensor<'a> {
    /// Its name, which is untrusted text.
    pub fn name(&self) -> &'a str {
        &self.part.name
    }

    /// The path of the file that it came from, which is untrusted text.
    pub fn file(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(&self.file.path)
    }

    /// The type that it had, and is restored to.
    pub fn dtype(&self) -> Dtype {
        self.part.dtype
    }

    /// Its dimensions. Values are in row-major order.
    pub fn shape(&self) -> &'a [u64] {
        &self.part.shape
    }

    /// Whether it is the transpose of a NumPy array that was saved in Fortran order.
    pub fn is_transposed(&self) -> bool {
        self.part.transposed
    }

    /// The number of elements.
    pub fn elements(&self) -> u64 {
        self.part.len()
    }

    /// The size of the first dimension; 1 for a scalar.
    pub fn rows(&self) -> u64 {
        self.shape().first().copied().unwrap_or(1)
    }

    /// The codec that holds it. Rows that a delta's base lacks may have another.
    pub fn codec(&self) -> Codec {
        self.own_streams().next().map_or(Codec::EXACT, |stream| stream.codec)
    }

    /// Whether it is stored as its difference from a base.
    pub fn is_delta(&self) -> bool {
        self.own_streams().any(|stream| stream.base.is_some())
    }

    /// The bytes of payload that it takes. Identical tensors share theirs.
    pub fn stored_bytes(&self) -> u64 {
        self.own_streams().map(Stream::stored_bytes).sum()
    }

    /// Decodes it into a new vector. For large tensors a reused buffer is several times faster.
    pub fn decode<T: Element>(&self) -> Result<Vec<T>> {
        let mut values = allocate(self.elements())?;
        self.decode_into(&mut values).map(|()| values)
    }

    /// Decodes it into `out`, which must hold exactly [`Self::elements`].
    pub fn decode_into<T: Element>(&self, out: &mut [T]) -> Result<()> {
        self.decode_rows_into(0..self.rows(), out)
    }

    /// Decodes a range of the first dimension, reading only the chunks that hold it.
    pub fn decode_rows_into<T: Element>(&self, rows: Range<u64>, out: &mut [T]) -> Result<()> {
        self.decode_bytes_into(rows, T::DTYPE, bytemuck::cast_slice_mut(out))
    }

    /// As [`Self::decode_rows_into`], for a dtype known at run time and a buffer of any alignment.
    pub fn decode_bytes_into(&self, rows: Range<u64>, dtype: Dtype, out: &mut [u8]) -> Result<()> {
        let invalid = |reason: String| {
            Err(Error::InvalidArgument(format!("tensor {:?}: {reason}", self.name())))
        };
        if !self.dtype().converts_to(dtype) {
            return invalid(format!("{} cannot be decoded as {dtype}", self.dtype()));
        }
        if rows.start > rows.end || rows.end > self.rows() {
            return invalid(format!("rows {rows:?} are not within its {}", self.rows()));
        }
        let row_bits =
            u128::from(self.shape().iter().skip(1).product::<u64>()) * u128::from(dtype.bits());
        let [start, end] = [rows.start, rows.end].map(|row| u128::from(row) * row_bits);
        if start % 8 != 0 || end % 8 != 0 {
            return invalid(format!("rows {rows:?} do not start and end on whole bytes"));
        }
        if (end - start) / 8 != out.len() as u128 {
            return invalid(format!(
                "{} bytes of {dtype} do not fit a buffer of {}",
                (end - start) / 8,
                out.len()
            ));
        }
        self.streams.decode(self.id, self.part, self.values(rows), dtype.storage(), out)
    }

    /// The ranges of the archive that decoding these rows reads, for a caller who fetches or caches
    /// them. A delta reads its base too.
    pub fn stored_ranges(&self, rows: Range<u64>) -> Vec<Range<u64>> {
        let needs = self.streams.needs(self.id, self.values(rows)).into_iter();
        let needs = needs.map(|need| Need { is_chunk: true, ..need }).collect();
        windows(needs, false).into_iter().map(|window| window.range).collect()
    }

    /// The stored values that hold `rows`, as far as it has them.
    pub(super) fn values(&self, rows: Range<u64>) -> Range<u64> {
        let row_bits = self.shape().iter().skip(1).product::<u64>() * self.dtype().bits();
        let [start, end] = [rows.start, rows.end].map(|row| row.min(self.rows()) * row_bits);
        let bits = self.dtype().storage().bits();
        start / bits..end.div_ceil(bits)
    }

    pub(super) fn is_in(&self, archive: &Archive<'_>) -> bool {
        std::ptr::eq(&self.streams.index, &archive.streams.index)
    }

    fn own_streams(&self) -> impl Iterator<Item = &'a Stream> {
        let index = &self.streams.index;
        index.contents[self.id].iter().flat_map(|&id| &index.streams[index.layers(id)])
    }
}

/// Zeros, or an error where `vec!` would abort.
pub(super) fn allocate<T: bytemuck::Zeroable>(len: u64) -> Result<Vec<T>> {
    let values =
        usize::try_from(len).ok().and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok());
    let values = values.inspect(|values: &Vec<T>| crate::prefer_huge_pages(values));
    values.ok_or_else(|| Error::InvalidArgument(format!("there is no memory for {len} values")))
}
