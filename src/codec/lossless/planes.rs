//! Byte planes: byte k of every word goes into plane k, and the planes that are not noise go
//! through rANS.

use super::{by_size, word_from};
use crate::codec::Output;
use crate::entropy::rans;
use crate::error::require;
use crate::scratch::Scratch;
use crate::simd::{self, Kernel, Simd};
use crate::wire::Reader;
use crate::{Dtype, Result};

pub(super) fn encode(word: Dtype, values: &[u8], out: &mut Vec<u8>) -> Option<()> {
    by_size!(word, write(turn(word), values, out));
    Some(())
}

pub(super) fn decode(word: Dtype, reader: Reader<'_>, out: Output<'_>) -> Result<()> {
    by_size!(word, read(turn(word), reader, out))
}

/// Whether the top 16 bits of a word are rotated left by one, which gives an eight-bit exponent
/// a plane to itself.
fn turn(word: Dtype) -> bool {
    matches!(word, Dtype::F32 | Dtype::BF16)
}

fn write<const SIZE: usize>(turn: bool, values: &[u8], out: &mut Vec<u8>) {
    let mut planes = Scratch::<u8>::new(values.len());
    simd::run(Split::<SIZE> { turn, values, planes: &mut planes });
    let flags = out.len();
    out.push(0);
    for (number, plane) in planes.chunks(values.len() / SIZE).enumerate() {
        let start = out.len();
        if !is_noise(plane) {
            rans::encode_bytes(plane, out);
            // A smaller saving is not worth the decoder's time.
            if out.len() - start < plane.len() - plane.len() / 64 {
                out[flags] |= 1 << number;
                continue;
            }
            out.truncate(start);
        }
        out.extend_from_slice(plane);
    }
}

/// Whether a sample's bytes coincide hardly more often than random ones. Such a plane would
/// shrink by 3% at the very most, and usually by a tenth of that.
fn is_noise(plane: &[u8]) -> bool {
    let sample = plane.iter().step_by((plane.len() / 1024) | 1).take(1024);
    let pairs = sample.len() * sample.len() / 2;
    let (mut counts, mut coincidences) = ([0_u16; 256], 0);
    for &byte in sample {
        coincidences += usize::from(counts[usize::from(byte)]);
        counts[usize::from(byte)] += 1;
    }
    256 * coincidences < pairs + pairs / 6
}

fn read<const SIZE: usize>(turn: bool, mut reader: Reader<'_>, out: Output<'_>) -> Result<()> {
    let len = out.bytes.len() / SIZE;
    let flags: u8 = reader.fixed()?;
    require(u32::from(flags) >> SIZE == 0, "a chunk flags a plane that it does not have")?;
    let mut decoded = Scratch::<u8>::new(len * flags.count_ones() as usize);
    let mut room = decoded.chunks_mut(len);
    let mut planes = [&[][..]; SIZE];
    for (number, plane) in planes.iter_mut().enumerate() {
        *plane = if flags >> number & 1 == 1 {
            let room = room.next().expect("there is room for each flag");
            rans::decode_bytes(&mut reader.0, room)?;
            room
        } else {
            reader.take(len)?
        };
    }
    simd::run(Merge { turn, planes, out });
    reader.finish()
}

// The kernels are plain loops, which the compiler vectorises for each back end.

/// Rotates a word's top 16 bits to the left.
#[inline(always)]
fn rotated<const SIZE: usize>(mut word: [u8; SIZE], bits: u32) -> [u8; SIZE] {
    if let Some(top) = word.last_chunk_mut() {
        *top = u16::from_le_bytes(*top).rotate_left(bits).to_le_bytes();
    }
    word
}

struct Split<'a, const SIZE: usize> {
    turn: bool,
    values: &'a [u8],
    planes: &'a mut [u8],
}

impl<const SIZE: usize> Kernel for Split<'_, SIZE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let words = self.values.as_chunks::<SIZE>().0;
        let len = words.len();
        for (block, words) in words.chunks(2048).enumerate() {
            for (number, plane) in self.planes.chunks_mut(len).enumerate() {
                let plane = &mut plane[block * 2048..];
                let shift = 8 * number as u32;
                for (byte, word) in plane.iter_mut().zip(words) {
                    *byte = (word_from(&rotated(*word, self.turn.into())) >> shift) as u8;
                }
            }
        }
    }
}

struct Merge<'a, const SIZE: usize> {
    turn: bool,
    planes: [&'a [u8]; SIZE],
    out: Output<'a>,
}

impl<const SIZE: usize> Kernel for Merge<'_, SIZE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let out = self.out.bytes.as_chunks_mut::<SIZE>().0;
        let planes = self.planes.map(|plane| &plane[..out.len()]);
        for at in 0..out.len() {
            let word = std::array::from_fn(|number| planes[number][at]);
            out[at] = rotated(word, 16 - u32::from(self.turn));
        }
    }
}
