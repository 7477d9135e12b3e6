//! Decoding a chunk.

use std::ops::Range;

use super::classes::{Classes, Columns};
use super::head::Head;
use super::kernels::{self, KERNEL};
use super::transform::Transform;
use super::zeros::Zeros;
use crate::Result;
use crate::codec::{Decoder, Output};
use crate::entropy::bits::BitReader;
use crate::entropy::{BLOCK, Bitstream, Receiver};
use crate::simd::LANES;
use crate::tensor::Layout;

pub(crate) struct UniformDecoder {
    size: usize,
    bitstream: Bitstream,
    lists_zeros: bool,
    transform: Transform,
    columns: Columns,
}

impl UniformDecoder {
    pub fn new(head: &[u8], layout: Layout) -> Result<Self> {
        let (head, bitstream) = Head::read(head, layout)?;
        Ok(Self {
            size: layout.dtype.size(),
            bitstream,
            lists_zeros: head.moves_zeros(),
            transform: Transform::new(&head, layout),
            columns: Columns::new(&head, layout),
        })
    }
}

impl Decoder for UniformDecoder {
    fn decode(&self, start: u64, chunk: &[u8], out: Output<'_>) -> Result<()> {
        self.decode_part(start, chunk, 0..out.bytes.len() / self.size, out.bytes)
    }

    fn decodes_parts(&self) -> bool {
        self.bitstream == Bitstream::Rans && !self.transform.kernels
    }

    fn decode_part(
        &self,
        start: u64,
        chunk: &[u8],
        wanted: Range<usize>,
        out: &mut [u8],
    ) -> Result<()> {
        if chunk.is_empty() {
            out.fill(0);
            return Ok(());
        }
        let (len, mut bits) = (out.len() / self.size, BitReader::new(chunk));
        let zeros = if self.lists_zeros { Zeros::read(&mut bits, len)? } else { Zeros::default() };
        let classes = Classes::read(&self.columns, start, len, &mut bits)?;
        let (contexts, waiting) = (classes.contexts(), [0.0; KERNEL]);
        let mut writer =
            Writer { decoder: self, classes, start, wanted, waiting_len: 0, waiting, out };
        self.bitstream.decode_in(contexts, bits.rest().0, len, &mut writer)?;
        for run in zeros.0 {
            writer.out[run.start * self.size..run.end * self.size].fill(0);
        }
        Ok(())
    }
}

/// Turns blocks of points into weights.
struct Writer<'a> {
    decoder: &'a UniformDecoder,
    classes: Classes<'a>,
    start: u64,
    wanted: Range<usize>,
    /// The beginning of a kernel that the next block completes.
    waiting: [f32; KERNEL],
    waiting_len: usize,
    out: &'a mut [u8],
}

impl Receiver for Writer<'_> {
    fn classes(&self, start: usize, out: &mut [u8]) {
        self.classes.fill(start, out);
    }

    fn wanted(&self) -> Range<usize> {
        if self.decoder.decodes_parts() { self.wanted.clone() } else { 0..usize::MAX }
    }

    fn destination(&self, start: usize) -> &[u8] {
        let rest = &self.out[start * self.decoder.size..];
        &rest[..rest.len().min(BLOCK * self.decoder.size)]
    }

    fn short_points(&mut self, start: usize, points: &[i16], len: usize) -> bool {
        let UniformDecoder { size, transform, .. } = self.decoder;
        if !transform.kernels {
            let out = &mut self.out[start * size..][..len * size];
            transform.backward(self.start + start as u64, points, out);
        }
        !transform.kernels
    }

    fn points(&mut self, start: usize, points: &mut [f32], len: usize) -> Result<()> {
        let UniformDecoder { size, transform, .. } = self.decoder;
        let (waiting, done) = (self.waiting_len, start - self.waiting_len);
        let (values, held) = (&mut points[LANES - waiting..], waiting + len);
        let (first, mut ready) = (self.start + done as u64, held);
        if transform.kernels {
            values[..waiting].copy_from_slice(&self.waiting[..waiting]);
            let whole = kernels::whole(first, held);
            if (start + len) * size < self.out.len() {
                ready = whole.end;
                self.waiting.copy_from_slice(&values[ready..][..KERNEL]);
            }
            kernels::transform(&mut values[whole], true);
        }
        transform.backward(first, values, &mut self.out[done * size..][..ready * size]);
        self.waiting_len = held - ready;
        Ok(())
    }
}
