//! Predicting size and error at any step from a sample, without encoding.
//!
//! The model is the coder's own: every value is its row's and column's scale times a draw from one
//! distribution. So one curve of rate and error against step serves all scales.

use super::Settings;
use super::encode::UniformEncoder;
use super::fit::{fit_on, spread};
use super::head::has_columns;
use super::rows::{self, Segment, Segments};
use crate::codec::{CHUNK_LEN, EncodeError, Encoder, Input};
use crate::entropy::lanes::Lanes;
use crate::entropy::math::{exp2_eighths, log2};
use crate::simd::LANES;

/// The sample has this many runs, each a row or this many values.
const RUNS: u64 = 64;
const RUN_LEN: u64 = 512;
/// Magnitudes over their scale are counted by quarter octaves, from 2⁻¹² to 2¹².
const BINS: usize = 96;
const FIRST_BIN: u32 = (127 - 12) * 4;
/// The curve has a point every half octave of scale over step, from 2⁻¹⁴ to 2⁸.
const POINTS: usize = 45;
const FIRST_POINT: i32 = -28;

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
    /// Bits, and the base-2 logarithm of the squared error in steps.
    curve: [[f32; 2]; POINTS],
    overhead: f64,
}

impl Estimator {
    /// The step in `settings` is ignored.
    pub fn new(input: &Input<'_>, settings: &Settings) -> Result<Self, EncodeError> {
        let layout = input.layout;
        let step = typical_step(input, settings)?;
        let encoder = fit_on(input, &Settings { step, gain: 1.0, ..settings.clone() }, 256)?;
        let mut tally = Tally { groups: [Group::default(); 512], bins: [0.0; BINS], zeros: 0.0 };
        let row_len = if has_columns(layout) { layout.row_len } else { RUN_LEN };
        let rows = layout.len.div_ceil(row_len);
        let wanted = (RUNS * RUN_LEN).div_ceil(row_len).max(16);
        for run in spread(rows, wanted, if input.source.is_chunked() { 8 } else { RUNS }) {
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
        Ok(Self { groups, curve: tally.curve(settings.trellis), overhead })
    }

    pub fn at(&self, step: f64) -> Estimate {
        let (mut estimate, octaves) = (Estimate { bits: self.overhead, mse: 0.0 }, log2(step));
        for group in &self.groups {
            // Past either end, both lines run straight on.
            let place = 2.0 * (group.scale - octaves) - f64::from(FIRST_POINT);
            let below = (place as usize).min(POINTS - 2);
            let [bits, error] = [0, 1].map(|line| {
                let [from, to] = [below, below + 1].map(|point| f64::from(self.curve[point][line]));
                from + (to - from) * (place - below as f64)
            });
            estimate.bits += group.share * bits.max(0.0);
            estimate.mse += group.weight * step * step * exp2(error.min(0.0));
        }
        estimate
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
        let middle = values.len() / 2;
        let by_magnitude = |a: &f32, b: &f32| a.abs().total_cmp(&b.abs());
        (!values.is_empty())
            .then(|| f64::from(values.select_nth_unstable_by(middle, by_magnitude).1.abs()))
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
    bins: [f64; BINS],
    zeros: f64,
}

impl Tally {
    /// Adds the rows in `staged`, which is padded by a vector.
    fn add(&mut self, encoder: &UniformEncoder, (start, row_len): (u64, u64), staged: &[f32]) {
        let segments = Segments::new(row_len, start, staged.len() - LANES);
        let inverses = encoder.inverses.as_deref();
        let sums = rows::sums(segments.clone(), staged, inverses);
        for (Segment { values, .. }, sum) in segments.zip(sums) {
            let row_scale = (sum / values.len() as f32).clamp(1e-9, 1e9);
            let first = start + values.start as u64;
            for part in encoder.transform.segments(first, values.len()) {
                let factor = f64::from(encoder.transform.step(part.row) / encoder.head.step);
                for (column, at) in (part.column..).zip(part.values) {
                    let scale = row_scale / inverses.map_or(1.0, |inverses| inverses[at]);
                    let square = encoder.squares.as_ref().map_or(1.0, |squares| squares[column]);
                    let group = &mut self.groups[scale.to_bits() as usize >> 22 & 511];
                    group.share += 1.0;
                    // A float's bits exceed its logarithm by 0.057 on average.
                    group.scale += f64::from(scale.to_bits()) / f64::from(1 << 23) - 126.943;
                    group.weight += factor * factor * f64::from(square);
                    let magnitude = staged[values.start + at].abs() / scale;
                    let bin = (magnitude.to_bits() >> 21).saturating_sub(FIRST_BIN) as usize;
                    *if magnitude == 0.0 {
                        &mut self.zeros
                    } else {
                        &mut self.bins[bin.min(BINS - 1)]
                    } += 1.0;
                }
            }
        }
    }

    fn curve(&self, trellis: bool) -> [[f32; 2]; POINTS] {
        std::array::from_fn(|point| {
            let scale = exp2_eighths(4 * (point as i32 + FIRST_POINT));
            let scale = if trellis { scale / 2.0 } else { scale };
            let (mut bits, mut error) = self.rounded(scale, self.zeros);
            if trellis {
                // Exact zeros leave the trellis no choice, and where they are most it gains nothing.
                let others: f64 = self.bins.iter().sum();
                let theirs = if self.zeros > 0.0 { self.rounded(scale, 0.0).0 } else { bits };
                let [added, factor] = trellis_effect(theirs);
                let pruned = self.zeros / (others + self.zeros);
                bits += added * (1.0 - pruned);
                error *= 4.0 * (factor + (1.0 - factor) * (pruned * pruned) * (pruned * pruned));
            }
            [bits as f32, log2(error + 1e-30) as f32]
        })
    }

    /// The bits and the squared error of rounding the magnitudes times `scale`, and `zeros`.
    fn rounded(&self, scale: f64, zeros: f64) -> (f64, f64) {
        let count = (zeros + self.bins.iter().sum::<f64>()).max(1.0);
        let edge = |bin: usize| scale * f64::from(f32::from_bits((bin as u32 + FIRST_BIN) << 21));
        let information = |part: f64| if part > 0.0 { part * log2(count / part) } else { 0.0 };
        let (mut cells, mut bits, mut error) = ([0.0; 9], 0.0, 0.0);
        cells[0] = zeros;
        for (bin, &held) in self.bins.iter().enumerate().filter(|(_, held)| **held > 0.0) {
            let (mut low, high) = (edge(bin), edge(bin + 1));
            let density = held / (high - low);
            // Near zero, bins are shared out among cells. Further out each spans cells of its own.
            while low < high.min(8.5) {
                let cell = (low + 0.5) as usize;
                let (from, to) = (low - cell as f64, high.min(cell as f64 + 0.5) - cell as f64);
                cells[cell] += density * (to - from);
                error += density * (to * to * to - from * from * from) / 3.0;
                low = high.min(cell as f64 + 0.5);
            }
            let far = density * (high - low);
            if far > 0.0 {
                bits += far * log2(count / density);
                error += far / 12.0;
            }
        }
        let signs = zeros + self.bins.iter().sum::<f64>() - cells[0];
        bits += cells.into_iter().map(information).sum::<f64>() + signs;
        (bits / count, error / count)
    }
}

/// What the trellis does to rounding with twice the step: by that one's bits, the bits that it
/// adds and its factor on the error. Measured on Gaussian and Laplacian sources.
#[rustfmt::skip]
const TRELLIS: [[f64; 3]; 12] = [
    [0.0, 0.0, 1.0], [0.17, -0.16, 1.14], [0.38, -0.28, 1.33], [0.65, -0.24, 1.15],
    [0.9, -0.08, 0.88], [1.1, -0.01, 0.72], [1.5, 0.07, 0.65], [2.4, 0.1, 0.655],
    [3.4, 0.065, 0.695], [4.4, 0.04, 0.725], [5.4, 0.02, 0.74], [8.0, 0.0, 0.757],
];

fn trellis_effect(bits: f64) -> [f64; 2] {
    let above = TRELLIS.partition_point(|row| row[0] <= bits).clamp(1, TRELLIS.len() - 1);
    let (from, to) = (TRELLIS[above - 1], TRELLIS[above]);
    let part = ((bits - from[0]) / (to[0] - from[0])).min(1.0);
    [1, 2].map(|line| from[line] + (to[line] - from[line]) * part)
}
