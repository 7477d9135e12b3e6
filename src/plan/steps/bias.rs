//! Undoing the shrinkage of a quantizer that aims at the least error.
//!
//! Such a quantizer returns the weights too small, by the ratio of its error to their power. Noise
//! averages out over a layer's inputs, but this bias does not, and it compounds from layer to layer.

use super::Steps;
use crate::Result;
use crate::codec::Stepping;
use crate::plan::size::Trial;

/// Undoing all of a 2-bit codec's shrinkage would take 1.14, and add 30% to its noise.
const COARSE_GAIN: f32 = 1.1;
/// At more bits a weight than this, the shrinkage is below a thousandth.
const NEGLIGIBLE_ABOVE: f64 = 5.0;
/// Where most of a tensor is lost, a larger gain would only amplify noise.
const LARGEST_GAIN: f64 = 1.25;

/// The gain for a coarse delta. In a delicate tensor, more noise does more damage than the bias.
pub(in crate::plan) fn coarse_gain(is_delicate: bool) -> f32 {
    if is_delicate { 1.0 } else { COARSE_GAIN }
}

impl Steps {
    /// The gain for `stepping`, which these steps gave, at about `bits` a weight.
    pub fn gain(
        &self,
        trial: &Trial<'_>,
        stepping: &Stepping,
        bits: f64,
        is_measured: bool,
    ) -> Result<f64> {
        // Plain rounding has no pull towards zero.
        if bits > NEGLIGIBLE_ABOVE || !stepping.trellis {
            return Ok(1.0);
        }
        let Some(estimator) = trial.estimator(stepping)? else {
            return Ok(1.0);
        };
        // Where steps were measured, the weights that shrink most are those that matter least. So each
        // counts by its size in steps, and only for what feedback has not made up for.
        let lost = match is_measured {
            true => estimator.share_lost(stepping.step) * libm::exp2(self.uncancelled),
            false => {
                estimator.at(stepping.step).mse / trial.item.power(trial.delta, trial.progress)?
            }
        };
        Ok(if lost < 1.0 { (1.0 / (1.0 - lost)).min(LARGEST_GAIN) } else { 1.0 })
    }
}
