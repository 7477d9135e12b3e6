//! Byte planes: byte k of every word goes into plane k, and each plane is coded on its own.

use super::{by_size, plane};
use crate::common::scratch::Scratch;
use crate::common::wire::Reader;
use crate::simd;
use crate::{Dtype, Result};

pub(super) fn encode(word: Dtype, values: &[u8], out: &mut Vec<u8>) -> Option<()> {
    by_size!(word, write(turn(word), values, out));
    Some(())
}

pub(super) fn decode(word: Dtype, reader: Reader<'_>, out: &mut [u8]) -> Result<()> {
    by_size!(word, read(turn(word), reader, out))
}

/// Whether the top 16 bits of a word are rotated left by one, which gives an eight-bit exponent
/// a plane to itself.
fn turn(word: Dtype) -> bool {
    matches!(word, Dtype::F32 | Dtype::BF16)
}

fn write<const SIZE: usize>(turn: bool, values: &[u8], out: &mut Vec<u8>) {
    if SIZE == 1 {
        return plane::write(values, out);
    }
    let mut planes = Scratch::<u8>::new(values.len());
    simd::vectorized(
        #[inline(always)]
        || split::<SIZE>(turn, values, &mut planes),
    );
    planes.chunks(values.len() / SIZE).for_each(|bytes| plane::write(bytes, out));
}

fn read<const SIZE: usize>(turn: bool, mut reader: Reader<'_>, out: &mut [u8]) -> Result<()> {
    let mut room = Scratch::<u8>::new(out.len());
    let mut planes = [&[][..]; SIZE];
    for (bytes, room) in planes.iter_mut().zip(room.chunks_mut(out.len() / SIZE)) {
        *bytes = plane::read(&mut reader, room, out)?;
    }
    simd::vectorized(
        #[inline(always)]
        || merge(turn, planes, out),
    );
    reader.finish()
}

/// Rotates a word's top 16 bits to the left.
#[inline(always)]
fn rotated<const SIZE: usize>(mut word: [u8; SIZE], bits: u32) -> [u8; SIZE] {
    if let Some(top) = word.last_chunk_mut() {
        *top = u16::from_le_bytes(*top).rotate_left(bits).to_le_bytes();
    }
    word
}

#[inline(always)]
fn split<const SIZE: usize>(turn: bool, values: &[u8], planes: &mut [u8]) {
    let words = values.as_chunks::<SIZE>().0;
    let mut planes = planes.chunks_mut(words.len());
    let mut planes: [_; SIZE] =
        std::array::from_fn(|_| &mut planes.next().expect("one for each byte")[..words.len()]);
    for (at, &word) in words.iter().enumerate() {
        for (plane, byte) in planes.iter_mut().zip(rotated(word, turn.into())) {
            plane[at] = byte;
        }
    }
}

#[inline(always)]
fn merge<const SIZE: usize>(turn: bool, planes: [&[u8]; SIZE], out: &mut [u8]) {
    let out = out.as_chunks_mut::<SIZE>().0;
    let planes = planes.map(|plane| &plane[..out.len()]);
    for at in 0..out.len() {
        let word = std::array::from_fn(|number| planes[number][at]);
        out[at] = rotated(word, 16 - u32::from(turn));
    }
}
