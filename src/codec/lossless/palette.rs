//! Chunks with at most 256 distinct words, such as masks and weights that were once quantized.

use super::{by_size, plane};
use crate::codec::distinct::Distinct;
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Reader, little_endian};
use crate::entropy::released;
use crate::{Dtype, Result};

pub(super) fn encode(word: Dtype, values: &[u8], out: &mut Vec<u8>) -> Option<()> {
    by_size!(word, write(values, out))
}

/// The indices are a plane, or a run of bytes if the chunk `is_released`, that is from dusq 0.1.
pub(super) fn decode(
    word: Dtype,
    is_released: bool,
    reader: Reader<'_>,
    out: &mut [u8],
) -> Result<()> {
    by_size!(word, read(is_released, reader, out))
}

fn write<const SIZE: usize>(values: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let words = values.as_chunks::<SIZE>().0;
    let mut palette = Distinct::new(256);
    let mut indices = Scratch::<u8>::new(words.len());
    for (index, word) in indices.iter_mut().zip(words) {
        *index = palette.add(little_endian(word))? as u8;
    }
    out.push((palette.values.len() - 1) as u8);
    palette.values.iter().for_each(|word| out.extend(&word.to_le_bytes()[..SIZE]));
    plane::write(&indices, out);
    Some(())
}

fn read<const SIZE: usize>(
    is_released: bool,
    mut reader: Reader<'_>,
    out: &mut [u8],
) -> Result<()> {
    let last: u8 = reader.fixed()?;
    let listed = reader.take((usize::from(last) + 1) * SIZE)?.as_chunks().0;
    let mut palette = [[0; SIZE]; 256];
    palette[..listed.len()].copy_from_slice(listed);

    let mut room = Scratch::<u8>::new(out.len() / SIZE);
    let indices = match is_released {
        true => released::decode_bytes(&mut reader, &mut room, out).map(|()| &room[..])?,
        false => plane::read(&mut reader, &mut room, out)?,
    };
    let largest = indices.iter().fold(0, |largest, &index| index.max(largest));
    require(largest <= last, "a palette index is out of range")?;
    for (out, &index) in out.as_chunks_mut().0.iter_mut().zip(indices.iter()) {
        *out = palette[usize::from(index)];
    }
    reader.finish()
}
