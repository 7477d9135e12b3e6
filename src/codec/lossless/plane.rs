//! One byte plane.
//!
//! Nearly all of a tensor's exponents lie among 16 values. Two of them then make one rANS symbol,
//! which halves the time both ways, and the few strays are listed apart.

use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Put, Reader};
use crate::entropy::rans;
use crate::simd;
use crate::{Error, Result};

const RAW: u8 = 0;
const CONSTANT: u8 = 1;
const SINGLES: u8 = 2;
const PAIRS: u8 = 3;

/// In a shorter plane the larger table of pairs would cost too much.
const SHORTEST_PAIRED: usize = 1 << 16;
const SAMPLE: usize = 1024;

/// `plane` is several times as long as the sample.
pub(super) fn write(plane: &[u8], out: &mut Vec<u8>) {
    if plane[1..] == plane[..plane.len() - 1] {
        return out.extend([CONSTANT, plane[0]]);
    }
    let mut counts = [0; 256];
    let sample = plane.iter().step_by((plane.len() / SAMPLE - 1) | 1).take(SAMPLE);
    sample.for_each(|&byte| counts[usize::from(byte)] += 1);

    let start = out.len();
    if !is_noise(&counts) {
        let window = (plane.len() >= SHORTEST_PAIRED).then(|| Window::fit(&counts)).flatten();
        if window.and_then(|window| write_pairs(window, plane, out)).is_none() {
            out.push(SINGLES);
            rans::encode_bytes(plane, out);
        }
        // A smaller saving is not worth the decoder's time.
        if out.len() - start < plane.len() - plane.len() / 64 {
            return;
        }
        out.truncate(start);
    }
    out.push(RAW);
    out.extend_from_slice(plane);
}

/// Whether the sample's bytes coincide hardly more often than random ones. Such a plane would
/// shrink by 3% at the very most, and usually by a tenth of that.
fn is_noise(counts: &[usize; 256]) -> bool {
    let coincidences: usize = counts.iter().map(|&count| count * count.saturating_sub(1)).sum();
    256 * coincidences < SAMPLE * SAMPLE * 7 / 6
}

/// The plane: in `room`, which has its length, or where it lies in the chunk. `needed` is prefetched
/// while rANS keeps the processor busy.
pub(super) fn read<'a: 'b, 'b>(
    reader: &mut Reader<'a>,
    room: &'b mut [u8],
    needed: &[u8],
) -> Result<&'b [u8]> {
    match reader.fixed()? {
        RAW => return reader.take(room.len()),
        CONSTANT => room.fill(reader.fixed()?),
        SINGLES => rans::decode_bytes(reader, room, needed)?,
        PAIRS => read_pairs(reader, room, needed)?,
        _ => return Err(Error::Damaged("a byte plane has an unknown form")),
    }
    Ok(room)
}

/// The 16 bytes `base + (nibble << shift)`.
#[derive(Clone, Copy)]
struct Window {
    base: u8,
    shift: u8,
    /// The commonest nibble, which stands in for strays.
    filler: u8,
}

impl Window {
    /// One that holds nearly all of the sample, if there is any.
    fn fit(counts: &[usize; 256]) -> Option<Self> {
        let commonest = (0..256).max_by_key(|&byte| counts[byte])?;
        let varying =
            (0..256).filter(|&byte| counts[byte] > 0).fold(0, |or, byte| or | byte ^ commonest);
        let shift = if varying % 16 == 0 && varying != 0 { 4 } else { 0 };
        let base = |filler: usize| commonest.wrapping_sub(filler << shift);
        let held: [usize; 16] = std::array::from_fn(|filler| {
            (0..16).map(|nibble| counts[base(filler).wrapping_add(nibble << shift) % 256]).sum()
        });
        let most = *held.iter().max().filter(|&&most| most >= SAMPLE - 3)?;
        // Where several hold as much, the middle one leaves room for what the sample missed.
        let first = held.iter().position(|&count| count == most)?;
        let filler = first + held[first..].iter().take_while(|&&count| count == most).count() / 2;
        Some(Self { base: base(filler) as u8, shift, filler: filler as u8 })
    }

    /// Above 15 for a stray.
    #[inline(always)]
    fn nibble(self, byte: u8) -> u8 {
        let offset = byte.wrapping_sub(self.base);
        if self.shift == 0 { offset } else { offset.rotate_right(4) }
    }
}

/// Writes nothing if there are too many strays.
fn write_pairs(window: Window, plane: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut pairs = Scratch::<u8>::new(plane.len() / 2);
    let strays = simd::vectorized(
        #[inline(always)]
        || pack(window, plane, &mut pairs),
    )?;
    out.extend([PAIRS, window.base, window.shift]);
    rans::encode_bytes(&pairs, out);
    out.extend(plane.as_chunks::<2>().1);
    out.put_varint(strays.len() as u64);
    let mut next = 0;
    for at in strays {
        out.put_varint((at - next) as u64);
        out.push(plane[at]);
        next = at + 1;
    }
    Some(())
}

fn read_pairs(reader: &mut Reader<'_>, out: &mut [u8], needed: &[u8]) -> Result<()> {
    let [base, shift] = reader.fixed::<[u8; 2]>()?;
    require(shift <= 4, "a byte plane's nibbles are shifted too far")?;
    let (paired, odd) = out.as_chunks_mut();
    let mut pairs = Scratch::<u8>::new(paired.len());
    rans::decode_bytes(reader, &mut pairs, needed)?;
    simd::vectorized(
        #[inline(always)]
        || unpack(base, shift, &pairs, paired),
    );
    odd.copy_from_slice(reader.take(odd.len())?);

    let mut rest = out;
    for _ in 0..reader.count()? {
        let gap = reader.varint()?;
        require(gap < rest.len() as u64, "a stray byte lies outside its plane")?;
        rest[gap as usize] = reader.fixed()?;
        rest = &mut rest[gap as usize + 1..];
    }
    Ok(())
}

/// Returns where the strays are.
#[inline(always)]
fn pack(window: Window, plane: &[u8], pairs: &mut [u8]) -> Option<Vec<usize>> {
    const BLOCK: usize = 128;
    let mut strays = Vec::new();
    for (number, (bytes, pairs)) in plane.chunks(BLOCK).zip(pairs.chunks_mut(BLOCK / 2)).enumerate()
    {
        let mut nibbles = [window.base; BLOCK];
        match bytes.first_chunk() {
            Some(whole) => nibbles = *whole,
            None => nibbles[..2 * pairs.len()].copy_from_slice(&bytes[..2 * pairs.len()]),
        }
        let mut largest = 0;
        for nibble in &mut nibbles {
            *nibble = window.nibble(*nibble);
            largest = largest.max(*nibble);
        }
        if largest > 15 {
            for (eighth, nibbles) in nibbles.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                if u64::from_le_bytes(*nibbles) & 0xf0f0_f0f0_f0f0_f0f0 != 0 {
                    for (at, stray) in
                        nibbles.iter_mut().enumerate().filter(|(_, nibble)| **nibble > 15)
                    {
                        strays.push(number * BLOCK + 8 * eighth + at);
                        *stray = window.filler;
                    }
                }
            }
            if strays.len() > plane.len() / 512 {
                return None;
            }
        }
        for (pair, &both) in pairs.iter_mut().zip(nibbles.as_chunks().0) {
            let both = u16::from_le_bytes(both);
            *pair = (both | both >> 4) as u8;
        }
    }
    Some(strays)
}

#[inline(always)]
fn unpack(base: u8, shift: u8, pairs: &[u8], out: &mut [[u8; 2]]) {
    for (out, &pair) in out.iter_mut().zip(pairs) {
        let byte = |nibble: u8| base.wrapping_add(nibble << shift);
        *out = [byte(pair % 16), byte(pair / 16)];
    }
}
