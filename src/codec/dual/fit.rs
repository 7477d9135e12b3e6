//! Fitting the steps, the threshold and the choice of rotation to a fixed sample of a tensor.

use bytemuck::cast_slice;

use super::Settings;
use super::encode::DualEncoder;
use super::group::{ByMode, GROUP, Vectors};
use super::head::Head;
use super::stage::{Stager, Strip};
use crate::Result;
use crate::codec::{Distortion, EncodeError, Input};
use crate::simd::{self, F32, Kernel, Simd};
use crate::tensor::convert::{floats, normaliser};
use crate::theory::DualMode;

/// The sample is this many times the root of the tensor's length, within the bounds below.
const SAMPLED: u64 = 32;
const SAMPLE_LEN: (u64, u64) = (1 << 12, 1 << 16);
/// Large blocks need a longer sample to show the spread of their variances.
const FEWEST_BLOCKS: usize = 16;
/// Rounds of Lloyd's iteration. Few will do, since the start is within 15% for usual sources.
const ROUNDS: usize = 2;

pub(crate) fn fit(input: &Input<'_>, settings: &Settings) -> Result<DualEncoder, EncodeError> {
    let sample = sample(input, settings.block.max(GROUP))?;
    let fitted = simd::run(Fit { sample: &sample, settings }).ok_or(EncodeError::Unfit)?;
    let DualMode { small_step, large_step, threshold, .. } =
        settings.given.unwrap_or(fitted.quantizer);
    let steps =
        [large_step, small_step].map(|step| (step as f32).clamp(f32::from_bits(1), f32::MAX));
    Ok(DualEncoder {
        dtype: input.layout.dtype,
        head: Head { block: settings.block, rotated: fitted.rotated, steps },
        threshold: threshold as f32,
        fitted: settings.given.is_none(),
        gain: if settings.given.is_some() { 1.0 } else { settings.gain },
        estimate: fitted.distortion,
    })
}

/// Runs of `span` samples that are not all zeros, since zeros take no step.
fn sample(input: &Input<'_>, span: usize) -> Result<Vec<f32>> {
    let len = (SAMPLED * input.layout.len.isqrt()).clamp(SAMPLE_LEN.0, SAMPLE_LEN.1) as usize;
    let runs = (len / span).max(FEWEST_BLOCKS);
    let mut sample = input.sample(span, runs)?;
    let whole = sample.len() as u64 == input.layout.len;
    let is_live = |run: &&[f32]| run.iter().any(|&value| value != 0.0);
    if !sample.chunks(span).all(|run| is_live(&run)) {
        sample = sample.chunks(span).filter(is_live).flatten().copied().collect();
    }
    if whole || sample.len() >= runs / 4 * span {
        return Ok(sample);
    }
    // The tensor is mostly zeros, as a delta of an embedding is. Keep every `stride`th live run,
    // doubling the stride whenever there are too many.
    let (dtype, mut kept, mut seen, mut stride) = (input.layout.dtype, Vec::new(), 0, 1);
    let live_runs = |_, bytes: &[u8]| {
        floats(dtype, bytes).chunks(span).filter(is_live).map(<[f32]>::to_vec).collect::<Vec<_>>()
    };
    input.scan(live_runs, |found| {
        for run in found {
            if seen % stride == 0 {
                kept.push(run);
            }
            seen += 1;
            if kept.len() == 2 * runs {
                kept = kept.drain(..).step_by(2).collect();
                stride *= 2;
            }
        }
    })?;
    Ok(kept.concat())
}

struct Fit<'a> {
    sample: &'a [f32],
    settings: &'a Settings,
}

struct Fitted {
    rotated: bool,
    quantizer: DualMode,
    /// Of one sample that is not in a run of zeros.
    distortion: Distortion,
}

impl Kernel for Fit<'_> {
    type Output = Option<Fitted>;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Option<Fitted> {
        let largest =
            self.sample.iter().fold(0, |largest, value| value.abs().to_bits().max(largest));
        let largest = f32::from_bits(largest);
        if !largest.is_finite() {
            return None;
        }
        let mut best: Option<Fitted> = None;
        let may_rotate = self.settings.given.is_none() && self.sample.len() >= GROUP;
        for rotated in [false, true].into_iter().take(1 + usize::from(may_rotate)) {
            let fitted =
                Staged::new(s, self.sample, self.settings.block, rotated, normaliser(largest))
                    .fit(s, self.settings.given);
            if best.as_ref().is_none_or(|best| fitted.distortion.noise < best.distortion.noise) {
                best = Some(fitted);
            }
        }
        best
    }
}

/// The sample as the encoder would see it.
struct Staged<S: Simd> {
    groups: Vec<Vectors<S>>,
    /// The deviation of each block.
    deviations: Vec<f32>,
    len: usize,
    block: usize,
    rotated: bool,
    scale: f64,
}

impl<S: Simd> Staged<S> {
    #[inline(always)]
    fn new(s: S, sample: &[f32], block: usize, rotated: bool, scale: f32) -> Self {
        let stager = Stager::new(s, scale);
        let mut groups = Vec::with_capacity(sample.len().div_ceil(GROUP));
        let (mut strip, mut deviations) =
            (Strip::new(block), Vec::with_capacity(sample.len().div_ceil(block)));
        for values in sample.chunks(strip.capacity() * GROUP) {
            deviations.extend_from_slice(if block < GROUP {
                strip.stage::<F32, true>(s, &stager, cast_slice(values), rotated)
            } else {
                strip.stage::<F32, false>(s, &stager, cast_slice(values), rotated)
            });
            groups.extend_from_slice(&strip.groups()[..values.len().div_ceil(GROUP)]);
        }
        for (index, energy) in deviations.iter_mut().enumerate() {
            let samples = block.min(sample.len() - index * block);
            *energy = (*energy / samples as f32).sqrt();
        }
        Self { groups, deviations, len: sample.len(), block, rotated, scale: scale.into() }
    }

    #[inline(always)]
    fn fit(&self, s: S, given: Option<DualMode>) -> Fitted {
        let scale = self.scale;
        let (mut steps, threshold) = match given {
            Some(given) => {
                ([given.large_step * scale, given.small_step * scale], given.threshold * scale)
            }
            None => two_means(&self.deviations),
        };
        let mut modes = vec![0; self.groups.len()];
        for (index, modes) in modes.iter_mut().enumerate() {
            let blocks = self.deviations[index * GROUP / self.block..]
                .iter()
                .take(GROUP.div_ceil(self.block));
            *modes = blocks.rev().fold(0, |modes, &deviation| {
                modes << 1 | u8::from(f64::from(deviation) <= threshold)
            });
        }
        let sizes =
            (0..self.len).step_by(self.block).map(|start| self.block.min(self.len - start) as f64);
        let signal: f64 = sizes
            .zip(&self.deviations)
            .map(|(size, &deviation)| size * f64::from(deviation * deviation))
            .sum();

        let mut noise = signal;
        for _ in 0..if given.is_some() { 1 } else { ROUNDS } {
            let moments = if self.block < GROUP {
                self.moments::<true>(s, &modes, steps)
            } else {
                self.moments::<false>(s, &modes, steps)
            };
            noise = signal;
            for (step, (product, square)) in steps.iter_mut().zip(moments) {
                if given.is_none() && square > 0.0 {
                    *step = product / square;
                }
                noise += *step * (*step * square - 2.0 * product);
            }
        }
        let each = 1.0 / (self.len.max(1) as f64 * scale * scale);
        Fitted {
            rotated: self.rotated,
            quantizer: DualMode {
                block: self.block,
                large_step: steps[0] / scale,
                small_step: steps[1] / scale,
                threshold: threshold / scale,
            },
            distortion: Distortion { signal: signal * each, noise: noise.max(0.0) * each },
        }
    }

    /// For each mode, Σ|x|·level and Σlevel², with levels of ½ and 1½: the terms of least squares.
    #[inline(always)]
    fn moments<const SPLIT: bool>(&self, s: S, modes: &[u8], steps: [f64; 2]) -> [(f64, f64); 2] {
        let zero = s.splat(0.0);
        let step = ByMode::new(s, steps.map(|step| step as f32), self.block, self.rotated);
        let is_small = ByMode::new(s, [0.0, 1.0], self.block, self.rotated);
        let mut sums = [[zero; 2]; 2];
        let mut remaining =
            s.load_i(&std::array::from_fn(|lane| (self.len - lane.min(self.len)) as i32));
        for (group, &modes) in self.groups.iter().zip(modes) {
            let (steps, is_small) = (step.get::<SPLIT>(s, modes), is_small.get::<SPLIT>(s, modes));
            let mut terms = [zero; 2];
            for k in 0..group.len() {
                let magnitude = s.abs(group[k]);
                let level = s.select(
                    s.gt_i(s.bits(steps[k]), s.bits(magnitude)),
                    s.splat(0.5),
                    s.splat(1.5),
                );
                // A partial group's padding has no error.
                let level = s.select(s.gt_i(remaining, s.splat_i(0)), level, zero);
                remaining = s.sub_i(remaining, s.splat_i(simd::LANES as i32));
                terms = [
                    s.add(terms[0], s.mul(magnitude, level)),
                    s.add(terms[1], s.mul(level, level)),
                ];
                // The mode differs between a group's vectors only if it has several blocks.
                if SPLIT || k == group.len() - 1 {
                    for (sum, term) in sums.iter_mut().zip(std::mem::replace(&mut terms, [zero; 2]))
                    {
                        let small = s.mul(term, is_small[k]);
                        *sum = [s.add(sum[0], s.sub(term, small)), s.add(sum[1], small)];
                    }
                }
            }
        }
        let mut moments = [(0.0, 0.0); 2];
        for (mode, moment) in moments.iter_mut().enumerate() {
            *moment = (s.sum(sums[0][mode]).into(), s.sum(sums[1][mode]).into());
        }
        moments
    }
}

/// The mean deviations of the large and the small blocks, and the threshold between them.
///
/// A block's excess error grows as the square of its deviation's distance from the one that its
/// step suits, so the best split is that of k-means. The best step is near the deviation itself.
fn two_means(deviations: &[f32]) -> ([f64; 2], f64) {
    let mut sorted: Vec<u32> = deviations.iter().map(|value| value.to_bits()).collect();
    sorted.sort_unstable();
    let value = |bits: &u32| f64::from(f32::from_bits(*bits));
    let (total, count) = (sorted.iter().map(value).sum::<f64>(), sorted.len() as f64);
    let mean = if sorted.is_empty() { 1.0 } else { total / count };
    let (mut means, mut best, mut below) = ([mean; 2], 0.0, 0.0);
    for (index, bits) in sorted.iter().enumerate().take(sorted.len().saturating_sub(1)) {
        below += value(bits);
        let small = index as f64 + 1.0;
        let split = [(total - below) / (count - small), below / small];
        let explained = split[0] * (total - below) + split[1] * below;
        if explained > best {
            (means, best) = (split, explained);
        }
    }
    (means, (means[0] + means[1]) / 2.0)
}
