//! The rate and the error of quantizing one distribution, at any step.

use crate::entropy::math::{exp2_eighths, log2};

/// Magnitudes over their scale are counted by quarter octaves, from 2⁻¹² to 2¹².
const BINS: usize = 96;
const FIRST_BIN: u32 = (127 - 12) * 4;
/// The curve has a point every half octave of scale over step, from 2⁻¹⁴ to 2⁸.
const POINTS: usize = 45;
const FIRST_POINT: i32 = -28;
/// Bins are shared out among this many cells of the grid. Further out each spans cells of its own.
const CELLS: usize = 9;

pub(super) struct Curve([[f32; 2]; POINTS]);

impl Curve {
    /// The bits, and the base-2 logarithm of the squared error in steps, where the scale is
    /// `octaves` above the step. Past either end, both lines run straight on.
    pub fn at(&self, octaves: f64) -> [f64; 2] {
        let place = 2.0 * octaves - f64::from(FIRST_POINT);
        let below = (place as usize).min(POINTS - 2);
        [0, 1].map(|line| {
            let [from, to] = [below, below + 1].map(|point| f64::from(self.0[point][line]));
            from + (to - from) * (place - below as f64)
        })
    }
}

/// A histogram of magnitudes over their scale. The last place counts zeros.
pub(super) struct Magnitudes([u32; BINS + 1]);

/// A bin that is not empty. Its values are taken to be spread evenly.
struct Bin {
    low: f64,
    high: f64,
    density: f64,
    log_density: f64,
}

impl Magnitudes {
    pub const NONE: Self = Self([0; BINS + 1]);

    /// Counts `values`, each times `factor` and its own of `factors`.
    pub fn add(&mut self, values: &[f32], factor: f32, factors: Option<&[f32]>) {
        let mut count = |value: f32| {
            let bits = (value * factor).abs().to_bits();
            let bin = ((bits >> 21).saturating_sub(FIRST_BIN) as usize).min(BINS - 1);
            self.0[if bits == 0 { BINS } else { bin }] += 1;
        };
        match factors {
            Some(factors) => values.iter().zip(factors).for_each(|(value, own)| count(value * own)),
            None => values.iter().copied().for_each(count),
        }
    }

    pub fn curve(&self, trellis: bool) -> Curve {
        let edge = |bin: u32| f64::from(f32::from_bits(bin << 21));
        let bins = (FIRST_BIN..).zip(&self.0[..BINS]).filter(|(_, held)| **held > 0);
        let bins = bins.map(|(bin, &held)| {
            let (low, high) = (edge(bin), edge(bin + 1));
            let density = f64::from(held) / (high - low);
            Bin { low, high, density, log_density: log2(density) }
        });
        let bins: Vec<_> = bins.collect();
        let (zeros, count) = (f64::from(self.0[BINS]), f64::from(self.0.iter().sum::<u32>()));
        Curve(std::array::from_fn(|point| {
            let eighths = 4 * (point as i32 + FIRST_POINT) - if trellis { 8 } else { 0 };
            let rounded = Rounded::new(&bins, eighths);
            let (mut bits, mut error) = (rounded.bits(zeros), rounded.error / count.max(1.0));
            if trellis {
                // Exact zeros leave the trellis no choice, and where they are most it gains nothing.
                let [added, factor] =
                    trellis_effect(if zeros > 0.0 { rounded.bits(0.0) } else { bits });
                let pruned = zeros / count;
                bits += added * (1.0 - pruned);
                error *= 4.0 * (factor + (1.0 - factor) * (pruned * pruned) * (pruned * pruned));
            }
            [bits as f32, log2(error + 1e-30) as f32]
        }))
    }
}

/// Sums over the magnitudes of some bins, once scaled and rounded.
#[derive(Default)]
struct Rounded {
    zeros: f64,
    others: f64,
    /// Of n·log₂ n, for the n in each cell but zero's.
    crowding: f64,
    error: f64,
}

impl Rounded {
    /// The scale is in eighths of an octave.
    fn new(bins: &[Bin], eighths: i32) -> Self {
        let (scale, inverse) = (exp2_eighths(eighths), exp2_eighths(-eighths));
        let (mut sums, mut cells, mut cell) = (Self::default(), [0.0; CELLS], 0);
        for bin in bins {
            let (mut low, high, density) =
                (scale * bin.low, scale * bin.high, inverse * bin.density);
            while cell < CELLS {
                let (centre, end) = (cell as f64, cell as f64 + 0.5);
                if low < end {
                    let (from, to) = (low - centre, if high < end { high - centre } else { 0.5 });
                    cells[cell] += density * (to - from);
                    sums.error += density * (to * to * to - from * from * from) * (1.0 / 3.0);
                    if high <= end {
                        break;
                    }
                    low = end;
                }
                cell += 1;
            }
            if cell == CELLS {
                let far = density * (high - low);
                sums.others += far;
                sums.crowding += far * (bin.log_density - f64::from(eighths) / 8.0);
                sums.error += far * (1.0 / 12.0);
            }
        }
        sums.zeros = cells[0];
        sums.others += cells[1..].iter().sum::<f64>();
        sums.crowding += cells[1..].iter().copied().map(crowding).sum::<f64>();
        sums
    }

    /// The entropy of a value with its sign, among so many exact `zeros` more.
    fn bits(&self, zeros: f64) -> f64 {
        let count = self.zeros + zeros + self.others;
        let magnitudes = crowding(count) - crowding(self.zeros + zeros) - self.crowding;
        (magnitudes + self.others) / count.max(1.0)
    }
}

fn crowding(count: f64) -> f64 {
    if count > 0.0 { count * log2(count) } else { 0.0 }
}

/// What the trellis does to rounding with twice the step: by that one's bits, the bits that it
/// adds and its factor on the error. `experiments/trellis.py` measures them.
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
