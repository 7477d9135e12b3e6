//! What each tensor is: a weight, or something that the model needs as it is.

pub(super) mod role;

use super::items::Item;
use crate::options::Checked;
use crate::threads::parallel;
use crate::{Progress, Result};

/// Smaller tensors of a model cost little, and their errors count for much.
const SMALLEST_WEIGHT: u64 = 1024;
/// Of the nonzero values of a weight, at least this share has the rarer sign.
const RARER_SIGN: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Weight,
    /// It is quantized only if a rule singles it out.
    Exact,
}

/// Whether the items are those of a single array, and so of no network.
pub(super) fn is_lone(items: &[Item<'_>]) -> bool {
    let tensors = items.iter().filter(|item| item.part().is_tensor && item.start == 0);
    tensors.map(|item| item.parts.len()).sum::<usize>() == 1
}

/// The kind of each item.
pub(super) fn classify(items: &[Item<'_>], options: &Checked<'_>) -> Result<Vec<Kind>> {
    if options.is_exact() && items.iter().all(|item| item.base.is_none()) {
        return Ok(vec![Kind::Exact; items.len()]);
    }
    let (lone, progress) = (is_lone(items), &options.given.progress);
    parallel::map(items.iter().collect(), |item| {
        let is_weight = match (lone, options.is_explicit) {
            (true, true) => item.layout.dtype.is_float(),
            (true, false) => is_centred(item, progress)?,
            (false, _) => is_weight(item, progress)?,
        };
        Ok(if is_weight { Kind::Weight } else { Kind::Exact })
    })
}

/// Whether a tensor of a model is a matrix of weights: large, and centred on zero.
pub(crate) fn is_weight(item: &Item<'_>, progress: &Progress) -> Result<bool> {
    let part = item.part();
    let is_matrix = part.shape.len() >= 2 && part.len() >= SMALLEST_WEIGHT;
    // Symmetric quantizers may give their scales a sign, which hides them from the test of values.
    let is_scale = ["scale", "scales", "scale_inv"].iter().any(|end| part.name.ends_with(end));
    Ok(is_matrix && !is_scale && is_centred(item, progress)?)
}

/// Whether an item holds floats of both signs. Masks, variances, gains and scales have one sign.
fn is_centred(item: &Item<'_>, progress: &Progress) -> Result<bool> {
    if !item.layout.dtype.is_float() {
        return Ok(false);
    }
    let view = item.floats(false);
    // A small sample settles it for most weights. Sparse ones need the large one.
    for (runs, share) in [(4, 0.25), (1024, RARER_SIGN)] {
        let sample = view.input(progress).sample(64, runs)?;
        let positive = sample.iter().filter(|&&value| value > 0.0).count();
        let negative = sample.iter().filter(|&&value| value < 0.0).count();
        if positive.min(negative) as f64 > share * (positive + negative) as f64 {
            return Ok(true);
        }
    }
    Ok(false)
}
