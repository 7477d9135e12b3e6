//! What each tensor gets.

use crate::codec::{Method, dual};
use crate::driver::{Choice, Item};
use crate::{Codec, Error, Options, Result, parallel};

/// Smaller tensors of a model cost little, and their errors count for much.
const SMALLEST_QUANTIZED: u64 = 4096;
/// A delta is used if it has less than this share of the tensor's energy.
const CLOSE: f64 = 0.25;

/// One choice for each item.
pub(crate) fn plan(items: &[Item<'_>], options: &Options) -> Result<Vec<Choice>> {
    let method = method(options)?;
    let lone = items.iter().filter(|item| item.part().is_tensor).count() == 1;
    parallel::map(items.iter().collect(), |item| {
        let (part, progress) = (item.part(), &options.progress);
        let delta =
            item.base.is_some() && (!part.dtype.is_float() || item.change(progress)? < CLOSE);
        let is_matrix = part.shape.len() >= 2 && part.len() >= SMALLEST_QUANTIZED;
        let quantized = part.dtype.is_float()
            && (lone || is_matrix)
            && (delta || options.base.is_empty())
            && !item.view(Codec::Lossless, delta).input(progress).is_constant()?;
        Ok(Choice { method: if quantized { method.clone() } else { Method::Lossless }, delta })
    })
}

fn method(options: &Options) -> Result<Method> {
    let block = options.block.unwrap_or(dual::DEFAULT_BLOCK);
    Ok(
        match options
            .codec
            .ok_or_else(|| Error::InvalidArgument("choose a codec with --codec".into()))?
        {
            Codec::Lossless => Method::Lossless,
            Codec::Uniform => return Err(Error::InvalidArgument("uniform needs a step".into())),
            Codec::Codebook => Method::Codebook(Default::default()),
            Codec::Dual => Method::Dual(match (options.design, options.reference_std) {
                (None, None) => dual::Settings::fitted(block)?,
                (design, std) => dual::Settings::given(
                    design.unwrap_or(dual::published(block)).scaled(std.unwrap_or(1.0)),
                )?,
            }),
        },
    )
}
