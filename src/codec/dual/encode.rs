//! Encoding a chunk.

use std::marker::PhantomData;

use bitvec::field::BitField;
use bitvec::prelude::{BitSlice, Lsb0};
use bitvec::view::BitView;

use super::group::{ByMode, Codes, GROUP, quantize, to_sample_order};
use super::head::Head;
use super::stage::{Stager, Strip, prefetch};
use super::zeros::ZeroRuns;
use crate::Dtype;
use crate::codec::{Distortion, EncodeError, Encoder};
use crate::common::scratch::Scratch;
use crate::simd::{self, Float, Kernel, Simd, with_float};
use crate::tensor::convert::normaliser;

pub(crate) struct DualEncoder {
    pub(super) dtype: Dtype,
    pub(super) head: Head,
    pub(super) threshold: f32,
    /// Whether it may depart from the published quantizer for a few zeros at a chunk's end.
    pub(super) fitted: bool,
    /// The decoder's steps over the encoder's.
    pub(super) gain: f32,
    /// Of one sample, on average, in the fixed sample.
    pub(super) estimate: Distortion,
}

impl Encoder for DualEncoder {
    fn head(&self) -> Vec<u8> {
        let steps = self.head.steps.map(|step| (step * self.gain).min(f32::MAX));
        Head { steps, ..self.head }.write()
    }

    fn encode(&self, _: u64, values: &[u8], out: &mut Vec<u8>) -> Result<Distortion, EncodeError> {
        let len = values.len() / self.dtype.size();
        let mut codes = Scratch::<Codes>::new(len.div_ceil(GROUP));
        let mut modes = vec![0; self.head.mode_bytes(len)];
        let (encoder, bits) = (self, modes.view_bits_mut());
        let mut zeros = with_float!(self.dtype, T => {
            simd::run(Encode::<T> { encoder, values, codes: &mut codes, modes: bits, float: PhantomData })
        })?;
        if self.fitted {
            with_float!(self.dtype, T => zeros.add_ends::<T>(values));
        }

        zeros.write(out);
        out.extend_from_slice(&modes);
        for groups in zeros.coded_groups(len) {
            out.extend_from_slice(codes[groups].as_flattened());
        }
        if let Some(tail) = codes.get(len / GROUP) {
            out.extend_from_slice(&to_sample_order(tail, len % GROUP)[..(len % GROUP).div_ceil(4)]);
        }
        let coded = (len - zeros.0.iter().map(|run| run.len()).sum::<usize>()) as f64;
        Ok(Distortion { signal: self.estimate.signal * coded, noise: self.estimate.noise * coded })
    }
}

struct Encode<'a, T> {
    encoder: &'a DualEncoder,
    values: &'a [u8],
    codes: &'a mut [Codes],
    modes: &'a mut BitSlice<u8, Lsb0>,
    float: PhantomData<T>,
}

impl<T: Float> Kernel for Encode<'_, T> {
    type Output = Result<ZeroRuns, EncodeError>;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Self::Output {
        let Head { block, rotated, .. } = self.encoder.head;
        match (rotated, block < GROUP) {
            (false, false) => self.chunk::<S, false, false>(s),
            (false, true) => self.chunk::<S, false, true>(s),
            (true, false) => self.chunk::<S, true, false>(s),
            (true, true) => self.chunk::<S, true, true>(s),
        }
    }
}

impl<T: Float> Encode<'_, T> {
    /// Each pass over a strip is a loop of its own, free of branches and of waits for the others.
    #[inline(always)]
    fn chunk<S: Simd, const ROTATED: bool, const SPLIT: bool>(
        self,
        s: S,
    ) -> Result<ZeroRuns, EncodeError> {
        let Head { block, steps, .. } = self.encoder.head;
        let scale = normaliser(steps[0]);
        let (steps, threshold) = (steps.map(|step| step * scale), self.encoder.threshold * scale);
        let stager = Stager::new(s, scale);
        let by_mode = ByMode::new(s, steps, block, ROTATED);
        let (mut zeros, mut finite) = (ZeroRuns::default(), true);
        let mut strip = Strip::new(block);

        let (groups, blocks) = (strip.capacity(), strip.capacity() * GROUP / block);
        let strips =
            self.values.chunks(groups * GROUP * T::SIZE).zip(self.codes.chunks_mut(groups));
        for (index, (values, codes)) in strips.enumerate() {
            let energies = strip.stage::<T, SPLIT>(s, &stager, values, ROTATED);
            let (len, variance) = (values.len() / T::SIZE, threshold * threshold);
            let modes = decide(energies, variance, block, len);
            finite &= energies.iter().fold(0, |most, energy| energy.abs().to_bits().max(most))
                < f32::INFINITY.to_bits();
            self.modes[index * blocks..][..energies.len()].store_le(modes);
            zeros.find::<T>(self.values, index * groups * GROUP, len);

            let modes_of = |group: usize| (modes >> ((group * GROUP) >> block.ilog2())) as u8;
            for (i, (codes, group)) in codes.iter_mut().zip(strip.groups()).enumerate() {
                prefetch::<T>(values, groups + i);
                *codes = quantize(s, group, &by_mode.get::<SPLIT>(s, modes_of(i)));
            }
            if SPLIT && ROTATED && len % GROUP != 0 {
                // A partial group is not rotated, so its blocks lie otherwise.
                let (last, by_mode) = (len / GROUP, ByMode::new(s, steps, block, false));
                codes[last] =
                    quantize(s, &strip.groups()[last], &by_mode.get::<SPLIT>(s, modes_of(last)));
            }
        }
        if finite { Ok(zeros) } else { Err(EncodeError::Unfit) }
    }
}

/// The mode bits of the blocks of `len` samples. The last block may be short.
#[inline(always)]
fn decide(energies: &[f32], variance: f32, block: usize, len: usize) -> u64 {
    let (last, whole) = energies.split_last().expect("a strip has a block");
    let mut modes = u64::from(*last <= variance * (len - whole.len() * block) as f32);
    for &energy in whole.iter().rev() {
        modes = 2 * modes + u64::from(energy <= variance * block as f32);
    }
    modes
}
