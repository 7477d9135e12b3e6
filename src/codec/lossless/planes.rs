//! Byte planes: byte k of every word goes into plane k, and each plane is coded on its own.

use super::{by_size, plane};
use crate::codec::Output;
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
    planes.chunks(values.len() / SIZE).for_each(|bytes| plane::write(bytes, out));
}

fn read<const SIZE: usize>(turn: bool, mut reader: Reader<'_>, out: Output<'_>) -> Result<()> {
    let mut room = Scratch::<u8>::new(out.bytes.len());
    let mut planes = [&[][..]; SIZE];
    for (bytes, room) in planes.iter_mut().zip(room.chunks_mut(out.bytes.len() / SIZE)) {
        *bytes = plane::read(&mut reader, room, out.bytes)?;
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
        let mut planes = self.planes.chunks_mut(words.len());
        let mut planes: [_; SIZE] =
            std::array::from_fn(|_| &mut planes.next().expect("one for each byte")[..words.len()]);
        for (at, &word) in words.iter().enumerate() {
            for (plane, byte) in planes.iter_mut().zip(rotated(word, self.turn.into())) {
                plane[at] = byte;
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
