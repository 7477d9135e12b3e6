//! The step that gives a tensor a least SQNR. It is checked by decoding, as a floor is a promise.

use crate::Result;
use crate::codec::{Method, Output, Stepping, fitting};
use crate::common::scratch::Scratch;
use crate::delta::Form;
use crate::options::Coding;
use crate::plan::size::Trial;
use crate::tensor::convert::floats;
use crate::tensor::statistics::energy;

/// A result this many decibels above the floor, which cost a twentieth of a bit, is close enough.
const SLACK: f64 = 0.3;
const MOST_TRIALS: usize = 8;
/// In decibels. A trial that happens to be exact has an infinite SQNR.
const LARGEST_CORRECTION: f64 = 20.0;
const DECIBELS_PER_BIT: f64 = 6.0;

/// `None` where exact storage is no larger, or is the only way to reach `floor`.
pub(in crate::plan) fn stepping(
    trial: &Trial<'_>,
    coding: Coding,
    floor: f64,
) -> Result<Option<Stepping>> {
    let gain = |decibels: f64| libm::exp10(decibels / 20.0);
    let signal = trial.item.floats(false).input(trial.progress).energy()?;
    let step_over_error = coding.error_per_step().recip();
    let aim = floor + SLACK / 2.0;
    let mut step = step_over_error * (signal / trial.item.layout.len as f64).sqrt() / gain(aim);

    let mut best = None;
    for _ in 0..MOST_TRIALS {
        let stepping = coding.with_step(step);
        if !step.is_normal() {
            break;
        }
        let Some(noise) = noise(trial, &stepping)? else { break };
        let sqnr = 10.0 * libm::log10(signal / noise);
        if sqnr >= floor {
            best = Some(stepping);
            if sqnr <= floor + SLACK {
                break;
            }
        }
        step *= gain((sqnr - aim).min(LARGEST_CORRECTION));
    }
    let Some(best) = best else { return Ok(None) };
    Ok((!trial.exact_is_smaller(&best, floor / DECIBELS_PER_BIT)?).then_some(best))
}

/// The squared error of the item as a user gets it back, or `None` if the values are unfit.
fn noise(trial: &Trial<'_>, stepping: &Stepping) -> Result<Option<f64>> {
    let Trial { item, delta, progress, .. } = *trial;
    let (view, plain) = (item.floats(delta), item.bits(false));
    let (input, dtype) = (view.input(progress), item.layout.dtype);
    let form = Form::new(dtype, crate::Codec::STEPPED, delta);
    let method = Method::from(stepping.clone());
    let Some(encoder) = fitting(method.fit(&input))? else {
        return Ok(None);
    };
    let decoder = method.codec().decoder(&encoder.head(), input.layout)?;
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
            form.restore(&decoded, &original, base.as_deref().unwrap_or_default(), &mut restored);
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
