//! The step that gives a tensor a least SQNR. It is checked by decoding, as a floor is a promise.

use super::request::Coding;
use super::trial::Trial;
use crate::codec::uniform::Settings;
use crate::codec::{Method, Output, fitting};
use crate::common::scratch::Scratch;
use crate::delta::Form;
use crate::tensor::convert::floats;
use crate::tensor::statistics::energy;
use crate::{Codec, Result};

/// A result this many decibels above the floor, which cost a twentieth of a bit, is close enough.
const SLACK: f64 = 0.3;
const MOST_TRIALS: usize = 8;

/// `None` where exact storage is no larger, or is the only way to reach `floor`.
pub(super) fn settings(trial: &Trial<'_>, coding: Coding, floor: f64) -> Result<Option<Settings>> {
    let gain = |decibels: f64| libm::exp10(decibels / 20.0);
    let signal = trial.item.view(Codec::Uniform, false).input(trial.progress).energy()?;
    let step_over_error = if coding.trellis { 2.0 } else { 12_f64.sqrt() };
    let aim = floor + SLACK / 2.0;
    let mut step = step_over_error * (signal / trial.item.layout.len as f64).sqrt() / gain(aim);

    let mut best = None;
    for _ in 0..MOST_TRIALS {
        let settings = coding.with_step(step);
        if !step.is_normal() {
            break;
        }
        let Some(noise) = noise(trial, &settings)? else { break };
        let sqnr = 10.0 * libm::log10(signal / noise);
        if sqnr >= floor {
            best = Some(settings);
            if sqnr <= floor + SLACK {
                break;
            }
        }
        step *= gain((sqnr - aim).min(20.0));
    }
    let Some(best) = best else { return Ok(None) };
    Ok((!trial.lossless_is_smaller(&best, floor / 6.0)?).then_some(best))
}

/// The squared error of the item as a user gets it back, or `None` if the values are unfit.
fn noise(trial: &Trial<'_>, settings: &Settings) -> Result<Option<f64>> {
    let Trial { item, delta, progress, .. } = *trial;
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
        Ok(energy(&errors))
    };
    let mut chunks = Vec::new();
    input.scan(each, |noise| chunks.push(noise))?;
    fitting(chunks.into_iter().sum())
}
