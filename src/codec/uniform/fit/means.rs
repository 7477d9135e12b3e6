//! Taking each column's mean off its weights, where that pays.
//!
//! For a bell-shaped column, the bits of a weight are half the logarithm of its variance. So taking
//! off a mean m saves about [`BITS_PER_VARIANCE`] × m² × precision a weight, where a column's
//! *precision* is 1 over the variance that is left.

use super::sample::Sample;
use super::sums::ColumnSums;
use crate::codec::uniform::head::{Head, MEAN_UNIT_RANGE, Means};
use crate::codec::uniform::kernels;
use crate::entropy::INDEX_LIMIT;
use crate::entropy::bits::list_len;
use crate::entropy::math::{EIGHTHS, ROUNDING_DIVISOR, exp2_eighths, log2, nearest};

/// Half of log₂ e.
const BITS_PER_VARIANCE: f64 = 0.72;
/// A deviation over the mean magnitude. It lies between the Gaussian's and the Laplacian's.
const DEVIATION_PER_MAGNITUDE: f64 = 1.3;
/// A deviation below this many steps is lost in the rounding.
const LEAST_DEVIATION: f64 = 0.3;
/// No mean is trusted to leave less than this share of its column's variance.
const LEAST_LEFT: f64 = 1.0 / 16.0;

pub(super) fn fit(sample: &Sample<'_>, head: &Head, sums: &ColumnSums) -> Option<Means> {
    // Rows of zeros are no evidence of a mean, and gain nothing from one.
    let sampled = Some(sums.live_rows as f64).filter(|&live| live > 0.0)?;
    let layout = sample.layout;
    let rows = (layout.len / layout.row_len) as f64 * sampled / sample.rows as f64;
    let mut means: Vec<f32> = sums.values.iter().map(|sum| sum / sums.precision as f32).collect();
    let precisions = precisions(sums, &means);
    let precision = precisions.iter().sum::<f64>() / means.len() as f64;

    // Halving the unit costs a bit a column, and saves as much once unit² is this.
    let unit_squared = ROUNDING_DIVISOR / (rows * precision);
    let unit = nearest(EIGHTHS / 2.0 * log2(unit_squared)).clamp(-MEAN_UNIT_RANGE, MEAN_UNIT_RANGE);
    let size = exp2_eighths(unit);
    // A sampled mean's own noise counts twice: it looks like a gain, and it is a loss.
    let noise = 2.0 * (1.0 / sampled - 1.0 / rows) + size * size * precision / ROUNDING_DIVISOR;
    let share = |(&mean, precision): (&f32, &f64)| f64::from(mean * mean) * precision - noise;
    let saved = BITS_PER_VARIANCE * rows * means.iter().zip(&precisions).map(share).sum::<f64>();

    if head.kernels {
        kernels::transform(&mut means, true);
    }
    let limit = f64::from(INDEX_LIMIT);
    let multiple = |&mean: &f32| nearest((f64::from(mean) / size).clamp(-limit, limit));
    let multiples: Vec<_> = means.iter().map(multiple).collect();
    let net = (saved - list_len(&multiples) as f64) / layout.len as f64;
    // Taking a mean off a zero makes it dear, and a few large weights among zeros look like a mean.
    let is_dense = || 2 * sample.nonzeros() > sums.live_rows as u64 * layout.row_len;
    (sample.pays(net) && is_dense()).then_some(Means { unit, multiples })
}

/// Each column's precision in a typical row, once its mean is off.
fn precisions(sums: &ColumnSums, means: &[f32]) -> Vec<f64> {
    let per_sum = DEVIATION_PER_MAGNITUDE / (sums.live_rows as f64 * sums.precision).sqrt();
    let precision = |(&sum, &mean): (&f32, &f32)| {
        let deviation = f64::from(sum) * per_sum + LEAST_DEVIATION;
        let square = deviation * deviation;
        1.0 / (square - f64::from(mean * mean)).max(square * LEAST_LEFT)
    };
    sums.magnitudes.iter().zip(means).map(precision).collect()
}
