//! Decisions to values.

use std::hint::select_unpredictable;

use super::arithmetic::Reader;
use super::model::{Banks, PREFIX, Probability, RUN, Signs, Tracker};
use super::{Context, EXPONENTS, WINDOWS, mean_from};
use crate::error::require;
use crate::{Result, wire};

/// Decodes a whole chunk into `out`. `context` is called once a value, in order, with the values
/// before it.
pub fn decode(
    chunk: &[u8],
    mut context: impl FnMut(&[i32]) -> Context,
    out: &mut [i32],
) -> Result<()> {
    let mut fields = wire::Reader(chunk);
    let [window, exponent] = fields.fixed()?;
    let known = WINDOWS.contains(&window) && EXPONENTS.contains(&exponent);
    require(known, "a CABAC stream has an invalid window or mean")?;
    let mut tracker = Tracker::new(mean_from(exponent), window);
    let mut banks = Banks::new();
    let mut reader = Reader::new(fields.0);
    let mut signs = Signs::default();
    for at in 0..out.len() {
        let context = context(&out[..at]);
        let bank = &mut banks.by_level[tracker.level(context)][usize::from(context.quantizer)];
        let (mut value, mut magnitude) = (0, 0);
        if reader.decision(&mut bank.nonzero[signs.last_was_nonzero()]) {
            let negative = reader.toss_up(&mut banks.negative[signs.last_three()]);
            let low = reader.bits(bank.shift);
            let mut strides = run(&mut reader, &mut bank.greater[usize::from(negative)]);
            if strides == RUN as u32 {
                strides = strides.wrapping_add(remainder(&mut reader, &mut banks.prefix));
            }
            magnitude = (strides << bank.shift | low).wrapping_add(1);
            value = select_unpredictable(negative, magnitude.wrapping_neg(), magnitude) as i32;
            signs.push(true, negative);
        } else {
            signs.push(false, false);
        }
        out[at] = value;
        tracker.observe(magnitude, context);
    }
    require(reader.is_exhausted(), "a CABAC stream does not end where its values do")
}

/// Counts yeses up to the first no, or to the end of the flags.
#[inline(always)]
fn run(reader: &mut Reader, flags: &mut [Probability]) -> u32 {
    let mut count = 0;
    for flag in flags {
        if !reader.decision(flag) {
            break;
        }
        count += 1;
    }
    count
}

#[inline(always)]
fn remainder(reader: &mut Reader, prefix: &mut [Probability; PREFIX]) -> u32 {
    let width = run(reader, prefix);
    (((1_u64 << width) - 1) as u32).wrapping_add(reader.bits(width))
}
