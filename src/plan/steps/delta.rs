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
/// The power of a frozen tensor's difference, over that of the default's noise.
const FROZEN: Range<f64> = 0.6..1.4;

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
}

/// The steps for an item that differs from a lossy base by that base's own error, as a frozen
/// tensor in a chain of checkpoints does. That error rounds to zero, and any real change survives.
pub(in crate::plan) fn frozen(
    item: &Item<'_>,
    own_steps: impl FnOnce() -> Result<Steps>,
    progress: &Progress,
) -> Result<Option<Stepping>> {
    if !item.base.is_some_and(|base| base.source.is_lossy()) {
        return Ok(None);
    }
    let steps = own_steps()?;
    let is_frozen = FROZEN.contains(&(item.power(true, progress)? / steps.noise(DEFAULT_LEVEL)));
    // Half a bit coarser, which puts nearly three deviations of the error within the middle step.
    let rounding = Coding { trellis: false, entropy: Coder::Rans };
    Ok(is_frozen.then(|| steps.at(rounding, DEFAULT_LEVEL - 0.5)))
}
