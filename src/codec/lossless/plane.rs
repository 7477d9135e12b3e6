//! One byte plane.

use super::released;
use crate::common::wire::Reader;
use crate::entropy::rans;
use crate::entropy::released::decode_bytes;
use crate::{Error, Result};

const RAW: u8 = 0;
const CONSTANT: u8 = 1;
/// These two are only read.
const SINGLES: u8 = 2;
const PAIRS: u8 = 3;
const CODED: u8 = 4;

const SAMPLE: usize = 1024;
/// Coding has to save one byte in this many, to be worth the decoder's time.
const WORTHWHILE: usize = 64;

pub(super) fn write(plane: &[u8], out: &mut Vec<u8>) {
    if plane[1..] == plane[..plane.len() - 1] {
        return out.extend([CONSTANT, plane[0]]);
    }
    out.push(CODED);
    let most = plane.len() - plane.len() / WORTHWHILE;
    if is_noise(plane) || rans::encode_bytes(plane, most, out).is_none() {
        out.pop();
        out.push(RAW);
        out.extend_from_slice(plane);
    }
}

/// Whether a sample's bytes coincide hardly more often than random ones. Such a plane would shrink
/// by 3% at the very most, and usually by a tenth of that.
fn is_noise(plane: &[u8]) -> bool {
    let mut counts = [0_usize; 256];
    // The stride is odd so that it does not keep to one column.
    let sample = plane.iter().step_by((plane.len() / SAMPLE).saturating_sub(1) | 1).take(SAMPLE);
    let len = sample.len();
    sample.for_each(|&byte| counts[usize::from(byte)] += 1);
    let coincidences: usize = counts.iter().map(|&count| count * count.saturating_sub(1)).sum();
    256 * coincidences < len * len * 7 / 6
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
        CODED => rans::decode_bytes(reader, room, needed)?,
        SINGLES => decode_bytes(reader, room, needed)?,
        PAIRS => released::read_pairs(reader, room, needed)?,
        _ => return Err(Error::Damaged("a byte plane has an unknown form")),
    }
    Ok(room)
}
