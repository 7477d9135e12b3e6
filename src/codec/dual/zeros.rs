//! Runs of zeros. The quantizer has no zero level, so a chunk lists them, and leaves out the codes
//! of groups that they cover.

use std::ops::Range;

use super::group::GROUP;
use crate::Result;
use crate::common::error::require;
use crate::common::wire::{Put, Reader};
use crate::simd::Float;

/// Shorter runs are quantized like any other samples.
const SHORTEST: usize = 64;
/// The first 8 bytes of every this many samples are probed.
const PROBE_STRIDE: usize = 32;

/// Runs within a chunk, in order.
#[derive(Default)]
pub(super) struct ZeroRuns(pub Vec<Range<usize>>);

impl ZeroRuns {
    /// Looks for runs through the `len` samples from `start`, a multiple of the probes' stride.
    #[inline(always)]
    pub fn find<T: Float>(&mut self, values: &[u8], start: usize, len: usize) {
        let magnitudes = if T::SIZE == 4 { 0x7fff_ffff_7fff_ffff } else { 0x7fff_7fff_7fff_7fff };
        // A run of 64 covers a whole stride, so a partial one at the end needs no probe.
        let strides =
            values[start * T::SIZE..][..len * T::SIZE].chunks_exact(PROBE_STRIDE * T::SIZE);
        for (index, stride) in strides.enumerate() {
            if bytemuck::pod_read_unaligned::<u64>(&stride[..8]) & magnitudes == 0 {
                self.extend::<T>(values, start + index * PROBE_STRIDE);
            }
        }
    }

    /// Records the run around `sample`, if it is long enough.
    #[cold]
    #[inline(never)]
    fn extend<T: Float>(&mut self, values: &[u8], sample: usize) {
        if self.0.last().is_some_and(|run| sample <= run.end) {
            return;
        }
        let run = around::<T>(values, sample);
        if run.len() >= SHORTEST {
            self.0.push(run);
        }
    }

    /// Adds short runs at the chunk's two ends, where it may have cut them off longer ones.
    pub fn add_ends<T: Float>(&mut self, values: &[u8]) {
        let is_short = |run: &Range<usize>| (1..SHORTEST).contains(&run.len());
        let (first, last) = (around::<T>(values, 0), around::<T>(values, values.len() / T::SIZE));
        if is_short(&last) && last != first {
            self.0.push(last);
        }
        if is_short(&first) {
            self.0.insert(0, first);
        }
    }

    /// The ranges of whole groups, in a chunk of `len` samples, that keep their codes.
    pub fn coded_groups(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let covered = self.0.iter().map(|run| run.start.div_ceil(GROUP)..run.end / GROUP);
        let end = len / GROUP;
        let gaps = covered.filter(|groups| !groups.is_empty()).chain(std::iter::once(end..end));
        gaps.scan(0, |next, gap| Some(std::mem::replace(next, gap.end)..gap.start))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.put_varint(self.0.len() as u64);
        let mut end = 0;
        for run in &self.0 {
            out.put_varint((run.start - end) as u64);
            out.put_varint(run.len() as u64);
            end = run.end;
        }
    }

    pub fn read(reader: &mut Reader<'_>, len: usize) -> Result<Self> {
        let (mut runs, mut end) = (Vec::new(), 0_u64);
        for _ in 0..reader.count()? {
            let start = end.saturating_add(reader.varint()?);
            end = start.saturating_add(reader.varint()?);
            let shortest = if start == 0 || end == len as u64 { 1 } else { SHORTEST as u64 };
            require(
                end <= len as u64 && end - start >= shortest,
                "a run of zeros is out of range",
            )?;
            runs.push(start as usize..end as usize);
        }
        Ok(Self(runs))
    }
}

/// The zeros on both sides of the place before `sample`.
fn around<T: Float>(values: &[u8], sample: usize) -> Range<usize> {
    let is_zero = |value: &&[u8]| {
        value[T::SIZE - 1] << 1 == 0 && value[..T::SIZE - 1].iter().all(|&b| b == 0)
    };
    let (before, after) = values.split_at(sample * T::SIZE);
    // Long runs are skipped a cache line at a time.
    let blank = 64 * after.as_chunks().0.iter().take_while(|line| **line == [0; 64]).count();
    let start = sample - before.rchunks_exact(T::SIZE).take_while(is_zero).count();
    let end =
        sample + blank / T::SIZE + after[blank..].chunks_exact(T::SIZE).take_while(is_zero).count();
    start..end
}
