//! The sums behind an analysis. They add up over chunks, and over tensors brought to one RMS.

use std::iter::zip;

use bytemuck::cast_slice;

use super::magnitudes::Magnitudes;
use super::values::{Normalized, RoundTrip, noise, sum};
use crate::codec::{EncodeError, dual};
use crate::tensor::statistics::energy;
use crate::theory::{Design, Scheme, deviation_at, level_of};

/// The variances tried. In the paper's range they are 1 dB apart.
pub const LEVELS: usize = 26;
/// The one 60% of the way up, which is the design's reference.
pub const REFERENCE: usize = 15;

/// Blocks are counted by their variance over their tensor's, in steps of a tenth of a dB.
const BLOCK_STEP: f64 = 0.1;
const LOWEST_BLOCK: f64 = -100.0;
const BLOCK_BINS: usize = 1600;

#[derive(Clone)]
pub struct Tally {
    pub weights: f64,
    fourth_powers: f64,
    pub magnitudes: Magnitudes,
    blocks: Vec<f64>,
    small_blocks: [f64; LEVELS],
    codec_noise: [f64; LEVELS],
    fitted_noise: f64,
    /// Indexed by scheme. An adaptive quantizer's is the same at every level.
    adaptive_noise: [f64; Scheme::ALL.len()],
}

/// The deviations at which a tensor is tried.
pub fn deviations(design: &Design) -> impl Iterator<Item = f64> {
    design.range.levels(LEVELS).map(deviation_at)
}

/// The deviation that a quantizer sees in a block.
pub fn block_deviation(block: &[f32]) -> f64 {
    (energy(block) / block.len() as f64).sqrt()
}

fn sqnr(distortion: f64) -> f64 {
    -10.0 * distortion.log10()
}

impl Tally {
    pub fn new() -> Self {
        Self::of_shape(&[])
    }

    pub fn measure(tensor: &Normalized<'_>, design: &Design) -> Result<Self, EncodeError> {
        let input = tensor.input();
        let fitted = RoundTrip::new(&input, dual::Settings::fitted(design.dual.block)?)?;
        // Scaling the weights up to a level is the same as scaling the quantizer down.
        let at = |deviation: f64| {
            RoundTrip::new(&input, dual::Settings::given(design.dual.scaled(1.0 / deviation))?)
        };
        let codecs = deviations(design).map(at).collect::<Result<Vec<_>, _>>()?;

        let of_chunk = |start, bytes: &[u8]| -> Result<Self, EncodeError> {
            let values = cast_slice(bytes);
            let mut tally = Self::of_shape(values);
            tally.count_blocks(values, design);
            tally.fitted_noise = noise(values, &fitted.run(start, values)?);
            for (total, codec) in zip(&mut tally.codec_noise, &codecs) {
                *total = noise(values, &codec.run(start, values)?);
            }
            Ok(tally)
        };
        let (mut total, mut outcome) = (Self::new(), Ok(()));
        input.scan(of_chunk, |chunk| match chunk {
            Ok(chunk) => total.add(&chunk, 1.0),
            Err(error) => outcome = Err(error),
        })?;
        outcome.map(|()| total)
    }

    fn of_shape(values: &[f32]) -> Self {
        Self {
            weights: values.len() as f64,
            fourth_powers: sum(values, |x| (x * x) * (x * x)),
            magnitudes: Magnitudes::of(values),
            blocks: vec![0.0; BLOCK_BINS],
            small_blocks: [0.0; LEVELS],
            codec_noise: [0.0; LEVELS],
            fitted_noise: 0.0,
            adaptive_noise: [0.0; Scheme::ALL.len()],
        }
    }

    fn count_blocks(&mut self, values: &[f32], design: &Design) {
        let thresholds: Vec<f64> =
            deviations(design).map(|at| design.dual.threshold / at).collect();
        for block in values.chunks(design.dual.block) {
            let deviation = block_deviation(block);
            // The cast saturates, so a block of zeros falls in the first bin.
            let bin = ((level_of(deviation) - LOWEST_BLOCK) / BLOCK_STEP).round() as usize;
            self.blocks[bin.min(BLOCK_BINS - 1)] += 1.0;
            for (count, &threshold) in zip(&mut self.small_blocks, &thresholds) {
                *count += f64::from(deviation <= threshold);
            }
            for scheme in Scheme::ALL.into_iter().filter(|scheme| scheme.is_adaptive()) {
                let quantizer = scheme.quantizer(design, deviation);
                self.adaptive_noise[scheme as usize] += sum(block, |x| quantizer.squared_error(x));
            }
        }
    }

    /// Adds another tally, each of whose weights stands for `weight` of ours.
    pub fn add(&mut self, other: &Self, weight: f64) {
        let add = |ours: &mut [f64], theirs: &[f64]| {
            zip(ours, theirs).for_each(|(ours, theirs)| *ours += weight * theirs);
        };
        self.weights += weight * other.weights;
        self.fourth_powers += weight * other.fourth_powers;
        self.fitted_noise += weight * other.fitted_noise;
        self.magnitudes.add(&other.magnitudes, weight);
        add(&mut self.blocks, &other.blocks);
        add(&mut self.small_blocks, &other.small_blocks);
        add(&mut self.codec_noise, &other.codec_noise);
        add(&mut self.adaptive_noise, &other.adaptive_noise);
    }

    pub fn kurtosis(&self) -> f64 {
        self.fourth_powers / self.weights
    }

    /// A scheme's SQNR with the weights scaled to each level. The dual one's is the real codec's.
    pub fn sqnr(&self, scheme: Scheme, design: &Design) -> Vec<f64> {
        let distortion = |(level, deviation): (usize, f64)| match scheme {
            Scheme::Dual => self.codec_noise[level] / self.weights,
            _ if scheme.is_adaptive() => self.adaptive_noise[scheme as usize] / self.weights,
            _ => self
                .magnitudes
                .distortion(scheme.quantizer(design, deviation).scaled(1.0 / deviation)),
        };
        deviations(design).enumerate().map(distortion).map(sqnr).collect()
    }

    /// The SQNR of the codec with its steps fitted, and its blocks rotated where that helps.
    pub fn fitted_sqnr(&self) -> f64 {
        sqnr(self.fitted_noise / self.weights)
    }

    /// The share of blocks that take the small step, at each level.
    pub fn small_mode_shares(&self) -> [f64; LEVELS] {
        let blocks: f64 = self.blocks.iter().sum();
        self.small_blocks.map(|count| count / blocks)
    }

    /// Block variances in dB, rising, each with the share of blocks at or below it.
    pub fn block_variances(&self) -> impl Iterator<Item = (f64, f64)> {
        let blocks: f64 = self.blocks.iter().sum();
        let bins = (0..).zip(&self.blocks).filter(|(_, count)| **count > 0.0);
        bins.scan(0.0, move |below, (bin, count)| {
            *below += count / blocks;
            Some((LOWEST_BLOCK + f64::from(bin) * BLOCK_STEP, *below))
        })
    }
}
