//! Values to decisions.

use super::arithmetic::Writer;
use super::model::{Banks, Probability, RUN, Signs, Tracker};
use super::{Contexts, EXPONENTS, WINDOWS, mean_from};

#[derive(Clone, Copy)]
struct Context {
    scale: f32,
    quantizer: bool,
}

/// Appends `values` to `out` as one chunk.
pub fn encode(values: &[i32], mut contexts: impl Contexts, out: &mut Vec<u8>) {
    let context =
        |at| Context { scale: contexts.scale(at), quantizer: contexts.quantizer(&values[..at]) };
    let contexts: Vec<Context> = (0..values.len()).map(context).collect();
    let (window, exponent) = best_tracker(values, &contexts);
    write(values, &contexts, window, exponent, out);
}

fn write(values: &[i32], contexts: &[Context], window: u8, exponent: u8, out: &mut Vec<u8>) {
    out.extend([window, exponent]);
    let mut tracker = Tracker::new(mean_from(exponent), window);
    let mut banks = Banks::new();
    let (mut words, mut plain) = (Vec::with_capacity(values.len() / 4), Vec::new());
    let mut writer = Writer::new(&mut words, &mut plain);
    let mut signs = Signs::default();
    for (&value, &context) in values.iter().zip(contexts) {
        let bank = &mut banks.by_band[tracker.band(context.scale)][usize::from(context.quantizer)];
        let magnitude = value.unsigned_abs();
        tracker.observe(magnitude, context.scale);
        let nonzero = &mut bank.nonzero[signs.last_was_nonzero()];
        if value == 0 {
            writer.decision(nonzero, false);
        } else {
            writer.decision(nonzero, true);
            writer.decision(&mut banks.negative[signs.last_three()], value < 0);
            let strides = (magnitude - 1) >> bank.shift;
            writer.bits(magnitude - 1 - (strides << bank.shift), bank.shift);
            run(&mut writer, &mut bank.greater[usize::from(value < 0)], strides);
            if let Some(remainder) = strides.checked_sub(RUN as u32) {
                let width = (remainder + 1).ilog2();
                run(&mut writer, &mut banks.prefix, width);
                writer.bits(remainder + 1 - (1 << width), width);
            }
        }
        signs.push(value != 0, value < 0);
    }
    writer.finish(out);
}

/// Writes `count` yeses and a no, as far as there are flags.
#[inline(always)]
fn run(writer: &mut Writer, flags: &mut [Probability], count: u32) {
    for (at, flag) in flags.iter_mut().enumerate() {
        if at == count as usize {
            return writer.decision(flag, false);
        }
        writer.decision(flag, true);
    }
}

/// The exponent of a typical magnitude over scale.
fn first_exponent(values: &[i32], contexts: &[Context]) -> u8 {
    let sample = values.iter().zip(contexts).step_by((values.len() / 512) | 1);
    let mut seen: Vec<f32> = sample
        .map(|(value, &context)| Tracker::seen(value.unsigned_abs(), context.scale))
        .collect();
    seen.sort_unstable_by(f32::total_cmp);
    // Leave the largest out, or one outlier would set the mean.
    seen.truncate(seen.len() - seen.len() / 64);
    let mean = seen.iter().sum::<f32>() / seen.len().max(1) as f32;
    (((mean * 1.5).to_bits() >> 23) as u8).clamp(*EXPONENTS.start(), *EXPONENTS.end())
}

/// The tracker's window and first exponent that code a few stretches of the chunk best. A
/// convolution's kernels want a short memory, a transformer's rows a longer one, and sparse values
/// no tracking at all, in the bank that suits those that are not zero.
fn best_tracker(values: &[i32], contexts: &[Context]) -> (u8, u8) {
    let exponent = first_exponent(values, contexts);
    let mut choices = vec![(5, exponent), (2, exponent), (*WINDOWS.end(), exponent)];
    let (values, contexts) = (stretches(values), stretches(contexts));
    let (nonzero, theirs): (Vec<i32>, Vec<Context>) =
        values.iter().zip(&contexts).filter(|(value, _)| **value != 0).unzip();
    if nonzero.len() < values.len() / 8 {
        choices.push((
            *WINDOWS.end(),
            first_exponent(&nonzero, &theirs).saturating_sub(1).max(exponent),
        ));
    }
    let mut trial = Vec::new();
    let size = |&(window, exponent): &(u8, u8)| {
        trial.clear();
        write(&values, &contexts, window, exponent, &mut trial);
        trial.len()
    };
    choices.into_iter().min_by_key(size).expect("the list is not empty")
}

fn stretches<T: Copy>(all: &[T]) -> Vec<T> {
    let parts = all.chunks(all.len().div_ceil(8).max(1));
    parts.flat_map(|part| part.iter().take(1024)).copied().collect()
}
