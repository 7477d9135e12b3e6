//! A distribution stored in two or three bytes: one of 16 bell shapes, its scale, and corrections
//! for what quantizers and pruning do to it.

use std::array::from_fn;
use std::sync::OnceLock;

use super::buckets::{BUCKETS, SYMBOLS, ZERO, parts};
use crate::Result;
use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter, signed_len};
use crate::entropy::math::{exp2_eighths, log2, nearest};

/// The density at `z` is `(1 + z^(halves / 2) / n)^−n`, given here as `(halves, n)`. It runs from
/// flat through Gaussian, Student and Laplacian to tails that fall like a cube.
#[rustfmt::skip]
const SHAPES: [(u8, u16); 16] = [
    (6, 8), (4, 256), (4, 24), (4, 12), (4, 6), (4, 4), (4, 3), (4, 2),
    (3, 3), (3, 6), (3, 12), (3, 256), (2, 256), (2, 12), (2, 6), (2, 3),
];
/// Scales go up by eighths of an octave from one half.
const SCALES: i32 = 176;
const LARGEST_BOOST: i32 = 120;
/// What a rare symbol costs at most, as an escape.
const ESCAPED_BITS: f64 = 19.0;

#[derive(Clone, Copy)]
pub(crate) struct Shaped {
    shape: usize,
    /// For positive and for negative indices.
    scales: [i32; 2],
    /// Factors on the weights of ±1, of all negative indices, and of zero, in [`BOOST_UNITS`].
    boosts: [i32; 3],
}

/// In eighths of an octave.
const BOOST_UNITS: [i32; 3] = [2, 1, 2];

/// The weight of each bucket on one side of zero.
fn side(shape: usize, scale: i32, odd: bool) -> [f64; BUCKETS] {
    let (halves, n) = SHAPES[shape];
    let scale = exp2_eighths(scale - 8);
    let mut weights = [0.0; BUCKETS];
    weights[0] = if odd { 0.5 } else { 1.0 };
    for (bucket, weight) in weights.iter_mut().enumerate().skip(1) {
        let (leading, raw_bits) = parts(bucket);
        let width = f64::from(1 << raw_bits);
        let z = ((f64::from(leading) + 0.5) * width - if odd { 1.0 } else { 0.5 }) / scale;
        let power = match halves {
            2 => z,
            3 => z * z.sqrt(),
            4 => z * z,
            _ => z * z * z,
        };
        let base = 1.0 + power / f64::from(n);
        let odd_part = if n % 3 == 0 { base * base * base } else { base };
        let inverse = (0..n.trailing_zeros()).fold(odd_part, |value, _| value * value);
        if inverse > f64::from(1 << 30) {
            break;
        }
        *weight = width / inverse;
    }
    weights
}

/// The bits that buckets with these counts take, given that they are beyond ±1.
fn side_bits(counts: &[f32; BUCKETS], shape: usize, scale: i32, odd: bool) -> f32 {
    type Prices = OnceLock<Box<[f32; BUCKETS]>>;
    static PRICES: [[[Prices; SCALES as usize]; SHAPES.len()]; 2] =
        [const { [const { [const { OnceLock::new() }; _] }; _] }; _];
    let prices = PRICES[usize::from(odd)][shape][scale as usize].get_or_init(|| {
        let weights = side(shape, scale, odd);
        let sum: f64 = weights[2..].iter().sum();
        let price = |weight| if weight > 0.0 { log2(sum / weight) } else { ESCAPED_BITS };
        Box::new(weights.map(|weight| price(weight).min(ESCAPED_BITS) as f32))
    });
    let mut sums = [0.0; 8];
    for (counts, prices) in counts.as_chunks::<8>().0.iter().zip(prices.as_chunks::<8>().0) {
        sums = from_fn(|lane| sums[lane] + counts[lane] * prices[lane]);
    }
    sums.iter().sum()
}

/// Walks downhill from `scale`, and returns the bits and the scale at the bottom.
fn best_scale(counts: &[f32; BUCKETS], shape: usize, scale: i32, odd: bool) -> (f32, i32) {
    let mut best = (side_bits(counts, shape, scale, odd), scale);
    for direction in [1, -1] {
        while best.1 * direction >= scale * direction && (0..SCALES).contains(&(best.1 + direction))
        {
            let bits = side_bits(counts, shape, best.1 + direction, odd);
            if bits >= best.0 {
                break;
            }
            best = (bits, best.1 + direction);
        }
    }
    best
}

/// The boost that best splits `counts` between two groups of these `weights`, its own bits
/// included. It applies to the first group.
fn best_boost(counts: [f64; 2], weights: [f64; 2], unit: i32) -> i32 {
    let odds = weights[0] / weights[1];
    if !odds.is_normal() {
        return 0;
    }
    let bits = |boost: i32| {
        let odds = odds * exp2_eighths(boost * unit);
        let coded = (counts[0] + counts[1]) * log2(1.0 + odds) - counts[0] * log2(odds);
        coded + f64::from(signed_len(boost))
    };
    let ideal = 8.0 * log2((counts[0] + 0.3) / (counts[1] + 0.3) / odds) / f64::from(unit);
    let boost = nearest(ideal).clamp(-LARGEST_BOOST, LARGEST_BOOST);
    if bits(boost) < bits(0) { boost } else { 0 }
}

impl Shaped {
    pub fn fit(counts: &[u32; SYMBOLS], odd: bool) -> Self {
        let beyond_one =
            |bucket: usize, symbol: usize| if bucket > 1 { counts[symbol] as f32 } else { 0.0 };
        let positive: &[f32; BUCKETS] = &from_fn(|bucket| beyond_one(bucket, ZERO + bucket));
        let negative: &[f32; BUCKETS] = &from_fn(|bucket| beyond_one(bucket, ZERO - bucket));
        let both: &[f32; BUCKETS] = &from_fn(|bucket| positive[bucket] + negative[bucket]);

        let mut above = both.iter().sum::<f32>() / 2.0;
        let median = both.iter().position(|count| {
            above -= count;
            above <= 0.0
        });
        // Buckets are quarter octaves, and the eighth starts at a magnitude of 8.
        let mut scale = (2 * median.unwrap_or(0) as i32 + 16).min(SCALES - 1);
        let (mut bits, mut fitted) = (f32::MAX, Self { shape: 0, scales: [0; 2], boosts: [0; 3] });
        for shape in 0..SHAPES.len() {
            let best = best_scale(both, shape, scale, odd);
            scale = best.1;
            if best.0 < bits {
                (bits, fitted.shape, fitted.scales) = (best.0, shape, [scale; 2]);
            }
        }
        let [up, down] =
            [positive, negative].map(|side| best_scale(side, fitted.shape, fitted.scales[0], odd));
        if up.0 + down.0 + 2.0 * (signed_len(down.1 - up.1) as f32) < bits {
            fitted.scales = [up.1, down.1];
        }

        let counts = counts.map(f64::from);
        let mut weights = fitted.weights(odd);
        for (which, unit) in BOOST_UNITS.into_iter().enumerate() {
            let boost = best_boost(groups(which, &counts), groups(which, &weights), unit);
            fitted.boosts[which] = boost;
            fitted.apply_boost(which, &mut weights);
        }
        fitted
    }

    pub fn weights(&self, odd: bool) -> [f64; SYMBOLS] {
        let [up, down] = self.scales;
        let positive = side(self.shape, up, odd);
        let negative = if down == up { positive } else { side(self.shape, down, odd) };
        let mut weights = [0.0; SYMBOLS];
        for bucket in 0..BUCKETS {
            (weights[ZERO + bucket], weights[ZERO - bucket]) = (positive[bucket], negative[bucket]);
        }
        (0..BOOST_UNITS.len()).for_each(|which| self.apply_boost(which, &mut weights));
        weights
    }

    fn apply_boost(&self, which: usize, weights: &mut [f64; SYMBOLS]) {
        let factor = exp2_eighths(self.boosts[which] * BOOST_UNITS[which]);
        match which {
            0 => [ZERO - 1, ZERO + 1].into_iter().for_each(|symbol| weights[symbol] *= factor),
            1 => weights[..ZERO].iter_mut().for_each(|weight| *weight *= factor),
            _ => weights[ZERO] *= factor,
        }
    }

    fn signed_fields(&self) -> [i32; 4] {
        [self.scales[1] - self.scales[0], self.boosts[0], self.boosts[1], self.boosts[2]]
    }

    pub fn stored_bits(&self) -> u64 {
        12 + self.signed_fields().map(signed_len).into_iter().map(u64::from).sum::<u64>()
    }

    pub fn write(&self, out: &mut BitWriter<'_>) {
        out.bits(self.shape as u32, 4);
        out.bits(self.scales[0] as u32, 8);
        self.signed_fields().into_iter().for_each(|field| out.signed(field));
    }

    pub fn read(bits: &mut BitReader<'_>) -> Result<Self> {
        let (shape, scale) = (bits.bits(4)? as usize, bits.bits(8)? as i32);
        let scales = [scale, scale.saturating_add(bits.signed()?)];
        let boosts = [bits.signed()?, bits.signed()?, bits.signed()?];
        let valid = scales.iter().all(|scale| (0..SCALES).contains(scale))
            && boosts.iter().all(|boost| (-LARGEST_BOOST..=LARGEST_BOOST).contains(boost));
        require(valid, "a probability table's parameter is out of range")?;
        Ok(Self { shape, scales, boosts })
    }
}

/// The sums over the symbols that boost number `which` acts on, and over those it is fitted
/// against. Later boosts leave that ratio alone.
fn groups(which: usize, values: &[f64; SYMBOLS]) -> [f64; 2] {
    let sum = |values: &[f64]| values.iter().sum::<f64>();
    let (negative, positive) = (sum(&values[..ZERO - 1]), sum(&values[ZERO + 2..]));
    match which {
        0 => [values[ZERO - 1] + values[ZERO + 1], negative + positive],
        1 => [negative + values[ZERO - 1], positive + values[ZERO + 1]],
        _ => [values[ZERO], negative + positive + values[ZERO - 1] + values[ZERO + 1]],
    }
}
