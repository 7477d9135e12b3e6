//! Encoding a chunk.

use std::marker::PhantomData;

use bitvec::prelude::{BitSlice, Lsb0};
use bitvec::view::BitView;

use super::group::{ByMode, Codes, GROUP, Vectors, quantize, to_sample_order};
use super::head::Head;
use super::stage::{Stager, normaliser, split_energies, squares};
use super::zeros::ZeroRuns;
use crate::Dtype;
use crate::codec::{Distortion, EncodeError, Encoder};
use crate::scratch::Scratch;
use crate::simd::{self, Float, Kernel, Simd, with_float};

/// Groups staged before any is quantized, unless a block has more. The wait for a block's mode is
/// then hidden behind its neighbours' work.
const STRIP: usize = 4;

pub(crate) struct DualEncoder {
    pub(super) dtype: Dtype,
    pub(super) head: Head,
    pub(super) threshold: f32,
    /// Of one sample, on average, in the fixed sample.
    pub(super) estimate: Distortion,
}

impl Encoder for DualEncoder {
    fn head(&self) -> Vec<u8> {
        self.head.write()
    }

    fn encode(&self, _: u64, values: &[u8], out: &mut Vec<u8>) -> Result<Distortion, EncodeError> {
        let len = values.len() / self.dtype.size();
        let mut codes = Scratch::<Codes>::new(len.div_ceil(GROUP));
        let mut modes = vec![0; self.head.mode_bytes(len)];
        let (encoder, bits) = (self, modes.view_bits_mut());
        let zeros = with_float!(self.dtype, T => {
            simd::run(Encode::<T> { encoder, values, codes: &mut codes, modes: bits, float: PhantomData })
        })?;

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

/// Turns blocks' energies into mode bits.
struct Modes<'a> {
    bits: &'a mut BitSlice<u8, Lsb0>,
    /// Samples in the chunk and in a block.
    len: usize,
    block: usize,
    /// The threshold's square.
    variance: f32,
    /// Stays zero until an energy is NaN or infinite.
    poison: f32,
}

impl Modes<'_> {
    #[inline(always)]
    fn decide(&mut self, index: usize, energy: f32) -> u8 {
        let samples = self.block.min(self.len - index * self.block);
        let small = energy <= self.variance * samples as i32 as f32;
        self.poison += energy * 0.0;
        self.bits.set(index, small);
        small.into()
    }

    /// The mode bits of the blocks in group number `index`.
    #[inline(always)]
    fn decide_split<S: Simd>(
        &mut self,
        s: S,
        index: usize,
        group: &Vectors<S>,
        rotated: bool,
    ) -> u8 {
        let energies = split_energies(s, group, self.block, rotated);
        let blocks = GROUP.min(self.len - index * GROUP).div_ceil(self.block);
        let mut modes = 0;
        for (i, energy) in energies.into_iter().enumerate().take(blocks) {
            modes |= self.decide(index * (GROUP / self.block) + i, energy) << i;
        }
        modes
    }
}

impl<T: Float> Encode<'_, T> {
    #[inline(always)]
    fn chunk<S: Simd, const ROTATED: bool, const SPLIT: bool>(
        self,
        s: S,
    ) -> Result<ZeroRuns, EncodeError> {
        let Head { block, steps, .. } = self.encoder.head;
        let (values, len) = (self.values, self.values.len() / T::SIZE);
        let scale = normaliser(steps[0]);
        let (steps, threshold) = (steps.map(|step| step * scale), self.encoder.threshold * scale);
        let stager = Stager::new(s, scale);
        let (by_mode, tail_by_mode) =
            (ByMode::new(s, steps, block, ROTATED), ByMode::new(s, steps, block, false));
        let mut modes =
            Modes { bits: self.modes, len, block, variance: threshold * threshold, poison: 0.0 };
        let mut zeros = ZeroRuns::default();

        let per_block = block.div_ceil(GROUP);
        let strip = per_block.max(STRIP);
        let mut staged = Scratch::<Vectors<S>>::new(strip);
        let (staged, mut chosen) = (&mut staged[..], [0; 32]);
        let (whole, last) = (len / GROUP, self.codes.len() - 1);
        for (first, codes) in (0..).step_by(strip).zip(self.codes.chunks_mut(strip)) {
            let mut energy = s.splat(0.0);
            for (i, slot) in staged[..codes.len()].iter_mut().enumerate() {
                let index = first + i;
                let rest = &values[index * GROUP * T::SIZE..];
                let group = if index < whole {
                    zeros.probe::<T>(values, index * GROUP);
                    stager.group::<T>(s, rest, ROTATED)
                } else {
                    zeros.extend::<T>(values, index * GROUP);
                    zeros.extend::<T>(values, len.min(index * GROUP + GROUP / 2));
                    stager.tail::<T>(s, rest)
                };
                *slot = group;
                if SPLIT {
                    chosen[i] = modes.decide_split(s, index, &group, ROTATED && index < whole);
                    continue;
                }
                energy = s.add(energy, squares(s, &group));
                if (i + 1) & (per_block - 1) == 0 || index == last {
                    chosen[i & !(per_block - 1)] =
                        modes.decide(index >> per_block.ilog2(), s.sum(energy));
                    energy = s.splat(0.0);
                }
            }
            for (i, (codes, group)) in codes.iter_mut().zip(&*staged).enumerate() {
                let by_mode = if SPLIT && first + i == whole { &tail_by_mode } else { &by_mode };
                *codes = quantize(s, group, &by_mode.get::<SPLIT>(s, chosen[i & !(per_block - 1)]));
            }
        }
        if modes.poison == 0.0 { Ok(zeros) } else { Err(EncodeError::Unfit) }
    }
}
