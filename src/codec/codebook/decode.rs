//! Indices to centres.

use super::head::Head;
use crate::codec::{Decoder, Output};
use crate::entropy::Bitstream;
use crate::tensor::Layout;
use crate::{Dtype, Error, Result};

pub(crate) struct CodebookDecoder {
    head: Head,
    bitstream: Bitstream,
    dtype: Dtype,
}

impl CodebookDecoder {
    pub fn new(head: &[u8], layout: Layout) -> Result<Self> {
        let (head, bitstream) = Head::read(head, layout.dtype)?;
        Ok(Self { head, bitstream, dtype: layout.dtype })
    }

    fn look_up<const SIZE: usize>(&self, chunk: &[u8], out: &mut [u8]) -> Result<()> {
        let (centres, out) = (self.head.centres.as_chunks::<SIZE>().0, out.as_chunks_mut().0);
        self.bitstream.decode(chunk, out.len(), &mut |start, indices| {
            let origin = self.head.origin as i32;
            for (out, index) in out[start..].iter_mut().zip(indices) {
                let Some(centre) = centres.get(index.wrapping_add(origin) as usize) else {
                    return Err(Error::Damaged("a codebook index is out of range"));
                };
                *out = *centre;
            }
            Ok(())
        })
    }
}

impl Decoder for CodebookDecoder {
    fn decode(&self, _: u64, chunk: &[u8], out: Output<'_>) -> Result<()> {
        match self.dtype.size() {
            2 => self.look_up::<2>(chunk, out.bytes),
            _ => self.look_up::<4>(chunk, out.bytes),
        }
    }
}
