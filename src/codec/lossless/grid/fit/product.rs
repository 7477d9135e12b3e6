//! Blocks that are a scale times integers, or times a table's entries.

use super::bounds::{Precision, ends, greater, simplest};
use super::{Fit, Fitter, MOST_STEPS, TABLE_LEN};

/// With more steps than this, any values in bf16 come too near to fitting.
const MOST_COARSE_STEPS: usize = 160;
/// Where a rounding error can reach this share of a step, the end gives too rough a scale.
const ROUGH: f64 = 0.15;

#[inline(always)]
pub(super) fn integers(fitter: &mut Fitter, values: &[f32], levels: &mut [f32]) -> Option<Fit> {
    let (precision, (least, most)) = (fitter.precision, ends(values));
    let end = greater(-least, most);
    if end == 0.0 {
        levels.copy_from_slice(values);
        return Some(Fit::default());
    }
    let bits = values.iter().map(|value| value.to_bits());
    let smallest = bits.clone().map(|bits| (bits << 1).wrapping_sub(2)).min().unwrap_or(0) / 2 + 1;
    let has = |zero: f32| bits.clone().fold(false, |any, bits| any | (bits == zero.to_bits()));
    let (has_zero, has_minus_zero) = (has(0.0), has(-0.0));

    let fewest = (0.98 * end / f32::from_bits(smallest)) as usize;
    let most_steps =
        if precision.error() * MOST_STEPS as f64 > 0.5 { MOST_COARSE_STEPS } else { MOST_STEPS };
    let (inverse, error) = (1.0 / f64::from(end), 2.1 * precision.error());
    let shares = values.iter().filter(|&&value| value != 0.0).map(|value| {
        let share = f64::from(value.abs()) * inverse;
        (share, share * error + 2.0 * precision.least_error * inverse)
    });
    fitter.search(
        fewest.max(1)..=most_steps,
        shares,
        #[inline(always)]
        |steps| {
            // A negative scale shows in its zeros, or in a lone end of 8, 16 or the like.
            let has_lone_end = steps > 2 && steps.is_power_of_two() && most > -least;
            let is_negative = !has_zero && (has_minus_zero || has_lone_end);
            let sign = if is_negative { -1.0 } else { 1.0 };
            let mut scale = end / steps as f32;
            divide(values, sign * scale, levels);
            if precision.error() * steps as f64 > ROUGH {
                let (low, high) = scales(precision, values, levels, steps as f32 / 3.0);
                if low > 0.0 && high.is_finite() {
                    scale = ((low + high) / 2.0) as f32;
                    divide(values, sign * scale, levels);
                }
            }
            let (low, high) = scales(precision, values, levels, f32::INFINITY);
            let scale = simplest(low, high).filter(|&scale| scale > 0.0)?;
            Some(Fit { scale: sign * scale, offset: 0.0 })
        },
    )
}

#[inline(always)]
fn divide(values: &[f32], scale: f32, levels: &mut [f32]) {
    for (level, value) in levels.iter_mut().zip(values) {
        *level = (value / scale).round_ties_even();
    }
}

/// The range of scales that give each value from its level, for the levels up to `largest`.
#[inline(always)]
fn scales(precision: Precision, values: &[f32], levels: &[f32], largest: f32) -> (f64, f64) {
    // Positive floats are ordered as their bits are, and integers are compared many at a time.
    let (mut low, mut high) = (0, f64::INFINITY.to_bits() as i64);
    for (value, level) in values.iter().zip(levels) {
        let ((least, most), size) = (precision.around(value.abs()), f64::from(level.abs()));
        let counts = ((*value != 0.0) | (*level != 0.0)) & (level.abs() <= largest);
        low = low.max(if counts {
            (greater(least, f64::MIN_POSITIVE) / size).to_bits() as i64
        } else {
            0
        });
        high = high.min(if counts { (most / size).to_bits() as i64 } else { i64::MAX });
    }
    (f64::from_bits(low as u64), f64::from_bits(high as u64))
}

#[inline(always)]
pub(super) fn entries(
    precision: Precision,
    table: &[f32; TABLE_LEN],
    values: &[f32],
    levels: &mut [f32],
) -> Option<Fit> {
    /// The entries that a block's end may stand for.
    const ENDS: [usize; 4] = [0, TABLE_LEN - 1, 1, TABLE_LEN - 2];
    let (least, most) = ends(values);
    let end = if -least > most { least } else { most };
    if end == 0.0 {
        levels.fill(table.iter().position(|&entry| entry >= 0.0)? as f32);
        return Some(Fit::default());
    }
    let edges: [f32; TABLE_LEN - 1] = std::array::from_fn(|at| (table[at] + table[at + 1]) / 2.0);
    for entry in ENDS {
        let rough = end / table[entry];
        for (level, value) in levels.iter_mut().zip(values) {
            let (share, mut nearest) = (value / rough, table[0]);
            for at in 0..edges.len() {
                nearest = if share > edges[at] { table[at + 1] } else { nearest };
            }
            *level = nearest;
        }
        let (low, high) = scales(precision, values, levels, f32::INFINITY);
        let signs_agree = values.iter().zip(&*levels).all(|(value, level)| {
            *value == 0.0 || (*value > 0.0) == ((*level > 0.0) == (rough > 0.0))
        });
        if let Some(scale) = simplest(low, high).filter(|_| signs_agree) {
            for level in levels {
                *level = edges.iter().map(|&edge| u32::from(*level > edge)).sum::<u32>() as f32;
            }
            return Some(Fit { scale: scale.copysign(rough), offset: 0.0 });
        }
    }
    None
}
