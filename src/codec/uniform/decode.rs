//! Decoding a chunk.

use std::ops::Range;

use super::classes::{Classes, Columns};
use super::head::Head;
use super::kernels::{self, KERNEL};
use super::transform::Transform;
use super::zeros::Zeros;
use crate::codec::{Decoder, Layout, Output};
use crate::entropy::bits::BitReader;
use crate::entropy::{BLOCK, Receiver};
use crate::scratch::Scratch;
use crate::simd::LANES;
use crate::{Coder, Result};

pub(crate) struct UniformDecoder {
    size: usize,
    coder: Coder,
    lists_zeros: bool,
    transform: Transform,
    columns: Columns,
}

impl UniformDecoder {
    pub fn new(head: &[u8], layout: Layout) -> Result<Self> {
        let head = Head::read(head, layout)?;
        Ok(Self {
            size: layout.dtype.size(),
            coder: head.coder,
            lists_zeros: head.moves_zeros(),
            transform: Transform::new(&head, layout),
            columns: Columns::new(&head, layout),
        })
    }
}

impl Decoder for UniformDecoder {
    fn decode(&self, start: u64, chunk: &[u8], out: Output<'_>) -> Result<()> {
        if chunk.is_empty() {
            out.bytes.fill(0);
            return Ok(());
        }
        let (len, mut bits) = (out.bytes.len() / self.size, BitReader::new(chunk));
        let zeros = if self.lists_zeros { Zeros::read(&mut bits, len)? } else { Zeros::default() };
        let classes = Classes::read(&self.columns, start, len, &mut bits)?;
        let (contexts, values) = (classes.contexts(), Scratch::new(KERNEL + BLOCK + LANES));
        let mut writer =
            Writer { decoder: self, classes, start, values, waiting: 0..0, out: out.bytes };
        self.coder.decode_in(contexts, bits.rest().0, len, &mut writer)?;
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
    values: Scratch<f32>,
    /// Those of `values` that are the beginning of a kernel that the next block completes.
    waiting: Range<usize>,
    out: &'a mut [u8],
}

impl Receiver for Writer<'_> {
    fn classes(&self, start: usize, out: &mut [u8]) {
        self.classes.fill(start, out);
    }

    fn destination(&self, start: usize) -> &[u8] {
        let rest = &self.out[start * self.decoder.size..];
        &rest[..rest.len().min(BLOCK * self.decoder.size)]
    }

    fn points(&mut self, start: usize, points: &[f32], len: usize) -> Result<()> {
        let UniformDecoder { size, transform, .. } = self.decoder;
        let (first, held) = (start - self.waiting.len(), self.waiting.len() + len);
        let (mut points, mut ready) = (points, held);
        if transform.kernels {
            self.values.copy_within(self.waiting.clone(), 0);
            self.values[self.waiting.len()..held].copy_from_slice(&points[..len]);
            let whole = kernels::whole(self.start + first as u64, held);
            if (first + held) * size < self.out.len() {
                ready = whole.end;
            }
            kernels::transform(&mut self.values[whole], true);
            (points, self.waiting) = (&self.values, ready..held);
        }
        let out = &mut self.out[first * size..][..ready * size];
        transform.backward(self.start + first as u64, points, out);
        Ok(())
    }
}
