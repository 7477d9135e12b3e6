//! What an optimizer's moments get.
//!
//! Adam steps by the first moment over the root of the second. So the second needs a small relative
//! error, and the first an error that is small beside its own row's and column's values. The first
//! is rounded to the nearest point, with no trellis: a zero then stays zero, and no value more than
//! doubles, however small the second moment is there.

use std::ops::RangeInclusive;

use super::items::{Item, Profile};
use super::kind::Moment;
use super::size::Trial;
use crate::codec::{Codec, Method, Stepping, relative};
use crate::options::{Coding, Goal};
use crate::{Progress, Result};

/// A first moment's step, over its mean magnitude. That takes under 3 bits, for about 15 dB.
const FIRST_STEP: f64 = 0.75;
/// A relative step of this many times the default is a little more precise.
const FIRST_RELATIVE_STEP: f64 = 2.0;
/// The numbers of rows and of columns at which each is worth a step of its own.
const ROWS: RangeInclusive<u64> = 8..=1 << 20;
const COLUMNS: RangeInclusive<u64> = 8..=1 << 16;

/// The method that meets `goal`. A size for the whole archive is left to the weights.
pub(super) fn method(
    trial: &Trial<'_>,
    moment: Moment,
    goal: Goal,
    coding: Coding,
) -> Result<Method> {
    let usual = || scaled(trial, moment, coding);
    let method = match goal {
        Goal::Default | Goal::ShareOfSize => usual()?(1.0),
        Goal::Bits(bits) => {
            let usual = usual()?;
            let Some(cost) = trial.encode(&usual(1.0), 1)? else { return Ok(Method::EXACT) };
            usual(libm::exp2(8.0 * cost.bytes / trial.item.layout.len as f64 - bits))
        }
        // Rounding to the dtype can double an error.
        Goal::Sqnr(floor) => relative::Settings::within(libm::exp10(-floor / 20.0) / 2.0)
            .map_or(Method::EXACT, Method::Relative),
    };
    Ok(if method.is_lossy() && !trial.exact_beats(&method)? { method } else { Method::EXACT })
}

/// The default method, with its steps times any factor.
fn scaled(trial: &Trial<'_>, moment: Moment, coding: Coding) -> Result<Box<dyn Fn(f64) -> Method>> {
    let layout = trial.item.layout;
    let is_matrix =
        ROWS.contains(&(layout.len / layout.row_len)) && COLUMNS.contains(&layout.row_len);
    if moment == Moment::Second || !is_matrix {
        let step = if moment == Moment::First { FIRST_RELATIVE_STEP } else { 1.0 };
        // No number of bits makes it coarser, since a short vector's are mostly its framing.
        let settings =
            move |factor: f64| relative::Settings::DEFAULT.scaled(step * factor.min(1.0));
        return Ok(Box::new(move |factor| Method::Relative(settings(factor))));
    }
    let profile = Profile::of_means(&trial.floats().input(trial.progress))?;
    let factors = |sizes: &[f32]| Some(sizes.iter().map(|size| libm::exp2f(size / 2.0)).collect());
    let usual = Stepping {
        row_factors: factors(&profile.rows),
        column_factors: factors(&profile.columns),
        ..Coding { trellis: false, ..coding }.with_step(FIRST_STEP * profile.magnitude)
    };
    Ok(Box::new(move |factor| match usual.step * factor {
        step if (step as f32).is_normal() => Stepping { step, ..usual.clone() }.into(),
        _ => Method::EXACT,
    }))
}

/// Whether a moment takes less room against its base. A first moment soon forgets its values.
pub(super) fn is_delta(item: &Item<'_>, moment: Moment, progress: &Progress) -> Result<bool> {
    let roughness = |delta| relative::roughness(&item.view(Codec::Relative, delta).input(progress));
    Ok(moment == Moment::Second && item.base.is_some() && roughness(true)? < roughness(false)?)
}
