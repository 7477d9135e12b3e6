//! Tables whose rows change slowly, as those of positions do. Each word is XORed with the one above
//! it, which clears its upper bits.

use super::planes;
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Put, Reader, little_endian};
use crate::{Dtype, Result};

/// The words that are looked at. A third of them must be close to the one above.
const SAMPLE: usize = 48;

/// Whether many words have the sign, the exponent and three more bits of the one above.
pub(super) fn are_alike(word: Dtype, row_bytes: usize, values: &[u8]) -> bool {
    let differing_bits = match word {
        Dtype::BF16 => half::bf16::MANTISSA_DIGITS,
        Dtype::F16 => half::f16::MANTISSA_DIGITS,
        Dtype::F32 => f32::MANTISSA_DIGITS,
        Dtype::F64 => f64::MANTISSA_DIGITS,
        _ => return false,
    } - 4;
    let below = values.get(row_bytes..).unwrap_or_default().chunks_exact(word.size());
    // The stride is odd so that it does not keep to one column.
    let stride = (below.len() / SAMPLE) | 1;
    let pairs = below.step_by(stride).zip(values.chunks_exact(word.size()).step_by(stride));
    let is_close = |&(below, above): &(&[u8], &[u8])| {
        let (below, above) = (little_endian(below), little_endian(above));
        below != 0 && (below ^ above) >> differing_bits == 0
    };
    pairs.take(SAMPLE).filter(is_close).count() > SAMPLE / 3
}

pub(super) fn encode(
    word: Dtype,
    row_bytes: usize,
    values: &[u8],
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut changes = Scratch::new(values.len());
    changes.copy_from_slice(values);
    changes[row_bytes..].iter_mut().zip(values).for_each(|(byte, above)| *byte ^= above);
    out.put_varint(row_bytes as u64);
    planes::encode(word, &changes, out)
}

pub(super) fn decode(word: Dtype, mut reader: Reader<'_>, out: &mut [u8]) -> Result<()> {
    let row_bytes = reader.varint()?;
    require((1..out.len() as u64).contains(&row_bytes), "a row's length is out of range")?;
    planes::decode(word, reader, out)?;
    let mut rows = out.chunks_mut(row_bytes as usize);
    let mut above = rows.next().unwrap_or_default();
    for row in rows {
        row.iter_mut().zip(&*above).for_each(|(byte, above)| *byte ^= above);
        above = row;
    }
    Ok(())
}
