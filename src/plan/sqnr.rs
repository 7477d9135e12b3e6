//! The step that gives a tensor a least SQNR. It is checked by decoding, as a floor is a promise.

use super::request::Coding;
use super::trial;
use crate::codec::uniform::Settings;
use crate::codec::{Method, Output, fitting};
use crate::convert::to_f32;
use crate::delta::Form;
use crate::driver::Item;
use crate::scratch::Scratch;
use crate::{Codec, Progress, Result};

/// A result this many decibels above the floor, which cost a twentieth of a bit, is close enough.
const SLACK: f64 = 0.3;
const MOST_TRIALS: usize = 8;

/// `None` where exact storage is no larger, or is the only way to reach `floor`.
pub(super) fn settings(
    item: &Item<'_>,
    delta: bool,
    coding: Coding,
    floor: f64,
    progress: &Progress,
) -> Result<Option<Settings>> {
    let gain = |decibels: f64| libm::exp10(decibels / 20.0);
    let mut energy = 0.0;
    let view = item.view(Codec::Uniform, false);
    let input = view.input(progress);
    input.scan(|_, values| squares(&floats(input.layout.dtype, values)), |sum| energy += sum)?;
    let step_over_error = if coding.trellis { 2.0 } else { 12_f64.sqrt() };
    let aim = floor + SLACK / 2.0;
    let mut step = step_over_error * (energy / item.layout.len as f64).sqrt() / gain(aim);

    let mut best = None;
    for _ in 0..MOST_TRIALS {
        let settings = coding.with_step(step);
        if !step.is_normal() {
            break;
        }
        let Some(noise) = noise(item, delta, &settings, progress)? else { break };
        let sqnr = 10.0 * libm::log10(energy / noise);
        if sqnr >= floor {
            best = Some(settings);
            if sqnr <= floor + SLACK {
                break;
            }
        }
        step *= gain((sqnr - aim).min(20.0));
    }
    let Some(best) = best else { return Ok(None) };
    let exact = trial::lossless_is_smaller(item, delta, &best, floor / 6.0, progress)?;
    Ok((!exact).then_some(best))
}

/// The squared error of the item as a user gets it back, or `None` if the values are unfit.
fn noise(
    item: &Item<'_>,
    delta: bool,
    settings: &Settings,
    progress: &Progress,
) -> Result<Option<f64>> {
    let (view, plain) = (item.view(Codec::Uniform, delta), item.view(Codec::Lossless, false));
    let (input, dtype) = (view.input(progress), item.layout.dtype);
    let form = Form::new(dtype, Codec::Uniform, delta);
    let Some(encoder) = fitting(Method::Uniform(settings.clone()).fit(&input))? else {
        return Ok(None);
    };
    let decoder = Codec::Uniform.decoder(&encoder.head(), input.layout)?;
    let each = |start: u64, values: &[u8]| {
        let range = start..start + (values.len() / input.layout.dtype.size()) as u64;
        let (mut bytes, mut decoded) = (Vec::new(), Scratch::new(values.len()));
        encoder.encode(start, values, &mut bytes)?;
        decoder.decode(start, &bytes, Output::cached(&mut decoded))?;
        let original = plain.input(progress).read(range.clone())?;
        if !form.is_identity() {
            let base =
                item.base.filter(|_| delta).map(|base| base.read(range, dtype)).transpose()?;
            let mut restored = Scratch::new(original.len());
            form.restore(&decoded, base.as_deref().unwrap_or_default(), &mut restored);
            decoded = restored;
        }
        let mut errors = floats(dtype, &decoded);
        errors
            .iter_mut()
            .zip(&*floats(dtype, &original))
            .for_each(|(error, value)| *error -= value);
        Ok(squares(&errors))
    };
    let mut chunks = Vec::new();
    input.scan(each, |noise| chunks.push(noise))?;
    fitting(chunks.into_iter().sum())
}

fn floats(dtype: crate::Dtype, values: &[u8]) -> Scratch<f32> {
    let mut floats = Scratch::new(values.len() / dtype.size());
    to_f32(dtype, values, &mut floats);
    floats
}

fn squares(values: &[f32]) -> f64 {
    // Separate sums, so that the additions need not wait for each other.
    let mut sums = [0.0; 8];
    for group in values.chunks(8) {
        sums.iter_mut()
            .zip(group)
            .for_each(|(sum, &value)| *sum += f64::from(value) * f64::from(value));
    }
    sums.iter().sum()
}
