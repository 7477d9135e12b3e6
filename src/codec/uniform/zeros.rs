//! The runs of exact zeros in a chunk. They are listed where a transform would disturb them.

use std::marker::PhantomData;
use std::ops::Range;

use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter};
use crate::simd::{self, Float, Kernel, LANES, Simd, with_float};
use crate::{Dtype, Result};

/// About what a run costs to list.
pub(super) const RUN_BITS: f64 = 24.0;

#[derive(Default)]
pub(super) struct Zeros(pub Vec<Range<usize>>);

impl Zeros {
    pub fn find(dtype: Dtype, weights: &[u8]) -> Self {
        with_float!(dtype, T => simd::run(Find::<T>(weights, PhantomData)))
    }

    /// Adds the set `lanes` of vector number `vector`.
    #[inline(always)]
    fn add(&mut self, vector: usize, mut lanes: u32) {
        while lanes != 0 {
            let at = vector * LANES + lanes.trailing_zeros() as usize;
            match self.0.last_mut() {
                Some(run) if run.end == at => run.end += 1,
                _ => self.0.push(at..at + 1),
            }
            lanes &= lanes - 1;
        }
    }

    pub fn write(&self, out: &mut BitWriter<'_>) {
        out.unsigned(self.0.len() as u32);
        let mut end = 0;
        for run in &self.0 {
            out.unsigned((run.start - end) as u32);
            out.unsigned(run.len() as u32 - 1);
            end = run.end;
        }
    }

    pub fn read(bits: &mut BitReader<'_>, len: usize) -> Result<Self> {
        let (mut runs, mut end) = (Vec::new(), 0);
        for _ in 0..bits.unsigned()? {
            let start = end + u64::from(bits.unsigned()?);
            end = start + u64::from(bits.unsigned()?) + 1;
            require(end <= len as u64, "a run of zeros lies outside its chunk")?;
            runs.push(start as usize..end as usize);
        }
        Ok(Self(runs))
    }
}

struct Find<'a, T>(&'a [u8], PhantomData<T>);

impl<T: Float> Kernel for Find<'_, T> {
    type Output = Zeros;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Zeros {
        let mut zeros = Zeros::default();
        let vectors = self.0.chunks_exact(T::VECTOR);
        let (whole, rest) = (vectors.len(), vectors.remainder());
        for (number, bytes) in vectors.enumerate() {
            zeros.add(number, zero_lanes(s, T::load(s, bytes, 0)));
        }
        zeros.add(whole, zero_lanes(s, T::load_partial(s, rest)) % (1 << (rest.len() / T::SIZE)));
        zeros
    }
}

#[inline(always)]
fn zero_lanes<S: Simd>(s: S, weights: S::F32) -> u32 {
    s.mask_bits(s.gt_i(s.splat_i(1), s.bits(s.abs(weights))))
}
