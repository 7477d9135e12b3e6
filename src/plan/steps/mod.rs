//! The step of each row and column of a tensor, at any level.

pub(super) mod bias;
mod delta;
mod floor;
pub(super) mod sqnr;
mod tally;

use std::ops::Range;
use std::sync::Arc;

pub(super) use delta::frozen;

use super::sensitivity::Sensitivity;
use crate::codec::{Correlations, Stepping};
use crate::options::Coding;

/// The step that rounds a Gaussian source to an entropy of zero bits, by the high-resolution
/// formula, over the source's mean magnitude: π√e.
const STEP_AT_NO_BITS: f64 = 5.18;
/// Indices of more bits than this do not fit the codec, and lossless storage is nearly as small.
const MOST_BITS: f64 = 21.0;

/// A tensor's steps at every level.
#[derive(Clone, Default)]
pub(super) struct Steps {
    /// The magnitude of the values to be coded.
    magnitude: f64,
    /// What the steps follow: the weights' magnitude, made smaller the more they matter.
    scale: f64,
    row_factors: Option<Arc<[f32]>>,
    column_factors: Option<Arc<[f32]>>,
    /// As in [`Sensitivity`].
    dead: [Vec<usize>; 2],
    correlations: Option<Arc<Correlations>>,
    uncancelled: f64,
}

impl Steps {
    /// The damage is least for the bits when each weight's error does the same.
    pub fn new(sensitivity: Sensitivity) -> Self {
        let Sensitivity { magnitude, tensor, rows, columns, dead, correlations, uncancelled } =
            sensitivity;
        let factors = |sensitivities: Vec<f32>| {
            let factors = sensitivities.iter().map(|sensitivity| libm::exp2f(-0.5 * sensitivity));
            (!sensitivities.is_empty()).then(|| factors.collect())
        };
        Self {
            magnitude,
            scale: magnitude * libm::exp2(-0.5 * tensor),
            row_factors: factors(rows),
            column_factors: factors(columns),
            dead,
            correlations,
            uncancelled,
        }
    }

    pub fn is_usable(&self) -> bool {
        self.scale.is_normal() && self.magnitude.is_normal()
    }

    /// The same without the rows' and columns' factors, which take much memory.
    pub fn overall(&self) -> Self {
        Self { magnitude: self.magnitude, scale: self.scale, ..Self::default() }
    }

    /// The bits a weight of a dense Gaussian tensor at `level`, or `None` if they are too many.
    pub fn rough_bits(&self, level: f64) -> Option<f64> {
        Some(level + libm::log2(self.magnitude / self.scale)).filter(|&bits| bits <= MOST_BITS)
    }

    pub fn step(&self, coding: Coding, level: f64) -> f64 {
        // The trellis uses every other point of its grid at a time.
        STEP_AT_NO_BITS * self.scale * libm::exp2(-level - f64::from(u8::from(coding.trellis)))
    }

    /// The root of the mean squared error at a level of several bits, where the factors are 1.
    fn error(&self, coding: Coding, level: f64) -> f64 {
        self.step(coding, level) * coding.error_per_step()
    }

    /// The factors of a range of rows and one of columns, but zero for the dead.
    fn judged_factors(&self, ranges: [&Range<u64>; 2]) -> [Vec<f32>; 2] {
        [0, 1].map(|side| {
            let lines = ranges[side].start as usize..ranges[side].end as usize;
            let all = [&self.row_factors, &self.column_factors][side].as_deref();
            let mut factors =
                all.map_or_else(|| vec![1.0; lines.len()], |all| all[lines.clone()].to_vec());
            let dead =
                &self.dead[side][self.dead[side].partition_point(|&line| line < lines.start)..];
            for line in dead.iter().take_while(|line| lines.contains(line)) {
                factors[line - lines.start] = 0.0;
            }
            factors
        })
    }

    /// The mean squared error at a level of several bits, with the trellis.
    fn noise(&self, level: f64) -> f64 {
        let power = |factors: &Option<Arc<[f32]>>| {
            let all = factors.as_deref().unwrap_or(&[1.0]);
            all.iter().map(|&factor| f64::from(factor * factor)).sum::<f64>() / all.len() as f64
        };
        let step = STEP_AT_NO_BITS * self.scale * libm::exp2(-level);
        step * step / 16.0 * power(&self.row_factors) * power(&self.column_factors)
    }

    pub fn at(&self, coding: Coding, level: f64) -> Stepping {
        Stepping {
            row_factors: self.row_factors.clone(),
            column_factors: self.column_factors.clone(),
            correlations: self.correlations.clone(),
            ..coding.with_step(self.step(coding, level))
        }
    }
}
