//! Exact storage: each chunk is kept as it is, or as a zstd frame where that is smaller.

use super::{Decoder, Distortion, EncodeError, Encoder, Input, Layout, Output};
use crate::error::require;
use crate::{Error, Result};

pub(crate) struct LosslessEncoder;

pub(crate) fn fit(_: &Input<'_>) -> Result<LosslessEncoder> {
    Ok(LosslessEncoder)
}

impl Encoder for LosslessEncoder {
    fn head(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode(&self, _: u64, values: &[u8], out: &mut Vec<u8>) -> Result<Distortion, EncodeError> {
        let frame = zstd::bulk::compress(values, 1).ok().filter(|frame| frame.len() < values.len());
        out.extend_from_slice(frame.as_deref().unwrap_or(values));
        Ok(Distortion::default())
    }
}

pub(crate) struct LosslessDecoder;

impl LosslessDecoder {
    pub fn new(head: &[u8], _: Layout) -> Result<Self> {
        require(head.is_empty(), "a lossless stream has a head").map(|()| Self)
    }
}

impl Decoder for LosslessDecoder {
    fn decode(&self, _: u64, chunk: &[u8], out: Output<'_>) -> Result<()> {
        if chunk.len() == out.bytes.len() {
            out.bytes.copy_from_slice(chunk);
            return Ok(());
        }
        let len = zstd::bulk::decompress_to_buffer(chunk, out.bytes)
            .map_err(|_| Error::Damaged("a zstd frame is invalid"))?;
        require(len == out.bytes.len(), "a zstd frame has the wrong length")
    }
}
