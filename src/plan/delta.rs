//! Which tensors are stored as differences from the base.

use super::items::Item;
use super::kind::Kind;
use super::size::Trial;
use crate::options::{Checked, Request};
use crate::threads::parallel;
use crate::{Error, Result};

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
    let changes = parallel::map(items.iter().collect(), |item| match item.base {
        None => Ok(f64::INFINITY),
        Some(_) if item.layout.dtype.is_float() => item.change(&options.given.progress),
        Some(_) => Ok(0.0),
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
    parallel::map(items.iter().zip(&*requests).zip(deltas).collect(), |((item, request), delta)| {
        // Weights on a grid are exact at few bits, and their difference from others seldom is.
        let trial = |delta| Trial::new(item, delta, &options.given.progress);
        let may_be_exact = delta && (request.is_default() || request.is_exact());
        match may_be_exact.then(|| trial(false).on_grid()).transpose()?.flatten() {
            Some(bytes) => Ok(trial(true).sampled_exact()? < bytes),
            None => Ok(delta),
        }
    })
}
