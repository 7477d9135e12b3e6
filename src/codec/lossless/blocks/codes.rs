//! The blocks' codes, as a plane with a byte for each.

use half::f16;

use super::Type;
use crate::Result;
use crate::codec::lossless::plane;
use crate::common::scratch::Scratch;
use crate::common::wire::Reader;

/// The codes of Q8_0, and those that share a scale in Q4_K and Q5_K.
const GROUP: usize = 32;
/// Where Q8_0's start.
const PEAKED_OFFSET: usize = 2;

pub(super) enum Codes {
    /// They are among the fields.
    None,
    /// Each code's bits lie in these places, its lowest first.
    Packed(&'static [Bits]),
    /// Likewise, but a group's zero lies anywhere in the codes' range. Where that is in the upper
    /// half, the codes are turned round, so that all groups lean the same way.
    Mirrored(&'static [Bits]),
    /// Signed bytes, of which one in each block is ±127. That one is set apart.
    Peaked,
}

/// Some bits of each of a block's codes.
pub(super) struct Bits {
    offset: usize,
    /// The block's codes.
    count: usize,
    /// The largest code, if these are its highest bits.
    largest: u8,
    unpack: fn(&[u8], usize, &[u8], &mut [u8]),
    pack: fn(&mut [u8], usize, &[u8], &[u8]),
}

/// `BITS` bits of each code, from bit `SHIFT` up, in `LEN` bytes from `offset`. The lowest bits of
/// `WIDTH` bytes belong to so many codes, their next bits to the codes that follow, and so on.
pub(super) const fn bits<
    const BITS: usize,
    const WIDTH: usize,
    const LEN: usize,
    const SHIFT: u8,
>(
    offset: usize,
) -> Bits {
    Bits {
        offset,
        count: LEN * 8 / BITS,
        largest: (1 << (SHIFT + BITS as u8)) - 1,
        unpack: unpack::<BITS, WIDTH, LEN, SHIFT>,
        pack: pack::<BITS, WIDTH, LEN, SHIFT>,
    }
}

pub(super) fn write(kind: &Type, blocks: &[u8], out: &mut Vec<u8>) {
    match kind.codes {
        Codes::None => {}
        Codes::Packed(places) | Codes::Mirrored(places) => {
            let turns = turns(kind, blocks);
            let mut codes = Scratch::<u8>::new(turns.len() * places[0].count);
            for bits in places {
                (bits.unpack)(&blocks[bits.offset..], kind.size, &turns, &mut codes);
            }
            plane::write(&codes, out);
        }
        Codes::Peaked => write_peaked(blocks, out),
    }
}

/// The blocks' scales and fields are in place already.
pub(super) fn read(kind: &Type, reader: &mut Reader<'_>, blocks: &mut [u8]) -> Result<()> {
    match kind.codes {
        Codes::None => Ok(()),
        Codes::Packed(places) | Codes::Mirrored(places) => {
            let turns = turns(kind, blocks);
            let mut room = Scratch::<u8>::new(turns.len() * places[0].count);
            let codes = plane::read(reader, &mut room, &[])?;
            for bits in places {
                (bits.pack)(&mut blocks[bits.offset..], kind.size, &turns, codes);
            }
            Ok(())
        }
        Codes::Peaked => read_peaked(reader, blocks),
    }
}

/// `blocks` starts at the first one's bits.
fn unpack<const BITS: usize, const WIDTH: usize, const LEN: usize, const SHIFT: u8>(
    blocks: &[u8],
    size: usize,
    turns: &[u8],
    codes: &mut [u8],
) {
    let codes = codes.chunks_exact_mut(LEN * 8 / BITS);
    for ((block, codes), &turns) in blocks.chunks(size).zip(codes).zip(turns) {
        let packed = block[..LEN].as_chunks::<WIDTH>().0;
        for (run, codes) in codes.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
            let (bytes, from) = (packed[run * BITS / 8], run * BITS % 8);
            let flip = flip::<WIDTH>(turns, run);
            for (code, byte) in codes.iter_mut().zip(bytes) {
                let lower = if SHIFT == 0 { 0 } else { *code };
                *code = lower | ((byte ^ flip) >> from & ((1 << BITS) - 1)) << SHIFT;
            }
        }
    }
}

fn pack<const BITS: usize, const WIDTH: usize, const LEN: usize, const SHIFT: u8>(
    blocks: &mut [u8],
    size: usize,
    turns: &[u8],
    codes: &[u8],
) {
    let codes = codes.chunks_exact(LEN * 8 / BITS);
    for ((block, codes), &turns) in blocks.chunks_mut(size).zip(codes).zip(turns) {
        let runs = codes.as_chunks::<WIDTH>().0;
        for (at, packed) in block[..LEN].as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
            let mut bytes = [0; WIDTH];
            for to in (0..8).step_by(BITS) {
                let run = (8 * at + to) / BITS;
                let flip = flip::<WIDTH>(turns, run);
                for (byte, code) in bytes.iter_mut().zip(runs[run]) {
                    *byte |= ((code ^ flip) >> SHIFT & ((1 << BITS) - 1)) << to;
                }
            }
            *packed = bytes;
        }
    }
}

/// All ones if this run of codes is a group that is turned round.
#[inline(always)]
fn flip<const WIDTH: usize>(turns: u8, run: usize) -> u8 {
    if WIDTH == GROUP { (turns >> run & 1).wrapping_neg() } else { 0 }
}

/// For each block, a bit for each of its groups that is turned round.
fn turns(kind: &Type, blocks: &[u8]) -> Vec<u8> {
    let Codes::Mirrored(&[.., Bits { largest, .. }]) = kind.codes else {
        return vec![0; blocks.len() / kind.size];
    };
    // A weight is `step * scale * code - shift * minimum`.
    let of_block = |block: &[u8]| {
        let [step, shift] = [0, 2].map(|at| f16::from_le_bytes([block[at], block[at + 1]]));
        let (range, twice) = (f32::from(largest) * step.to_f32(), 2.0 * shift.to_f32());
        // Four six-bit numbers at a time. The last four have their top bits above the first.
        let [scales, minima, lows]: [u32; 3] = bytemuck::pod_read_unaligned(&block[4..16]);
        let [scales, minima] = [(scales, lows), (minima, lows >> 4)].map(|(first, lows)| {
            let last = lows & 0x0f0f_0f0f | first >> 2 & 0x3030_3030;
            (u64::from(last) << 32 | u64::from(first & 0x3f3f_3f3f)).to_le_bytes()
        });
        // No product is rounded, so every CPU decides alike.
        let is_high = |at: usize| twice * f32::from(minima[at]) > range * f32::from(scales[at]);
        (0..8).fold(0, |turns, at| turns | u8::from(is_high(at)) << at)
    };
    blocks.chunks_exact(kind.size).map(of_block).collect()
}

/// Three planes: each peak's place, its value, and the other codes, with the first in its place.
fn write_peaked(blocks: &[u8], out: &mut Vec<u8>) {
    let blocks = blocks.as_chunks::<{ PEAKED_OFFSET + GROUP }>().0;
    let mut planes = Scratch::<u8>::new(blocks.len() * (GROUP + 1));
    let (places, rest) = planes.split_at_mut(blocks.len());
    let (peaks, others) = rest.split_at_mut(blocks.len());
    let rows = others.as_chunks_mut::<{ GROUP - 1 }>().0;
    for (((block, place), peak), row) in blocks.iter().zip(&mut *places).zip(&mut *peaks).zip(rows)
    {
        let codes = &block[PEAKED_OFFSET..];
        let if_peak =
            |(at, &code): (u8, &u8)| if code == 0x7f || code == 0x81 { at } else { u8::MAX };
        *place = (0..).zip(codes).map(if_peak).fold(u8::MAX, u8::min) % GROUP as u8;
        *peak = codes[usize::from(*place)];
        row.copy_from_slice(&codes[1..]);
        if let Some(at) = usize::from(*place).checked_sub(1) {
            row[at] = codes[0];
        }
    }
    [places, peaks, others].iter().for_each(|bytes| plane::write(bytes, out));
}

fn read_peaked(reader: &mut Reader<'_>, blocks: &mut [u8]) -> Result<()> {
    let blocks = blocks.as_chunks_mut::<{ PEAKED_OFFSET + GROUP }>().0;
    let mut rooms = [1, 1, GROUP - 1].map(|len| Scratch::<u8>::new(blocks.len() * len));
    let [places, peaks, others] = rooms.each_mut().map(|room| plane::read(reader, room, &[]));
    let (peaks, rows) = (places?.iter().zip(peaks?), others?.as_chunks::<{ GROUP - 1 }>().0);
    for ((block, row), (&place, &peak)) in blocks.iter_mut().zip(rows).zip(peaks) {
        let (codes, place) = (&mut block[PEAKED_OFFSET..], usize::from(place) % GROUP);
        codes[1..].copy_from_slice(row);
        codes[0] = row[place.saturating_sub(1)];
        codes[place] = peak;
    }
    Ok(())
}
