//! Blocks that are a scale times integers, plus a minimum.

use super::bounds::{Precision, ends, greater, simplest};
use super::{Fit, Fitter, MOST_STEPS, Model};

/// With more steps than this, rounding to bf16 hides the levels.
const MOST_COARSE_STEPS: usize = 63;
/// Each round rules out the scale that it tried, and few blocks need more than five.
const ROUNDS: usize = 12;

#[inline(always)]
pub(super) fn fit(fitter: &mut Fitter, values: &[f32], levels: &mut [f32]) -> Option<Fit> {
    let (precision, model, (least, most)) = (fitter.precision, fitter.model, ends(values));
    let span = f64::from(most) - f64::from(least);
    if span == 0.0 {
        levels.fill(0.0);
        return Some(Fit { scale: 0.0, offset: least });
    }
    let largest = f64::from(greater(-least, most));
    let error = (2.0 * (largest + span) * precision.error() + 2.0 * precision.least_error) / span;
    let shares = values.iter().map(|&value| ((f64::from(value) - f64::from(least)) / span, error));
    let most_steps =
        if precision.error() * MOST_STEPS as f64 > 0.5 { MOST_COARSE_STEPS } else { MOST_STEPS };
    fitter.search(
        1..=most_steps,
        shares,
        #[inline(always)]
        |steps| {
            let rough = (span / steps as f64) as f32;
            for (level, value) in levels.iter_mut().zip(values) {
                *level = ((value - least) / rough).round_ties_even();
            }
            match model {
                _ if !(rough.is_normal() && (span as f32).is_finite()) => None,
                Model::Minimum => rounded_once(precision, values, levels, rough),
                _ => rounded_twice(precision, values, levels, Fit { scale: rough, offset: least }),
            }
        },
    )
}

/// Each value bounds the minimum, given the scale. Where two such bounds conflict, they bound the
/// scale instead.
#[inline(always)]
fn rounded_once(precision: Precision, values: &[f32], levels: &[f32], rough: f32) -> Option<Fit> {
    const REACH: f64 = 1.0 / 64.0;
    let (mut low, mut high) = (f64::from(rough) * (1.0 - REACH), f64::from(rough) * (1.0 + REACH));
    for _ in 0..ROUNDS {
        let scale = simplest(low, high)?;
        // The tightest bound on each side, with the level that gave it.
        let (mut below, mut above) = ((f64::NEG_INFINITY, 0.0), (f64::INFINITY, 0.0));
        for (&value, &level) in values.iter().zip(levels) {
            let ((near, far), level) = (precision.around(value.abs()), f64::from(level));
            let (least, most) = if value < 0.0 { (-far, -near) } else { (near, far) };
            let product = f64::from(scale) * level;
            below = if least - product > below.0 { (least - product, level) } else { below };
            above = if most - product < above.0 { (most - product, level) } else { above };
        }
        if below.0 <= above.0 {
            return simplest(below.0, above.0).map(|offset| Fit { scale, offset });
        }
        let needed = f64::from(scale) + (below.0 - above.0) / (below.1 - above.1);
        match below.1.total_cmp(&above.1) {
            std::cmp::Ordering::Greater => low = needed,
            std::cmp::Ordering::Less => high = needed,
            std::cmp::Ordering::Equal => return None,
        }
    }
    None
}

/// The minimum is then the least value itself, and the scale is near the `rough` one.
#[inline(always)]
fn rounded_twice(precision: Precision, values: &[f32], levels: &[f32], rough: Fit) -> Option<Fit> {
    let unit = 1 << (f32::MANTISSA_DIGITS - 1 - precision.bits);
    for distance in [0, 1, -1, 2, -2, 3, -3] {
        let scale = f32::from_bits(
            precision.round(rough.scale).to_bits().wrapping_add_signed(distance * unit),
        );
        let mut fits = scale.is_normal();
        for (&value, &level) in values.iter().zip(levels) {
            let sum = precision.round(scale * level) + rough.offset;
            fits &= precision.round(sum.abs()).copysign(sum) == value;
        }
        if fits {
            return Some(Fit { scale, ..rough });
        }
    }
    None
}
