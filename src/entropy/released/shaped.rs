//! A distribution stored in two or three bytes: one of 16 bell shapes, its scale, and corrections
//! for what quantizers and pruning do to it.

use super::buckets::{BUCKETS, SYMBOLS, ZERO, parts};
use crate::Result;
use crate::common::error::require;
use crate::entropy::bits::BitReader;
use crate::entropy::math::exp2_eighths;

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

#[derive(Clone, Copy)]
pub(super) struct Shaped {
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

impl Shaped {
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
