//! Short chunks, such as biases and norms: a Rice code of each word's distance from a typical one.
//!
//! A float's bit pattern grows with the logarithm of its magnitude, so one code with no table
//! profits from a narrow range of exponents, from gains close to 1, from a sign that never changes
//! and from low bits that are always zero.

use super::by_size;
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Put, Reader, little_endian};
use crate::entropy::bits::{BitReader, BitWriter};
use crate::simd;
use crate::tensor::statistics::median;
use crate::{Dtype, Result};

/// A quotient this large is not written in unary: the whole distance follows instead.
const ESCAPE: u32 = 12;
/// In the byte that counts the dropped bits: each word's top bit is written as it is.
const SIGNED: u8 = 0x80;

pub(super) fn encode(word: Dtype, values: &[u8], out: &mut Vec<u8>) -> Option<()> {
    by_size!(word, write(word.is_float(), values, out));
    Some(())
}

pub(super) fn decode(word: Dtype, reader: Reader<'_>, out: &mut [u8]) -> Result<()> {
    by_size!(word, read(reader, out))
}

/// The low `width` bits, from 0 to 64.
#[inline(always)]
fn low(value: u64, width: u32) -> u64 {
    value & !u64::MAX.unbounded_shl(width)
}

fn write<const SIZE: usize>(is_float: bool, values: &[u8], out: &mut Vec<u8>) {
    let words = values.as_chunks::<SIZE>().0.iter().map(|word| little_endian(word));
    let top = 8 * SIZE as u32 - 1;
    let (any, all) = words.clone().fold((0, u64::MAX), |(any, all), word| (any | word, all & word));
    let signed = is_float && (any ^ all) >> top == 1;
    let dropped = any.trailing_zeros().min(top - 1);
    let width = top + 1 - u32::from(signed) - dropped;

    let mut sample: Vec<u64> =
        spread(words.clone()).map(|word| low(word >> dropped, width)).collect();
    // The centre's low bits say nothing, so only its top 16 are kept.
    let coarse = width.saturating_sub(16);
    let centre = median(&mut sample, u64::cmp).unwrap_or_default() >> coarse;
    let distance = move |word: u64| {
        let difference =
            (word.wrapping_sub(centre << coarse) << (64 - width)) as i64 >> (64 - width);
        (difference << 1 ^ difference >> 63) as u64
    };
    sample.iter_mut().for_each(|word| *word = distance(*word));
    let shift = best_shift(&mut sample, width);

    out.extend([dropped as u8 | if signed { SIGNED } else { 0 }, shift as u8]);
    out.put_fixed(centre as u16);
    // Each word's code and its length, in two fields if it can be too long for one.
    let mut fields = Scratch::<u64>::new(words.len() * SIZE.div_ceil(4));
    let field = |code: u64, len: u32| code << 8 | u64::from(len);
    simd::vectorized(
        #[inline(always)]
        move || {
            for (word, fields) in words.zip(fields.chunks_exact_mut(SIZE.div_ceil(4))) {
                let distance = distance(word >> dropped);
                let quotient = (distance >> shift).min(ESCAPE.into()) as u32;
                let sign = word >> top & u64::from(signed);
                let (before, stop) = (u32::from(signed) + quotient, u32::from(quotient < ESCAPE));
                let (prefix, used) = (sign | u64::from(stop) << before, before + stop);
                let kept = if quotient == ESCAPE { width } else { shift };
                fields[0] = field(prefix | distance << used, used + kept.min(32));
                if SIZE > 4 {
                    fields[1] = field(distance >> 32, kept.saturating_sub(32));
                }
            }
            let mut bits = BitWriter::new(out);
            for field in fields.iter() {
                bits.bits(field >> 8, *field as u8 as u32);
            }
        },
    );
}

/// Up to about a hundred of `words`, from all along them.
fn spread(words: impl ExactSizeIterator<Item = u64>) -> impl Iterator<Item = u64> {
    let stride = (words.len() / 64) | 1;
    words.step_by(stride)
}

/// The cheapest number of plain low bits, which is close to the logarithm of a usual distance.
fn best_shift(distances: &mut [u64], width: u32) -> u32 {
    let usual = *distances.select_nth_unstable(distances.len() * 3 / 4).1;
    let guess = usual.checked_ilog2().unwrap_or(0);
    let cost = |&shift: &u32| -> u32 {
        let bits = |distance: &u64| match distance >> shift {
            quotient if quotient < ESCAPE.into() => quotient as u32 + shift,
            _ => ESCAPE + width,
        };
        distances.iter().map(bits).sum()
    };
    (guess.saturating_sub(2)..=(guess + 1).min(width - 1)).min_by_key(cost).unwrap_or(0)
}

fn read<const SIZE: usize>(mut reader: Reader<'_>, out: &mut [u8]) -> Result<()> {
    let [flags, shift] = reader.fixed::<[u8; 2]>()?;
    let (signed, dropped) = (u32::from(flags & SIGNED != 0), u32::from(flags & !SIGNED));
    let (top, shift) = (8 * SIZE as u32 - 1, u32::from(shift));
    require(signed + dropped + shift <= top, "a Rice code is wider than its words")?;
    let width = top + 1 - signed - dropped;
    let centre = u64::from(reader.fixed::<u16>()?) << width.saturating_sub(16);

    let mut bits = BitReader::new(reader.0);
    for out in out.as_chunks_mut::<SIZE>().0 {
        let start = bits.peek();
        let quotient = (start >> signed | 1 << ESCAPE).trailing_zeros();
        let (used, high, kept) = match quotient {
            ESCAPE => escaped(signed, width),
            _ => (signed + quotient + 1, u64::from(quotient) << shift, shift),
        };
        let mut rest = start >> used;
        bits.skip(used + if SIZE > 4 { kept.min(32) } else { kept })?;
        if SIZE > 4 {
            rest = low(rest, 32) | u64::from(bits.bits(kept.saturating_sub(32))?) << 32;
        }
        let distance = high | low(rest, kept);
        let difference = distance >> 1 ^ (distance & 1).wrapping_neg();
        let word = (start & u64::from(signed)) << top
            | low(centre.wrapping_add(difference), width) << dropped;
        out.copy_from_slice(&word.to_le_bytes()[..SIZE]);
    }
    bits.rest().finish()
}

/// As a branch, it keeps the choice off the path from one word's position to the next.
#[cold]
#[inline(never)]
fn escaped(signed: u32, width: u32) -> (u32, u64, u32) {
    (signed + ESCAPE, 0, width)
}
