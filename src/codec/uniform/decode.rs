//! Decoding a chunk.

use super::classes::{Classes, Columns};
use super::head::Head;
use super::kernels::{self, KERNEL};
use super::transform::Transform;
use super::zeros::Zeros;
use crate::codec::{Decoder, Layout, Output};
use crate::entropy::bits::BitReader;
use crate::entropy::{BLOCK, Receiver};
use crate::scratch::Scratch;
use crate::simd::{self, Kernel, LANES, Simd};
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
        let mut writer = Writer { decoder: self, classes, start, values, waiting: 0, out };
        self.coder.decode_in(contexts, bits.rest().0, len, &mut writer)?;
        for run in zeros.0 {
            writer.out.bytes[run.start * self.size..run.end * self.size].fill(0);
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
    /// How many of `values` are the beginning of a kernel that the next block completes.
    waiting: usize,
    out: Output<'a>,
}

impl Receiver for Writer<'_> {
    fn classes(&self, start: usize, out: &mut [u8]) {
        self.classes.fill(start, out);
    }

    fn points(&mut self, start: usize, points: &[i32]) -> Result<()> {
        let UniformDecoder { size, transform, .. } = self.decoder;
        simd::run(ToFloats { points, out: &mut self.values[self.waiting..] });
        let (first, held) = (start - self.waiting, self.waiting + points.len());
        let mut ready = held;
        if transform.kernels {
            let whole = kernels::whole(self.start + first as u64, held);
            if (first + held) * size < self.out.bytes.len() {
                ready = whole.end;
            }
            kernels::transform(&mut self.values[whole], true);
        }
        let bytes = &mut self.out.bytes[first * size..][..ready * size];
        let out = Output { bytes, uncached: self.out.uncached };
        transform.backward(self.start + first as u64, &self.values, out);
        self.values.copy_within(ready..held, 0);
        self.waiting = held - ready;
        Ok(())
    }
}

struct ToFloats<'a> {
    points: &'a [i32],
    out: &'a mut [f32],
}

impl Kernel for ToFloats<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        for (out, &point) in self.out.iter_mut().zip(self.points) {
            *out = point as f32;
        }
    }
}
