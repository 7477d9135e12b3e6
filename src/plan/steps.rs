//! The step of each row and column of a tensor, from its place in the network and its values.
//!
//! Sensitivities are as in `network.rs`.

use std::sync::Arc;

use super::network::Place;
use super::norms::Norm;
use super::profile::{DEAD, Profile, relative};
use super::request::Coding;
use super::role::Role;
use crate::codec::uniform;
use crate::driver::Item;
use crate::{Codec, Progress, Result};

/// The log2 of the logits' variance that the sensitivity of a head's role stands for.
const USUAL_LOGITS: f64 = 4.0;

/// The step that rounds a Gaussian source to an entropy of zero bits, by the high-resolution
/// formula, over the source's mean magnitude: π√e.
const STEP_AT_NO_BITS: f64 = 5.18;
/// Indices of more bits than this do not fit the codec, and lossless storage is nearly as small.
const MOST_BITS: f64 = 21.0;

/// A tensor's steps at every level.
#[derive(Clone, Default)]
pub(super) struct Steps {
    /// The magnitude of the values to be coded.
    pub magnitude: f64,
    /// What the steps follow: the weights' magnitude, made smaller the more they matter.
    pub scale: f64,
    pub row_factors: Option<Arc<[f32]>>,
    pub column_factors: Option<Arc<[f32]>>,
}

impl Steps {
    /// One step throughout, which is best where nothing is known but the values.
    pub fn alone(item: &Item<'_>, progress: &Progress) -> Result<Self> {
        let scale = Profile::glance(&item.view(Codec::Uniform, false).input(progress))?.scale;
        Ok(Self { magnitude: scale, scale, ..Self::default() })
    }

    pub fn is_usable(&self) -> bool {
        self.scale.is_normal() && self.magnitude.is_normal()
    }

    /// The bits a weight of a dense Gaussian tensor at `level`, or `None` if they are too many.
    pub fn rough_bits(&self, level: f64) -> Option<f64> {
        Some(level + libm::log2(self.magnitude / self.scale)).filter(|&bits| bits <= MOST_BITS)
    }

    pub fn step(&self, coding: Coding, level: f64) -> f64 {
        // The trellis uses every other point of its grid at a time.
        STEP_AT_NO_BITS * self.scale * libm::exp2(-level - f64::from(u8::from(coding.trellis)))
    }

    /// The mean squared error at a level of several bits, with the trellis.
    pub fn noise(&self, level: f64) -> f64 {
        let power = |factors: &Option<Arc<[f32]>>| {
            let all = factors.as_deref().unwrap_or(&[1.0]);
            all.iter().map(|&factor| f64::from(factor * factor)).sum::<f64>() / all.len() as f64
        };
        let step = STEP_AT_NO_BITS * self.scale * libm::exp2(-level);
        step * step / 16.0 * power(&self.row_factors) * power(&self.column_factors)
    }

    pub fn settings(&self, coding: Coding, level: f64) -> uniform::Settings {
        uniform::Settings {
            row_factors: self.row_factors.clone(),
            column_factors: self.column_factors.clone(),
            ..coding.with_step(self.step(coding, level))
        }
    }

    pub fn in_network(
        items: &[Item<'_>],
        id: usize,
        place: Place,
        progress: &Progress,
    ) -> Result<Self> {
        let item = &items[id];
        let profile = Profile::measure(&item.view(Codec::Uniform, false).input(progress))?;
        let inputs = place.norm.map(|norm| input_sizes(items, norm, progress)).transpose()?;
        let inputs = inputs.filter(|sizes| sizes.iter().sum::<f64>().is_normal());
        let Profile { scale, ref rows, ref columns } = profile;

        // Training keeps the weights small where activations or gradients are large.
        let by_output = |sizes: &[f32]| slope(sizes, -1.0, 2.0);
        let by_input = |sizes: &[f32], steepness: f32| slope(sizes, -steepness, 1.0);
        // GPT-2 stores its matrices transposed, which shows in those that widen.
        let transposed =
            rows.len() < columns.len() && matches!(place.role, Role::Up | Role::Attention);
        let (outs, ins) = if transposed { (columns, rows) } else { (rows, columns) };
        let (extra, by_out, by_in) = match place.role {
            _ if rows.is_empty() => (0.0, Vec::new(), Vec::new()),
            Role::Query => (spread(outs), by_output(outs), by_input(ins, 1.25)),
            Role::Key | Role::Attention => (spread(outs), by_output(outs), Vec::new()),
            Role::Value => (0.0, Vec::new(), by_input(ins, 1.25)),
            Role::Up => (0.0, by_output(outs), by_input(ins, 2.0)),
            Role::AttentionOutput | Role::Gate | Role::Down => (0.0, by_output(outs), Vec::new()),
            Role::Inner => (0.0, slope(outs, -0.5, 1.0), by_input(ins, 0.5)),
            Role::Head => of_head(&profile, inputs.as_deref()),
            Role::Convolution => {
                let levels = inputs.map_or(Vec::new(), |sizes| relative(&sizes, DEAD).0);
                let kernel = ins.len() / levels.len().max(1);
                let by_tap =
                    levels.iter().flat_map(|level| std::iter::repeat_n(0.67 * level, kernel));
                (0.0, of_faint_rows(outs), by_tap.collect())
            }
            Role::Depthwise | Role::Other => (0.0, of_faint_rows(outs), Vec::new()),
            Role::Embedding => (0.0, Vec::new(), Vec::new()),
        };
        let (by_row, by_column) = if transposed { (by_in, by_out) } else { (by_out, by_in) };
        Ok(Self {
            magnitude: scale,
            scale: scale * libm::exp2(-0.5 * (place.sensitivity + extra)),
            row_factors: factors(by_row),
            column_factors: factors(by_column),
        })
    }
}

/// Sensitivities that follow the sizes of rows or columns, up to a size of `largest`.
fn slope(sizes: &[f32], slope: f32, largest: f32) -> Vec<f32> {
    sizes.iter().map(|size| slope * size.clamp(-4.0, largest)).collect()
}

/// A batch norm scales a faint row up to the size of the others, and its errors with it. So below
/// an eighth of the usual magnitude, a row's step shrinks as the row does.
fn of_faint_rows(sizes: &[f32]) -> Vec<f32> {
    let sensitivities: Vec<_> = sizes.iter().map(|size| (-6.0 - size).clamp(0.0, 20.0)).collect();
    if sensitivities.iter().any(|&sensitivity| sensitivity > 1.0) {
        sensitivities
    } else {
        Vec::new()
    }
}

/// The log2 of the mean power of rows over its geometric mean. A few very large rows of queries or
/// keys make attention sharp, and with it the effect of any error.
fn spread(sizes: &[f32]) -> f64 {
    let total = sizes.iter().map(|&size| f64::from(libm::exp2f(size))).sum::<f64>();
    libm::log2(total / sizes.len() as f64).max(0.0)
}

/// The sensitivity to add to a head's, and those of its rows and columns. An error in it goes
/// straight into a logit, times the last norm's gain, and counts as often as its token is likely.
fn of_head(profile: &Profile, gains: Option<&[f64]>) -> (f64, Vec<f32>, Vec<f32>) {
    let mut by_row = slope(&profile.rows, -1.0, 2.0);
    // Tokenizers number common tokens first, and add control tokens at either end.
    let tokens = by_row.len();
    for (token, sensitivity) in by_row.iter_mut().enumerate() {
        let rank = token.min(16 * (tokens - 1 - token)) + 512;
        *sensitivity -= 0.875 * libm::log2f(2.5 * rank as f32 / tokens as f32);
    }
    let mut by_column: Vec<_> = profile.columns.iter().map(|size| 0.5 * size).collect();
    let Some(gains) = gains else { return (0.0, by_row, by_column) };

    let ((levels, bulk), width) = (relative(gains, DEAD), gains.len() as f64);
    by_column.iter_mut().zip(levels).for_each(|(sum, level)| *sum = (*sum + level).max(-4.0));
    let typical = profile.scale * bulk * gains.iter().sum::<f64>() / width;
    let variance = std::f64::consts::FRAC_PI_2 * typical * typical;
    // No model works with such logits, so this one divides them by the root of its width.
    let variance = if variance > 4.0 { variance } else { variance * width };
    ((libm::log2(variance) - USUAL_LOGITS).clamp(-1.0, 6.0), by_row, by_column)
}

/// How large each channel is after a norm, and after the ReLU that follows a batch norm.
fn input_sizes(items: &[Item<'_>], norm: Norm, progress: &Progress) -> Result<Vec<f64>> {
    let read = |id: usize| -> Result<_> {
        let runs = (items[id].layout.len as usize).div_ceil(64).min(1024);
        let values = items[id].view(Codec::Uniform, false).input(progress).sample(64, runs)?;
        Ok(values.into_iter().map(f64::from))
    };
    let gains = read(norm.gain)?.map(f64::abs);
    let Some(bias) = norm.bias else { return Ok(gains.collect()) };
    let after_relu = |(gain, bias): (f64, f64)| libm::hypot((gain + bias).max(0.0), 0.25 * gain);
    Ok(gains.zip(read(bias)?).map(after_relu).collect())
}

fn factors(sensitivities: Vec<f32>) -> Option<Arc<[f32]>> {
    let factors = sensitivities.iter().map(|sensitivity| libm::exp2f(-0.5 * sensitivity));
    (!sensitivities.is_empty()).then(|| factors.collect())
}
