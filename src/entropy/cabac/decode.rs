//! Decisions to values.

use std::hint::select_unpredictable;

use super::arithmetic::Reader;
use super::model::{Banks, PREFIX, Probability, RUN, Signs, Tracker};
use super::{Contexts, EXPONENTS, WINDOWS, mean_from};
use crate::common::error::require;
use crate::common::wire;
use crate::{Result, simd};

/// Decodes a whole chunk into `out`.
pub fn decode(chunk: &[u8], contexts: impl Contexts, out: &mut [i32]) -> Result<()> {
    let mut fields = wire::Reader(chunk);
    let [window, exponent] = fields.fixed()?;
    let known = WINDOWS.contains(&window) && EXPONENTS.contains(&exponent);
    require(known, "a CABAC stream has an invalid window or mean")?;
    let tracker = Tracker::new(mean_from(exponent), window);
    // It has no vectors, but gains from the scalar instructions that come with them.
    let sound = simd::vectorized(
        #[inline(always)]
        || values(fields.0, tracker, contexts, out),
    );
    require(sound, "a CABAC stream does not end where its values do")
}

/// Returns whether the stream ends where the values do.
#[inline(always)]
fn values(body: &[u8], mut tracker: Tracker, mut contexts: impl Contexts, out: &mut [i32]) -> bool {
    let (mut banks, mut reader, mut signs) = (Banks::new(), Reader::new(body), Signs::default());
    let mut scale = if out.is_empty() { 1.0 } else { contexts.scale(0) };
    let mut band = tracker.band(scale);
    for at in 0..out.len() {
        let bank = &mut banks.by_band[band][usize::from(contexts.quantizer(&out[..at]))];
        // Most values end in a mispredicted branch. Work begun before it survives it.
        let next_scale = contexts.scale((at + 1).min(out.len() - 1));
        band = tracker.next_band(next_scale);
        let (mut value, mut magnitude) = (0, 0);
        if reader.decision(&mut bank.nonzero[signs.last_was_nonzero()]) {
            let negative = reader.toss_up(&mut banks.negative[signs.last_three()]);
            let low = if bank.shift == 0 { 0 } else { reader.bits(bank.shift) };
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
        tracker.observe(magnitude, scale);
        scale = next_scale;
    }
    reader.is_exhausted()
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
