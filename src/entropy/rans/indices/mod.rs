//! A run of signed indices, each under the table of its context.
//!
//! A class has a *shift*, which makes all its buckets 2 to that power as wide. So classes that lie
//! octaves apart can share a table, and seven tables serve any spread of scales.

mod block;
mod decode;
mod encode;
mod fit;
mod histogram;
mod layout;
mod low_bits;
mod model;

pub(crate) use model::MOST_CLASSES;

use crate::Result;
use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter};
use crate::entropy::{Contexts, Receiver};

/// `indices` and `classes` are [`padded`](crate::entropy::padded), and `indices` is overwritten.
pub(crate) fn encode(
    indices: &mut [i32],
    classes: &[u8],
    len: usize,
    contexts: Contexts,
    out: &mut Vec<u8>,
) {
    let count = low_bits::worth_storing(&indices[..len]);
    let planes = low_bits::split_off(indices, len, count);
    let mut bits = BitWriter::new(out);
    bits.unsigned(count);
    let contexts = Contexts { trellis: contexts.trellis && count == 0, ..contexts };
    let mut room = super::writer::room(len, encode::MOST_BYTES);
    let stream = encode::encode(indices, classes, len, contexts, &mut bits, &mut room);
    out.extend_from_slice(bytemuck::cast_slice(&planes));
    stream.append_to(out);
}

pub(crate) fn decode(
    bytes: &[u8],
    len: usize,
    contexts: Contexts,
    receiver: &mut dyn Receiver,
) -> Result<()> {
    require(contexts.classes <= MOST_CLASSES, "a chunk has too many classes")?;
    let mut bits = BitReader::new(bytes);
    let count = bits.unsigned()?;
    require(count <= low_bits::MOST, "an index has too many low bits")?;
    let run = decode::Run::read(
        &mut bits,
        len,
        Contexts { trellis: contexts.trellis && count == 0, ..contexts },
    )?;
    let mut rest = bits.rest();
    if count == 0 {
        return run.decode(rest, receiver);
    }
    let planes = rest.take(low_bits::stored_len(len, count))?;
    run.decode(rest, &mut low_bits::Joiner::new(planes, count, len, contexts.trellis, receiver))
}
