//! What the distribution of a tensor's values says about its kind.

use crate::codec::Input;
use crate::{Dtype, Result};

/// Values are sampled in runs of this many: a few runs at first, and many if those leave a doubt.
const RUN: usize = 16;
const FEW_RUNS: usize = 16;
const MANY_RUNS: usize = 4096;
/// Of the nonzero values of a weight, at least this share has the rarer sign.
const RARER_SIGN: f64 = 0.05;
/// A small sample settles that if it has this many values of each sign.
const PLAINLY_BOTH_SIGNS: usize = RUN * FEW_RUNS / 4;
/// Values *pile up* if this share of them is within a twentieth of the largest magnitude. That is
/// so for a fifth of a sine's values, and for a twentieth of those of a uniform distribution.
const PILE: f64 = 0.125;
const NEAR_LARGEST: f32 = 0.95;

/// Whether the values are fractions of both signs that thin out away from zero. Masks, variances
/// and gains have one sign, ids and offsets are whole, and sines and fills pile up at their largest.
pub(super) fn are_spread_about_zero(input: &Input<'_>) -> Result<bool> {
    let mut sample = input.sample(RUN, FEW_RUNS)?;
    if signs(&sample).iter().any(|&count| count < PLAINLY_BOTH_SIGNS) {
        sample = input.sample(RUN, MANY_RUNS)?;
    }
    let [positive, negative] = signs(&sample);
    let has_both_signs = positive.min(negative) as f64 > RARER_SIGN * (positive + negative) as f64;
    Ok(has_both_signs && !are_whole(sample.iter(), input.layout.dtype) && !pile_up(&sample))
}

fn signs(values: &[f32]) -> [usize; 2] {
    [1.0, -1.0].map(|sign| values.iter().filter(|&&value| sign * value > 0.0).count())
}

/// Whether they are all whole numbers, and not only because they are too large for a fraction.
pub(super) fn are_whole<'a>(
    mut values: impl Iterator<Item = &'a f32> + Clone,
    dtype: Dtype,
) -> bool {
    let fraction_bits = match dtype {
        Dtype::BF16 => half::bf16::MANTISSA_DIGITS,
        Dtype::F16 => half::f16::MANTISSA_DIGITS,
        _ => f32::MANTISSA_DIGITS,
    } - 1;
    let small = (1 << fraction_bits) as f32;
    let is_whole = |value: &f32| value.abs() >= small || *value == (*value as i32) as f32;
    values.clone().all(is_whole) && values.any(|value| *value != 0.0 && value.abs() < small)
}

fn pile_up(values: &[f32]) -> bool {
    let largest = values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let near = values.iter().filter(|value| value.abs() >= NEAR_LARGEST * largest);
    near.count() as f64 >= PILE * values.len() as f64
}
