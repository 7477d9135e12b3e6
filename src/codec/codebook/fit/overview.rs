//! The first pass over a tensor, for its range and its distinct values.

use std::sync::atomic::{AtomicBool, Ordering};

use super::grid::{BLOCK, Grid};
use crate::codec::codebook::{MOST_CLUSTERS, Settings};
use crate::codec::distinct::Distinct;
use crate::codec::{EncodeError, Input};
use crate::simd;
use crate::tensor::convert::to_f32;
use crate::{Dtype, Result};

/// Calls `each` with the values as f32, at most [`BLOCK`] at a time.
#[inline(always)]
pub fn blocks(dtype: Dtype, values: &[u8], mut each: impl FnMut(&[f32])) {
    let mut block = [0.0; BLOCK];
    for bytes in values.chunks(BLOCK * dtype.size()) {
        each(match bytemuck::try_cast_slice(bytes) {
            Ok(values) if dtype == Dtype::F32 => values,
            _ => {
                let block = &mut block[..bytes.len() / dtype.size()];
                to_f32(dtype, bytes, block);
                block
            }
        });
        (0..bytes.len()).step_by(64).for_each(|at| simd::prefetch(bytes, at + 2 * bytes.len()));
    }
}

/// What the first pass finds.
pub struct Overview {
    pub grid: Grid,
    pub clusters: usize,
    pub extent: Extent,
    /// The rising values of a tensor that has no more of them than clusters. −0 counts as 0.
    pub distinct: Option<Vec<f32>>,
}

impl Overview {
    pub fn new(input: &Input<'_>, settings: &Settings) -> Result<Self, EncodeError> {
        let clusters = settings.clusters;
        let too_many = AtomicBool::new(false);
        let each = |_, values: &[u8]| {
            let (mut extent, mut distinct) = (Extent::EMPTY, Distinct::new(clusters));
            blocks(input.layout.dtype, values, |values| {
                extent.widen(simd::vectorized(
                    #[inline(always)]
                    || Extent::of(values),
                ));
                let mut bits = values.iter().map(|value| (value + 0.0).to_bits().into());
                if !too_many.load(Ordering::Relaxed)
                    && !bits.all(|bits| distinct.add(bits).is_some())
                {
                    too_many.store(true, Ordering::Relaxed);
                }
            });
            (extent, distinct.values)
        };
        let (mut extent, mut distinct) = (Extent::EMPTY, Distinct::new(clusters));
        input.scan(each, |(more, values)| {
            extent.widen(more);
            if !values.into_iter().all(|bits| distinct.add(bits).is_some()) {
                too_many.store(true, Ordering::Relaxed);
            }
        })?;

        let (low, high) = extent.range();
        if !low.is_finite() || !high.is_finite() {
            return Err(EncodeError::Unfit);
        }
        let distinct = (!too_many.into_inner()).then(|| {
            let mut values: Vec<_> =
                distinct.values.iter().map(|&bits| f32::from_bits(bits as u32)).collect();
            values.sort_unstable_by(f32::total_cmp);
            values
        });
        // Lloyd's iteration stalls once its cuts move by less than a bin, dBs short of where it
        // would end on the weights. So on its own it gets the finest grid.
        let resolved = if settings.regroup { clusters } else { MOST_CLUSTERS };
        let grid = Grid::new(&input.sample(8, 128)?, low, high, resolved);
        Ok(Self { grid, clusters, extent, distinct })
    }
}

/// The range of some values, as integers that sort as they do, and how many are zero.
#[derive(Clone, Copy)]
pub struct Extent {
    low: i32,
    high: i32,
    pub zeros: u64,
}

impl Extent {
    const EMPTY: Self = Self { low: i32::MAX, high: i32::MIN, zeros: 0 };

    #[inline(always)]
    fn of(values: &[f32]) -> Self {
        let (mut low, mut high, mut zeros) = (i32::MAX, i32::MIN, 0_u32);
        for &value in values {
            let key = flip_negative(value.to_bits() as i32);
            (low, high, zeros) = (low.min(key), high.max(key), zeros + u32::from(value == 0.0));
        }
        Self { low, high, zeros: zeros.into() }
    }

    fn widen(&mut self, other: Self) {
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
        self.zeros += other.zeros;
    }

    /// NaN sorts outside the infinities, so it shows here too.
    pub fn range(&self) -> (f32, f32) {
        let value = |key| f32::from_bits(flip_negative(key) as u32);
        (value(self.low), value(self.high))
    }
}

#[inline(always)]
fn flip_negative(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}
