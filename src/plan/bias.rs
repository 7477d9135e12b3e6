//! Undoing the shrinkage of a quantizer that aims at the least error.
//!
//! Such a quantizer returns the weights too small, by the ratio of its error to their power. Noise
//! averages out over a layer's inputs, but this bias does not, and it compounds from layer to layer.

use super::network::Place;
use super::role::Role;
use super::trial::Trial;
use crate::Result;
use crate::codec::uniform::Settings;

/// Undoing all of the dual codec's shrinkage would take 1.14, and add 30% to its noise.
const DUAL_GAIN: f32 = 1.1;
/// Above this sensitivity, and in a head, that noise does more damage than the bias.
const TOO_SENSITIVE: f64 = 1.0;
/// At more bits a weight than this, the shrinkage is below a thousandth.
const NEGLIGIBLE_ABOVE: f64 = 5.0;
/// Where most of a tensor is lost, a larger gain would only amplify noise.
const LARGEST_GAIN: f64 = 1.25;

/// The gain for a dual delta.
pub(super) fn dual_gain(place: Place) -> f32 {
    if place.role == Role::Head || place.sensitivity > TOO_SENSITIVE { 1.0 } else { DUAL_GAIN }
}

/// The gain for `settings`, which give about `bits` a weight.
pub(super) fn uniform_gain(trial: &Trial<'_>, settings: &Settings, bits: f64) -> Result<f64> {
    // Plain rounding has no pull towards zero.
    if bits > NEGLIGIBLE_ABOVE || !settings.trellis {
        return Ok(1.0);
    }
    let Some(estimator) = trial.estimator(settings)? else {
        return Ok(1.0);
    };
    let (noise, power) =
        (estimator.at(settings.step).mse, trial.item.power(trial.delta, trial.progress)?);
    Ok(if noise < power { (power / (power - noise)).min(LARGEST_GAIN) } else { 1.0 })
}
