//! Decoding a chunk.

use std::marker::PhantomData;

use bitvec::field::BitField;
use bitvec::prelude::{BitSlice, Lsb0};
use bitvec::view::BitView;

use super::group::{
    ByMode, Codes, GROUP, SIGNS, VECTORS, from_sample_order, levels, rotated_levels,
};
use super::head::Head;
use super::zeros::ZeroRuns;
use crate::codec::{Decoder, Output};
use crate::common::wire::Reader;
use crate::simd::{self, Float, Kernel, Simd, with_float};
use crate::tensor::{CHUNK_LEN, Layout};
use crate::{Dtype, Result};

pub(crate) struct DualDecoder {
    dtype: Dtype,
    head: Head,
}

impl DualDecoder {
    pub fn new(head: &[u8], layout: Layout) -> Result<Self> {
        Ok(Self { dtype: layout.dtype, head: Head::read(head)? })
    }

    /// Decodes whole groups, the first of which is number `first` in its chunk.
    fn groups(
        &self,
        head: Head,
        modes: &BitSlice<u8, Lsb0>,
        first: usize,
        codes: &[Codes],
        out: Output<'_>,
    ) {
        with_float!(self.dtype, T => simd::run(Decode::<T> { head, modes, first, codes, out, float: PhantomData }));
    }
}

impl Decoder for DualDecoder {
    fn decode(&self, _: u64, chunk: &[u8], out: Output<'_>) -> Result<()> {
        let size = self.dtype.size();
        let len = out.bytes.len() / size;
        let mut reader = Reader(chunk);
        let zeros = ZeroRuns::read(&mut reader, len)?;
        let modes = reader.take(self.head.mode_bytes(len))?.view_bits();
        for groups in zeros.coded_groups(len) {
            let codes = reader.take(groups.len() * size_of::<Codes>())?.as_chunks().0;
            let bytes = &mut out.bytes[groups.start * GROUP * size..groups.end * GROUP * size];
            self.groups(
                self.head,
                modes,
                groups.start,
                codes,
                Output { bytes, uncached: out.uncached },
            );
        }
        let tail = len % GROUP;
        if tail != 0 {
            let codes = from_sample_order(reader.take(tail.div_ceil(4))?);
            let mut padded = [0; 4 * GROUP];
            self.groups(
                Head { rotated: false, ..self.head },
                modes,
                len / GROUP,
                &[codes],
                Output::cached(&mut padded),
            );
            out.bytes[(len - tail) * size..].copy_from_slice(&padded[..tail * size]);
        }
        for run in zeros.0 {
            out.bytes[run.start * size..run.end * size].fill(0);
        }
        reader.finish()
    }
}

struct Decode<'a, T> {
    head: Head,
    modes: &'a BitSlice<u8, Lsb0>,
    first: usize,
    codes: &'a [Codes],
    out: Output<'a>,
    float: PhantomData<T>,
}

/// Ways to write a vector.
const STORE: u8 = 0;
const STREAM: u8 = 1;
const SATURATE: u8 = 2;

impl<T: Float> Kernel for Decode<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        match (self.head.rotated, self.head.block < GROUP) {
            (false, false) => self.choose_store::<S, false, false>(s),
            (false, true) => self.choose_store::<S, false, true>(s),
            (true, false) => self.choose_store::<S, true, false>(s),
            (true, true) => self.choose_store::<S, true, true>(s),
        }
    }
}

impl<T: Float> Decode<'_, T> {
    #[inline(always)]
    fn choose_store<S: Simd, const ROTATED: bool, const SPLIT: bool>(self, s: S) {
        // No value exceeds six steps: 16 levels of 1.5 steps, over the transform's gain of 4.
        if self.head.steps.iter().any(|step| 6.0 * step > T::MAX) {
            self.groups::<S, ROTATED, SPLIT, SATURATE>(s);
        } else if self.out.uncached {
            self.groups::<S, ROTATED, SPLIT, STREAM>(s);
            s.fence();
        } else {
            self.groups::<S, ROTATED, SPLIT, STORE>(s);
        }
    }

    #[inline(always)]
    fn groups<S: Simd, const ROTATED: bool, const SPLIT: bool, const WRITE: u8>(self, s: S) {
        let Head { block, steps, .. } = self.head;
        let units = steps.map(|step| step * if ROTATED { 0.25 } else { 0.5 });
        let by_mode = ByMode::new(s, units, block, ROTATED);
        let mut signed_units = [by_mode.get::<false>(s, 0), by_mode.get::<false>(s, 1)];
        for units in &mut signed_units {
            for (unit, signs) in units.iter_mut().zip(&SIGNS) {
                *unit = s.mul(*unit, s.load(signs));
            }
        }
        let outs = self.out.bytes.chunks_exact_mut(GROUP * T::SIZE);
        for ((index, codes), out) in (self.first..).zip(self.codes).zip(outs) {
            if WRITE == STREAM {
                // The next chunk follows this one, and its checksum would otherwise wait on memory.
                simd::prefetch(codes, CHUNK_LEN / 4);
            }
            let first_block = (index * GROUP) >> block.ilog2();
            let modes = if SPLIT {
                // A group's bits never straddle a byte, and the last byte is padded.
                self.modes[first_block..][..GROUP >> block.ilog2()].load_le()
            } else {
                self.modes[first_block].into()
            };
            let units = by_mode.get::<SPLIT>(s, modes);
            let levels = if ROTATED { rotated_levels(s, codes) } else { levels(s, codes) };
            for k in 0..VECTORS {
                let unit = match (ROTATED, SPLIT) {
                    (false, _) => units[k],
                    (true, false) => signed_units[usize::from(modes)][k],
                    (true, true) => s.mul(units[0], s.load(&SIGNS[k])),
                };
                let values = s.mul(s.to_f32(levels[k]), unit);
                match WRITE {
                    STORE => T::store(s, values, out, k),
                    STREAM => T::stream(s, values, out, k),
                    _ => T::store(s, T::saturate(s, values), out, k),
                }
            }
        }
    }
}
