//! Telling weights from the tensors that a model needs as they are.

use super::request::Request;
use crate::driver::Item;
use crate::{Codec, Error, Progress, Result};

/// Smaller tensors of a model cost little, and their errors count for much.
const SMALLEST_WEIGHT: u64 = 1024;
/// Of the nonzero values of a weight, at least this share has the rarer sign.
const RARER_SIGN: f64 = 0.05;

/// Whether a tensor of a model is a matrix of weights: large, and centred on zero.
pub(crate) fn is_weight(item: &Item<'_>, progress: &Progress) -> Result<bool> {
    let part = item.part();
    let is_matrix = part.shape.len() >= 2 && part.len() >= SMALLEST_WEIGHT;
    // Symmetric quantizers may give their scales a sign, which hides them from the test of values.
    let is_scale = ["scale", "scales", "scale_inv"].iter().any(|end| part.name.ends_with(end));
    Ok(is_matrix && !is_scale && is_centred(item, progress)?)
}

/// Whether an item holds floats of both signs. Masks, variances, gains and scales have one sign.
pub(super) fn is_centred(item: &Item<'_>, progress: &Progress) -> Result<bool> {
    if !item.layout.dtype.is_float() {
        return Ok(false);
    }
    let view = item.view(Codec::Uniform, false);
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

/// Refuses to change values in a PyTorch or `.npz` file that an archive keeps byte for byte.
pub(super) fn allows(item: &Item<'_>, request: &Request) -> Result<()> {
    match item.parts.iter().find(|(file, _)| file.is_verbatim()) {
        Some((file, _)) if !request.is_lossless() => Err(Error::InvalidArgument(format!(
            "{:?} is kept byte for byte in the input; decompress that first",
            String::from_utf8_lossy(&file.path)
        ))),
        _ => Ok(()),
    }
}
