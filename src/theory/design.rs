//! The paper's design procedure, for any range of variances.

use super::solve::maximize;
use super::{Iteration, LevelRange, Quantizer, Scheme};
use super::{deviation_at, level_of, optimal_step, peak_deviation, switching_deviation};

/// How far up the range the large step is optimal. The paper's 0 dB lies there, and being above
/// the middle keeps the scale factor below 1.
const REFERENCE_POINT: f64 = 0.6;

/// All that the `dual` codec needs to know of a design.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "encode", derive(serde::Serialize, serde::Deserialize))]
pub struct DualMode {
    /// M, the samples in a block.
    pub block: usize,
    /// Δ1, the step of a block whose deviation is at most `threshold`.
    pub small_step: f64,
    /// Δ2, the step of every other block.
    pub large_step: f64,
    /// σt, as a deviation.
    pub threshold: f64,
}

impl DualMode {
    /// The same quantizer for a source `factor` times as wide.
    pub fn scaled(self, factor: f64) -> Self {
        Self {
            block: self.block,
            small_step: self.small_step * factor,
            large_step: self.large_step * factor,
            threshold: self.threshold * factor,
        }
    }
}

/// A dual-mode quantizer, with the values found on the way to it.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "encode", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Design {
    /// The result.
    #[cfg_attr(feature = "encode", serde(flatten))]
    pub dual: DualMode,
    /// The levels it was designed for.
    pub range: LevelRange,
    /// The deviation 60% of the way up the range, at which the large step is optimal.
    pub reference_deviation: f64,
    /// Δopt, the optimal step at deviation 1.
    pub optimal_step: f64,
    /// The multiple of the large step that gives one quantizer the highest average SQNR.
    pub optimal_scale: f64,
    /// c = Δ1/Δ2: `optimal_scale` rounded as in the paper, to two significant digits of its
    /// distance from 0 or 1, whichever is nearer.
    pub scale: f64,
    /// σd of the small step.
    pub small_peak: Iteration,
    /// σd of the large step.
    pub large_peak: Iteration,
    /// σt, where the two SQNR curves cross.
    pub switching: Iteration,
}

impl Design {
    /// Designs the quantizer for this range. The block size changes only its rate.
    pub fn new(range: LevelRange, block: usize) -> Self {
        let reference_deviation = deviation_at(range.at(REFERENCE_POINT));
        let optimal_step = optimal_step();
        let large_step = optimal_step * reference_deviation;

        // By Lemma 1, choosing c is choosing the level at which the SQNR peaks.
        let peak = maximize(range.low(), level_of(reference_deviation), |level| {
            let quantizer = Quantizer::uniform(optimal_step * deviation_at(level));
            range.average(|deviation| quantizer.sqnr(deviation))
        });
        let optimal_scale = deviation_at(peak) / reference_deviation;
        let scale = rounded(optimal_scale);
        let small_step = scale * large_step;

        let switching = switching_deviation(small_step, large_step);
        Self {
            dual: DualMode { block, small_step, large_step, threshold: switching.value },
            range,
            reference_deviation,
            optimal_step,
            optimal_scale,
            scale,
            small_peak: peak_deviation(small_step),
            large_peak: peak_deviation(large_step),
            switching,
        }
    }

    /// A scheme's SQNR in dB, on a Laplacian source of this deviation.
    pub fn sqnr(&self, scheme: Scheme, deviation: f64) -> f64 {
        scheme.quantizer(self, deviation).sqnr(deviation)
    }

    /// The mean of a scheme's SQNR over the range, in dB.
    pub fn average_sqnr(&self, scheme: Scheme) -> f64 {
        self.range.average(|deviation| self.sqnr(scheme, deviation))
    }
}

fn rounded(scale: f64) -> f64 {
    let unit = 10f64.powf(1.0 - scale.min(1.0 - scale).log10().floor());
    (scale * unit).round() / unit
}
