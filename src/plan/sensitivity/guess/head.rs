//! The sensitivities of the matrix that makes the logits.
//!
//! An error in it goes straight into a logit, times the last norm's gain, and counts as often as its
//! token is likely.

use std::f64::consts::FRAC_PI_2;

use super::lines::{FAINT_SIZE, by_output};
use crate::plan::items::{FAINT, relative};

/// The log2 of the logits' variance that the sensitivity of a head's role stands for.
const USUAL_LOGITS: f64 = 4.0;
/// No model works with logits of a smaller variance.
const FLATTEST_LOGITS: f64 = 4.0;
/// The least and the most that the logits' variance adds to the head's sensitivity.
const LOGITS_ADD: (f64, f64) = (-1.0, 6.0);

/// A token's likelihood falls as this power of its rank, as in Zipf's law.
const ZIPF_EXPONENT: f32 = 0.875;
/// Added to each rank, since the first tokens are about equally likely.
const RANK_OFFSET: usize = 512;
/// Ranks rise this many times as fast from the end of the vocabulary, where control tokens are.
const RANKS_FROM_END: usize = 16;
/// The vocabulary's size over the rank of a token of the mean sensitivity.
const MEAN_RANK: f32 = 2.5;

/// The sensitivity that a column gains as its size rises by 1, and the least that it can have.
const COLUMN_SLOPE: f32 = 0.5;
const LOWEST_COLUMN: f32 = -4.0;

/// The sensitivity to add to the head's, and those of its rows and columns. `gains` are those of the
/// last norm.
pub(super) fn sensitivity(
    magnitude: f64,
    [outputs, inputs]: [&[f32]; 2],
    gains: Option<&[f64]>,
) -> (f64, Vec<f32>, Vec<f32>) {
    let mut rows = by_output(outputs);
    // Tokenizers number common tokens first, and add control tokens at either end.
    let tokens = rows.len();
    for (token, sensitivity) in rows.iter_mut().enumerate() {
        let rank = token.min(RANKS_FROM_END * (tokens - 1 - token)) + RANK_OFFSET;
        *sensitivity -= ZIPF_EXPONENT * libm::log2f(MEAN_RANK * rank as f32 / tokens as f32);
    }
    let mut columns: Vec<_> =
        inputs.iter().map(|size| COLUMN_SLOPE * size.max(FAINT_SIZE)).collect();
    let Some(gains) = gains else { return (0.0, rows, columns) };

    let ((sizes, bulk), width) = (relative(gains, FAINT), gains.len() as f64);
    columns.iter_mut().zip(sizes).for_each(|(sum, size)| *sum = (*sum + size).max(LOWEST_COLUMN));
    // A logit is a sum of `width` products. A Gaussian's variance is π/2 times its squared magnitude.
    let typical = magnitude * bulk * gains.iter().sum::<f64>() / width;
    let variance = FRAC_PI_2 * typical * typical;
    // If the logits are wide enough even so, the model divides them by the root of its width.
    let variance = if variance > FLATTEST_LOGITS { variance } else { variance * width };
    ((libm::log2(variance) - USUAL_LOGITS).clamp(LOGITS_ADD.0, LOGITS_ADD.1), rows, columns)
}
