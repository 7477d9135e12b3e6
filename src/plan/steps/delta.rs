//! The steps of a difference from the base.

use std::ops::Range;

use super::Steps;
use crate::codec::Stepping;
use crate::options::Coding;
use crate::plan::DEFAULT_LEVEL;
use crate::plan::items::{Item, Profile};
use crate::{Coder, Progress, Result};

/// A difference gets no fewer bits than the level less this, which is 2 by default.
const MOST_SAVED_BITS: f64 = DEFAULT_LEVEL - 2.0;
/// The power of a frozen tensor's difference, over that of its base's noise.
const FROZEN: Range<f64> = 0.6..1.4;
/// In deviations of that noise, so that nearly three of them on each side round to zero.
const FROZEN_STEP: f64 = 5.66;

impl Steps {
    /// The steps for an item's difference, where these are for the item itself.
    ///
    /// The same steps make the same noise, and so keep the model as well. But a difference below the
    /// step would vanish, and with it what the training taught, so a small one gets finer steps.
    pub fn for_difference(self, item: &Item<'_>, progress: &Progress) -> Result<Self> {
        let magnitude = Profile::mean_magnitude(&item.floats(true).input(progress))?;
        let scale = self.scale.min(magnitude * libm::exp2(MOST_SAVED_BITS));
        Ok(Self { magnitude, scale, ..self })
    }

    /// Whether an error of this power is about what these steps make by default, or less.
    pub fn allow(&self, noise: f64) -> bool {
        noise < FROZEN.end * self.noise(DEFAULT_LEVEL)
    }
}

/// The steps for an item that differs from a lossy base by that base's own error, as a frozen
/// tensor in a chain of checkpoints does. That error rounds to zero, and any real change survives.
pub(in crate::plan) fn frozen(item: &Item<'_>, progress: &Progress) -> Result<Option<Stepping>> {
    let Some(noise) = item.base.map(|base| base.source.noise()).transpose()?.flatten() else {
        return Ok(None);
    };
    let is_frozen = FROZEN.contains(&(item.power(true, progress)? / noise.power()));
    let (rows, columns) = (item.layout.len / item.layout.row_len, item.layout.row_len);
    let fitting =
        |factors: Vec<f32>, len: u64| (factors.len() as u64 == len).then(|| factors.into());
    let rounding = Coding { trellis: false, entropy: Coder::Rans };
    Ok(is_frozen.then(|| Stepping {
        row_factors: fitting(noise.rows, rows),
        column_factors: fitting(noise.columns, columns),
        ..rounding.with_step(FROZEN_STEP * noise.deviation)
    }))
}
