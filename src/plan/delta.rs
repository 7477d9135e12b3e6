//! Which tensors are stored as differences from the base.

use super::items::Item;
use super::kind::Kind;
use super::moments;
use super::size::Trial;
use crate::options::{Checked, Request};
use crate::threads::parallel;
use crate::{Error, Progress, Result};

/// A difference is used if it has less than this share of the tensor's energy.
const CLOSE: f64 = 1.0 / 4.0;
/// The same for a coarse codec, whose error is an eighth of the difference however large that is.
const CLOSE_FOR_COARSE: f64 = 1.0 / 16.0;
/// A base is unrelated if less than this share of the weights are in tensors close to it.
const RELATED: f64 = 0.05;

/// Whether each item is a delta. Where a coarse codec would not do, it asks for the default.
pub(super) fn decide(
    items: &[Item<'_>],
    kinds: &[Kind],
    (options, base): (&Checked<'_>, Option<&str>),
    requests: &mut [Request],
) -> Result<Vec<bool>> {
    let Some(base) = base else { return Ok(vec![false; items.len()]) };
    let progress = &options.given.progress;
    let each = items.iter().zip(kinds).zip(&*requests);
    let changes = parallel::map(each.collect(), |((item, kind), request)| match (kind, request) {
        _ if item.base.is_none() => Ok(f64::INFINITY),
        (&Kind::Moment(moment), Request::Planned(..)) => {
            Ok(if moments::is_delta(item, moment, progress)? { 0.0 } else { f64::INFINITY })
        }
        _ if item.layout.dtype.is_float() => match item.change(progress)? {
            change if change < CLOSE || !is_mostly_unchanged(item, progress)? => Ok(change),
            // However large the few changes are, they take little room.
            _ => Ok(CLOSE_FOR_COARSE),
        },
        _ => Ok(0.0),
    })?;
    for (request, &change) in requests.iter_mut().zip(&changes) {
        let close = change < CLOSE_FOR_COARSE;
        if request.is_coarse() && !close {
            *request = options.fallback.clone();
        }
    }
    let deltas: Vec<_> = changes.iter().map(|&change| change < CLOSE).collect();

    // Masks and norms are alike in unrelated models, so only weights count, if there are any.
    let has_weights = kinds.contains(&Kind::Weight);
    let judged = (0..items.len())
        .filter(|&id| kinds[id] == Kind::Weight || !has_weights && items[id].part().is_tensor);
    // Moments change so fast that a match is all that can be asked of them.
    let is_matched_moment =
        |id: usize| matches!(kinds[id], Kind::Moment(_)) && items[id].base.is_some();
    let close = judged.clone().filter(|&id| deltas[id] || is_matched_moment(id));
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
    parallel::map(items.iter().zip(&*requests).zip(deltas).collect(), |((item, request), delta)| {
        // Weights on a grid are exact at few bits, and their difference from others seldom is.
        let trial = |delta| Trial::new(item, delta, progress);
        let may_be_exact = delta && (request.is_default() || request.is_exact());
        match may_be_exact.then(|| trial(false).on_grid()).transpose()?.flatten() {
            Some(bytes) => Ok(trial(true).sampled_exact()? < bytes),
            None => Ok(delta),
        }
    })
}

/// Whether most of a float item's values that are not zero are its base's.
fn is_mostly_unchanged(item: &Item<'_>, progress: &Progress) -> Result<bool> {
    let sample = |delta| item.floats(delta).input(progress).sample(16, 64);
    let live = sample(false)?.into_iter().zip(sample(true)?).filter(|&(value, _)| value != 0.0);
    Ok(live.map(|(_, change)| if change == 0.0 { 1 } else { -1 }).sum::<i32>() > 0)
}
