//! Bytes that are ggml's quantized blocks. Their scales and their codes go into planes of their own.

mod codes;
mod scales;
mod types;

use self::types::TYPES;
pub(super) use self::types::Type;
use super::plane;
use crate::codec::Input;
use crate::common::scratch::Scratch;
use crate::common::wire::Reader;
use crate::{Dtype, Error, Result};

/// A type is judged on so many blocks in a row, at each of a few places.
const SAMPLE: usize = 128;
const PLACES: u64 = 3;
/// Two of a tensor's scales have the same highest byte at least once in so many times, and two of
/// any of its bytes are equal at most once in so many.
const SCALES_COINCIDE: usize = 16;
const BYTES_COINCIDE: usize = 32;

/// The type of block that a tensor's rows consist of, if they look so. A wrong guess costs only size.
pub(super) fn find(input: &Input<'_>) -> Result<Option<&'static Type>> {
    let layout = input.layout;
    for place in (1..=PLACES).filter(|_| layout.dtype == Dtype::U8) {
        for kind in TYPES.iter().filter(|kind| layout.row_len.is_multiple_of(kind.size as u64)) {
            let size = kind.size as u64;
            let Some(spare) = (layout.len / size).checked_sub(SAMPLE as u64) else { continue };
            let first = spare / (PLACES + 1) * place;
            let sample = input.read(first * size..(first + SAMPLE as u64) * size)?;
            let exponents = sample.chunks_exact(kind.size).map(|block| block[kind.exponent] & 0x7f);
            if coincide(exponents, SCALES_COINCIDE)
                && !coincide(sample[..SAMPLE].iter().copied(), BYTES_COINCIDE)
            {
                return Ok(Some(kind));
            }
        }
    }
    Ok(None)
}

/// Whether more than one in `rarity` of the pairs of a sample are equal.
fn coincide(sample: impl Iterator<Item = u8>, rarity: usize) -> bool {
    let (mut counts, mut coincidences) = ([0; 256], 0);
    for byte in sample {
        coincidences += counts[usize::from(byte)];
        counts[usize::from(byte)] += 1;
    }
    coincidences * rarity > SAMPLE * (SAMPLE - 1) / 2
}

/// `start` is the chunk's offset in its tensor. A block that it shares with another is left as it is.
pub(super) fn encode(kind: &Type, start: u64, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let skipped = (start.next_multiple_of(kind.size as u64) - start) as usize;
    let (before, rest) =
        bytes.split_at_checked(skipped).filter(|(_, rest)| rest.len() >= kind.size)?;
    let (blocks, after) = rest.split_at(rest.len() / kind.size * kind.size);
    out.extend([kind.code, skipped as u8]);
    out.extend(before.iter().chain(after));
    kind.scales.iter().for_each(|&offset| scales::write(blocks, kind.size, offset, out));
    for &(offset, len) in kind.fields {
        let mut field = Scratch::<u8>::new(blocks.len() / kind.size * len);
        for (field, block) in field.chunks_exact_mut(len).zip(blocks.chunks_exact(kind.size)) {
            copy(field, &block[offset..][..len]);
        }
        plane::write(&field, out);
    }
    codes::write(kind, blocks, out);
    Some(())
}

pub(super) fn decode(mut reader: Reader<'_>, out: &mut [u8]) -> Result<()> {
    let [code, skipped]: [u8; 2] = reader.fixed()?;
    let kind = TYPES.iter().find(|kind| kind.code == code);
    let kind = kind.ok_or(Error::Damaged("a chunk has blocks of an unknown type"))?;
    let split =
        out.split_at_mut_checked(skipped.into()).filter(|(_, rest)| rest.len() >= kind.size);
    let (before, rest) = split.ok_or(Error::Damaged("a chunk of blocks has no room for one"))?;
    let (blocks, after) = rest.split_at_mut(rest.len() / kind.size * kind.size);
    for edge in [before, after] {
        edge.copy_from_slice(reader.take(edge.len())?);
    }
    for &offset in kind.scales {
        scales::read(&mut reader, blocks, kind.size, offset)?;
    }
    for &(offset, len) in kind.fields {
        let mut room = Scratch::<u8>::new(blocks.len() / kind.size * len);
        let field = plane::read(&mut reader, &mut room, &[])?;
        for (field, block) in field.chunks_exact(len).zip(blocks.chunks_exact_mut(kind.size)) {
            copy(&mut block[offset..][..len], field);
        }
    }
    codes::read(kind, &mut reader, blocks)?;
    reader.finish()
}

/// The usual lengths are copied without a call.
#[inline(always)]
fn copy(to: &mut [u8], from: &[u8]) {
    match from.len() {
        4 => to[..4].copy_from_slice(from),
        16 => to[..16].copy_from_slice(from),
        _ => to.copy_from_slice(from),
    }
}
