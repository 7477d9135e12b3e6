//! How a run of values is cut into rows and chunks.

use std::ops::Range;

use crate::Dtype;

/// Values in each chunk of a stream but its last. Chunks decode on their own.
pub(crate) const CHUNK_LEN: usize = 1 << 18;

/// The values that a codec is given. For a lossy codec they are f32, f16 or bf16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Never a sub-byte type: those are coded as bytes.
    pub dtype: Dtype,
    /// At least 1.
    pub len: u64,
    /// Values in each index of the first dimension; a vector is one row. It divides `len`.
    pub row_len: u64,
}

impl Layout {
    pub fn chunk_count(&self) -> usize {
        self.len.div_ceil(CHUNK_LEN as u64) as usize
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.len * self.dtype.size() as u64
    }

    /// The values of chunk number `index`.
    pub fn chunk(&self, index: usize) -> Range<u64> {
        let start = index as u64 * CHUNK_LEN as u64;
        start..self.len.min(start.saturating_add(CHUNK_LEN as u64))
    }

    /// The bytes that a range of values takes.
    pub fn bytes(&self, values: Range<u64>) -> Range<u64> {
        let size = self.dtype.size() as u64;
        values.start * size..values.end * size
    }
}
