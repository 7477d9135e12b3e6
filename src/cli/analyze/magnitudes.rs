//! A fine histogram of magnitudes, from which any fixed quantizer's error follows without
//! another pass over the weights.

use std::f64::consts::SQRT_2;

use crate::theory::Quantizer;

/// Bins are the leading bits of an f32: 256 to an octave, so that misjudging the side of a
/// threshold for part of one bin costs under 0.005 dB.
const SHIFT: u32 = 15;
const FIRST: u32 = (1.0_f32 / 4096.0).to_bits() >> SHIFT;
const LAST: u32 = 256.0_f32.to_bits() >> SHIFT;

#[derive(Clone, Copy, Default)]
struct Bin {
    count: f64,
    sum: f64,
}

/// Of values whose RMS is 1. The end bins take whatever lies beyond them.
#[derive(Clone)]
pub struct Magnitudes(Vec<Bin>);

impl Magnitudes {
    pub fn of(values: &[f32]) -> Self {
        let mut bins = vec![Bin::default(); (LAST - FIRST + 1) as usize];
        for magnitude in values.iter().map(|value| value.abs()) {
            let bin = &mut bins[index(magnitude)];
            *bin = Bin { count: bin.count + 1.0, sum: bin.sum + f64::from(magnitude) };
        }
        Self(bins)
    }

    pub fn add(&mut self, other: &Self, weight: f64) {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            ours.count += weight * theirs.count;
            ours.sum += weight * theirs.sum;
        }
    }

    fn count(&self) -> f64 {
        self.0.iter().map(|bin| bin.count).sum()
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|bin| bin.sum).sum::<f64>() / self.count()
    }

    /// The quantizer's mean squared error.
    pub fn distortion(&self, quantizer: Quantizer) -> f64 {
        let change = |bin: &Bin| {
            let output = quantizer.quantize(bin.sum / bin.count).abs();
            output * (output * bin.count - 2.0 * bin.sum)
        };
        1.0 + self.0.iter().filter(|bin| bin.count > 0.0).map(change).sum::<f64>() / self.count()
    }

    /// The Kolmogorov-Smirnov distance from the magnitudes of a Laplacian of deviation 1.
    pub fn laplacian_distance(&self) -> f64 {
        let count = self.count();
        let gaps = (FIRST + 1..).zip(&self.0).scan(0.0, |below, (next, bin)| {
            *below += bin.count / count;
            let edge = f64::from(f32::from_bits(next << SHIFT));
            Some((1.0 - (-SQRT_2 * edge).exp() - *below).abs())
        });
        gaps.fold(0.0, f64::max)
    }

    /// The probability density of magnitudes between two values that lie on the edges of bins.
    pub fn density(&self, low: f32, high: f32) -> f64 {
        let within: f64 = self.0[index(low)..index(high)].iter().map(|bin| bin.count).sum();
        within / self.count() / f64::from(high - low)
    }
}

fn index(magnitude: f32) -> usize {
    ((magnitude.to_bits() >> SHIFT).clamp(FIRST, LAST) - FIRST) as usize
}
