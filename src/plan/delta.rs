//! Which tensors are stored as differences from the base, and how finely.

use std::ops::Range;

use super::DEFAULT_LEVEL;
use super::profile::Profile;
use super::request::{Coding, Goal, Request};
use super::steps::Steps;
use crate::codec::{Method, uniform};
use crate::driver::Item;
use crate::threads::parallel;
use crate::{Codec, Coder, Error, Options, Progress, Result};

/// A difference is used if it has less than this share of the tensor's energy.
const CLOSE: f64 = 1.0 / 4.0;
/// The same for the dual codec, whose error is an eighth of the difference however large that is.
const CLOSE_FOR_DUAL: f64 = 1.0 / 16.0;
/// A base is unrelated if less than this share of the weights are in tensors close to it.
const RELATED: f64 = 0.05;
/// A difference gets no fewer bits than the level less this, which is 2 by default.
const MOST_SAVED_BITS: f64 = DEFAULT_LEVEL - 2.0;
/// The power of a frozen tensor's difference, over that of the default's noise.
const FROZEN: Range<f64> = 0.6..1.4;

/// Whether each item is a delta. Where two bits would not do, it replaces `dual` by the default.
pub(super) fn decide(
    items: &[Item<'_>],
    is_weight: &[bool],
    options: &Options,
    requests: &mut [Request],
) -> Result<Vec<bool>> {
    let Some(base) = options.base.first() else { return Ok(vec![false; items.len()]) };
    let changes = parallel::map(items.iter().collect(), |item| match item.base {
        None => Ok(f64::INFINITY),
        Some(_) if item.layout.dtype.is_float() => item.change(&options.progress),
        Some(_) => Ok(0.0),
    })?;
    for (request, &change) in requests.iter_mut().zip(&changes) {
        let close = change < CLOSE_FOR_DUAL;
        if matches!(request, Request::Fixed(Method::Dual(_))) && !close {
            *request = Request::Planned(Goal::Default, Coding::of(options));
        }
    }
    let deltas: Vec<_> = changes.iter().map(|&change| change < CLOSE).collect();

    // Masks and norms are alike in unrelated models, so only weights count, if there are any.
    let has_weights = is_weight.contains(&true);
    let judged =
        (0..items.len()).filter(|&id| is_weight[id] || !has_weights && items[id].part().is_tensor);
    let close = judged.clone().filter(|&id| deltas[id]);
    let len = |id: usize| items[id].layout.len as f64;
    if close.clone().map(len).sum::<f64>() < RELATED * judged.clone().map(len).sum::<f64>() {
        return Err(Error::Base(format!(
            "the base {base:?} looks unrelated: {} of {} weight tensors are close to it, and {} have \
             a match by name and shape. Give the model that this one was trained from, or no base",
            close.count(),
            judged.clone().count(),
            judged.filter(|&id| items[id].base.is_some()).count(),
        )));
    }
    Ok(deltas)
}

/// The steps for an item's difference, given those for the item itself.
///
/// The same steps make the same noise, and so keep the model as well. But a difference below the
/// step would vanish, and with it what the training taught, so a small one gets finer steps.
pub(super) fn refine(steps: Steps, item: &Item<'_>, progress: &Progress) -> Result<Steps> {
    let magnitude = Profile::glance(&item.view(Codec::Uniform, true).input(progress))?.scale;
    let scale = steps.scale.min(magnitude * libm::exp2(MOST_SAVED_BITS));
    Ok(Steps { magnitude, scale, ..steps })
}

/// The settings for an item that differs from a lossy base by that base's own error, as a frozen
/// tensor in a chain of checkpoints does. That error rounds to zero, and any real change survives.
pub(super) fn frozen(
    item: &Item<'_>,
    own_steps: impl FnOnce() -> Result<Steps>,
    progress: &Progress,
) -> Result<Option<uniform::Settings>> {
    if !item.base.is_some_and(|base| base.source.is_lossy()) {
        return Ok(None);
    }
    let steps = own_steps()?;
    let is_frozen = FROZEN.contains(&(item.power(true, progress)? / steps.noise(DEFAULT_LEVEL)));
    // Half a bit coarser, which puts nearly three deviations of the error within the middle step.
    let rounding = Coding { trellis: false, entropy: Coder::Rans };
    Ok(is_frozen.then(|| steps.settings(rounding, DEFAULT_LEVEL - 0.5)))
}
