//! Predicting size and error at any step from a sample, without encoding.
//!
//! The model is the coder's own: every value is its row's and column's scale times a draw from one
//! distribution. So one curve of rate and error against step serves all scales.

use super::Settings;
use super::curve::{Curve, Magnitudes};
use super::encode::UniformEncoder;
use super::fit::{fit_on, spread};
use super::head::has_columns;
use super::rows::{self, Segment, Segments};
use crate::codec::{EncodeError, Encoder, Input};
use crate::entropy::lanes::Lanes;
use crate::entropy::math::{exp2_eighths, log2};
use crate::simd::LANES;
use crate::tensor::CHUNK_LEN;
use crate::tensor::statistics::median;

/// The sample has this many runs, each a row or this many values.
const RUNS: u64 = 64;
const RUN_LEN: u64 = 512;
/// Scales are noted for one value in this many, and for other columns in each row.
const SCALE_STRIDE: usize = 7;
/// In octaves.
const FAR_LARGER: f64 = 24.0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    /// For each weight, with the head and all tables.
    pub bits: f64,
    pub mse: f64,
}

/// The sampled values whose scales are alike.
#[derive(Clone, Copy, Default)]
struct Group {
    share: f64,
    /// The mean base-2 logarithm of the scale, in the weights' own unit but for the factors.
    scale: f64,
    /// The share, weighted by the squares of the step factors.
    weight: f64,
}

pub(crate) struct Estimator {
    groups: Vec<Group>,
    curve: Curve,
    overhead: f64,
}

impl Estimator {
    /// The step in `settings` is ignored.
    pub fn new(input: &Input<'_>, settings: &Settings) -> Result<Self, EncodeError> {
        let layout = input.layout;
        let step = typical_step(input, settings)?;
        let encoder = fit_on(input, &Settings { step, gain: 1.0, ..settings.clone() }, 256)?;
        let mut tally = Tally { groups: [Group::default(); 512], magnitudes: Magnitudes::NONE };
        let row_len = if has_columns(layout) { layout.row_len } else { RUN_LEN };
        let rows = layout.len.div_ceil(row_len);
        let wanted = (RUNS * RUN_LEN).div_ceil(row_len).max(16);
        for run in spread(rows, wanted, RUNS) {
            let values = run.start * row_len..layout.len.min(run.end * row_len);
            let len = (values.end - values.start) as usize;
            let mut staged = vec![0.0; len + LANES];
            encoder.transform.forward(values.start, &input.read(values.clone())?, &mut staged);
            tally.add(&encoder, (values.start, row_len), &staged);
        }

        let count: f64 = tally.groups.iter().map(|group| group.share).sum();
        let groups = tally.groups.iter().filter(|group| group.share > 0.0).map(|group| Group {
            share: group.share / count,
            scale: group.scale / group.share + log2(encoder.head.step.into()),
            weight: group.weight / count,
        });
        let groups: Vec<_> = groups.collect();
        let chunk_len = layout.len.min(CHUNK_LEN as u64) as usize;
        let lanes = Lanes::of(chunk_len).count as f64;
        let chunk_bits = 24.0 * lanes + 64.0 + (chunk_len as f64).sqrt();
        let bits = (8 * encoder.head().len()) as f64 + layout.chunk_count() as f64 * chunk_bits;
        // A row's scale costs about two bits, of which measuring it on the sample hid one.
        let overhead = bits / layout.len as f64 + 2.0 / row_len as f64;
        Ok(Self { groups, curve: tally.magnitudes.curve(settings.trellis), overhead })
    }

    pub fn at(&self, step: f64) -> Estimate {
        let (mut estimate, octaves) = (Estimate { bits: self.overhead, mse: 0.0 }, log2(step));
        for group in &self.groups {
            let [bits, error] = self.curve.at(group.scale - octaves);
            estimate.bits += group.share * bits.max(0.0);
            estimate.mse += group.weight * step * step * exp2(error.min(0.0));
        }
        estimate
    }

    /// The error over the values' power, where both are measured in each value's own step.
    pub fn share_lost(&self, step: f64) -> f64 {
        let octaves = log2(step);
        let error = |more: f64| -> f64 {
            let of_group = |group: &Group| {
                let [_, error] = self.curve.at(group.scale - octaves - more);
                group.share * exp2(error.min(0.0))
            };
            self.groups.iter().map(of_group).sum()
        };
        // A step that is far larger than any value loses all their power.
        error(0.0) / (error(FAR_LARGER) * exp2_eighths(16 * FAR_LARGER as i32))
    }
}

/// Within 0.1%, for an exponent of zero or less.
fn exp2(exponent: f64) -> f64 {
    let eighths = (8.0 * exponent).max(-1000.0);
    let whole = eighths as i32 - 1;
    exp2_eighths(whole) * (1.0 + 0.0905 * (eighths - f64::from(whole)))
}

/// A step that gives about five bits a weight, at which to fit the head.
fn typical_step(input: &Input<'_>, settings: &Settings) -> Result<f64, EncodeError> {
    let median = |mut values: Vec<f32>| {
        values.retain(|value| value.is_finite() && *value != 0.0);
        median(&mut values, |a, b| a.abs().total_cmp(&b.abs())).map(|value| f64::from(value.abs()))
    };
    let factor = |factors: Option<&[f32]>| {
        median(factors?.iter().copied().step_by(factors?.len() / 256 + 1).collect())
    };
    let factors = [&settings.row_factors, &settings.column_factors]
        .map(|all| factor(all.as_deref()).unwrap_or(1.0));
    Ok(median(input.sample(64, 8)?).unwrap_or(1.0) / (8.0 * factors[0] * factors[1]))
}

struct Tally {
    /// Sums, by half octaves of scale.
    groups: [Group; 512],
    magnitudes: Magnitudes,
}

impl Tally {
    /// Adds the rows in `staged`, which is padded by a vector.
    fn add(&mut self, encoder: &UniformEncoder, (start, row_len): (u64, u64), staged: &[f32]) {
        let segments = Segments::new(row_len, start, staged.len() - LANES);
        let inverses = encoder.inverses.as_deref();
        let sums = rows::sums(segments.clone(), staged, inverses);
        for (Segment { row, values, .. }, sum) in segments.zip(sums) {
            let row_scale = (sum / values.len() as f32).clamp(1e-9, 1e9);
            self.magnitudes.add(&staged[values.clone()], 1.0 / row_scale, inverses);
            for part in encoder.transform.segments(start + values.start as u64, values.len()) {
                let factor = f64::from(encoder.transform.step(part.row) / encoder.head.step);
                let first = (part.values.start + row as usize).next_multiple_of(SCALE_STRIDE);
                for at in (first - row as usize..part.values.end).step_by(SCALE_STRIDE) {
                    let scale = row_scale / inverses.map_or(1.0, |inverses| inverses[at]);
                    let column = part.column + at - part.values.start;
                    let square = encoder.squares.as_ref().map_or(1.0, |squares| squares[column]);
                    let group = &mut self.groups[scale.to_bits() as usize >> 22 & 511];
                    group.share += 1.0;
                    // A float's bits exceed its logarithm by 0.057 on average.
                    group.scale += f64::from(scale.to_bits()) / f64::from(1 << 23) - 126.943;
                    group.weight += factor * factor * f64::from(square);
                }
            }
        }
    }
}
