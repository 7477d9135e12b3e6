//! Two bits a value, with an error whose mean is zero, for gradients and updates that are averaged.
//!
//! Each `block` is rotated at random, quantized, and scaled so that its error is orthogonal to it.
//! That is EDEN (Vargaftik et al., 2022). `docs/format/unbiased.md` has the layout.

mod block;
mod bucket;

pub use bucket::Bucket;

use self::block::{BLOCK, CODED};
use super::{Decoder, Distortion, EncodeError, Encoder, Output};
use crate::common::error::require;
use crate::common::wire::Reader;
use crate::tensor::Layout;
use crate::{Dtype, Result};

/// Bits a value.
pub(crate) const BITS: f64 = (8 * CODED) as f64 / BLOCK as f64;
/// The squared error over the energy of the values, whatever their distribution.
const NOISE: f64 = 0.135;

/// Both directions.
pub(crate) struct Unbiased {
    dtype: Dtype,
    key: u32,
}

impl Unbiased {
    pub fn new(dtype: Dtype, seed: u64) -> Self {
        Self { dtype, key: block::key(seed, 0) }
    }

    pub fn from_head(head: &[u8], layout: Layout) -> Result<Self> {
        let mut reader = Reader(head);
        let key = reader.fixed()?;
        reader.finish().map(|()| Self { dtype: layout.dtype, key })
    }

    fn key_at(&self, start: u64) -> u32 {
        block::skip(self.key, (start / BLOCK as u64) as usize)
    }
}

impl Encoder for Unbiased {
    fn head(&self) -> Vec<u8> {
        self.key.to_le_bytes().into()
    }

    fn encode(
        &self,
        start: u64,
        values: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Distortion, EncodeError> {
        let first = out.len();
        out.resize(first + values.len().div_ceil(BLOCK * self.dtype.size()) * CODED, 0);
        let coded = out[first..].as_chunks_mut().0;
        let signal = block::encode(self.key_at(start), self.dtype, values, coded);
        let distortion = Distortion { signal, noise: NOISE * signal };
        signal.is_finite().then_some(distortion).ok_or(EncodeError::Unfit)
    }
}

impl Decoder for Unbiased {
    fn decode(&self, start: u64, chunk: &[u8], out: Output<'_>) -> Result<()> {
        let blocks = out.bytes.len().div_ceil(BLOCK * self.dtype.size());
        require(chunk.len() == blocks * CODED, "an unbiased chunk has the wrong length")?;
        let coded = chunk.as_chunks().0;
        let finite = coded.iter().all(|coded| block::scale(coded).is_finite());
        require(finite, "a block's scale is not finite")?;
        block::decode(self.key_at(start), coded, self.dtype, out.bytes);
        Ok(())
    }
}
