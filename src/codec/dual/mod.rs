//! The 2-bit dual-mode quantizer: each block of samples picks one of two steps by its variance.
//!
//! Kernels work on *groups* of 128 samples, seen as 16 rows of 8 columns. Rotation mixes each
//! column. `docs/format/dual.md` has the layout.

mod decode;
mod encode;
mod fit;
mod group;
mod head;
mod stage;
mod zeros;

pub(crate) use decode::DualDecoder;
pub(crate) use fit::fit;

use crate::theory::DualMode;
use crate::{Error, Result};

/// Samples a block when the user names no size.
pub(crate) const DEFAULT_BLOCK: usize = 128;
/// Bits a sample, with any size of block.
pub(crate) const MOST_BITS: f64 = 2.1;
const BLOCKS: std::ops::RangeInclusive<usize> = 16..=4096;

/// The published quantizer, for a source of deviation 1.
pub(crate) fn published(block: usize) -> DualMode {
    let large_step = 1.08739;
    DualMode { block, small_step: 0.42 * large_step, large_step, threshold: 0.68235 }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    block: usize,
    given: Option<DualMode>,
    /// A factor on the values that fitted steps decode to, which are an eighth too small on average.
    pub gain: f32,
}

impl Settings {
    /// Steps, threshold and rotation are fitted to each tensor.
    pub fn fitted(block: usize) -> Result<Self> {
        if !block.is_power_of_two() || !BLOCKS.contains(&block) {
            return Err(Error::InvalidArgument(format!(
                "the block size must be a power of two from 16 to 4096, not {block}"
            )));
        }
        Ok(Self { block, given: None, gain: 1.0 })
    }

    /// Exactly this quantizer, without rotation.
    pub fn given(quantizer: DualMode) -> Result<Self> {
        let DualMode { block, small_step, large_step, threshold } = quantizer;
        if ![small_step, large_step, threshold]
            .iter()
            .all(|&value| value as f32 > 0.0 && (value as f32).is_finite())
        {
            return Err(Error::InvalidArgument(format!(
                "the steps ({small_step:e}, {large_step:e}) and the threshold ({threshold:e}) must be positive and within the range of f32"
            )));
        }
        Ok(Self { given: Some(quantizer), ..Self::fitted(block)? })
    }
}
