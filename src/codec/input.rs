//! A tensor as a codec sees it while fitting.

use std::ops::Range;

use crate::common::scratch::Scratch;
use crate::common::source::{Bytes, Memory, Source};
use crate::tensor::convert::{floats, widen};
use crate::tensor::statistics::energy;
use crate::tensor::{CHUNK_LEN, Layout};
use crate::threads::parallel;
use crate::{Progress, Result, simd};

/// Results of [`Input::scan`] that wait to be merged, at most.
const SCAN_WAVE: usize = 64;
/// One read of this many values takes about as long as a sample's many short ones.
const SMALL: u64 = 1 << 14;

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub layout: Layout,
    pub source: &'a dyn Source,
    pub progress: &'a Progress,
}

impl<'a> Input<'a> {
    /// The bytes of a range of values. Keep it to about a chunk, as it may be copied.
    pub fn read(&self, values: Range<u64>) -> Result<Bytes<'a>> {
        self.source.read(self.layout.bytes(values))
    }

    /// Calls `look`, which makes many short reads. A small tensor is read once for all of them.
    pub fn examine<T>(&self, look: impl FnOnce(&Input<'_>) -> Result<T>) -> Result<T> {
        if self.layout.len > SMALL {
            return look(self);
        }
        look(&Input { source: &Memory(&*self.read(0..self.layout.len)?), ..*self })
    }

    /// [`Self::sample_bytes`] of a float tensor, as f32.
    pub fn sample(&self, run_len: usize, runs: usize) -> Result<Vec<f32>> {
        Ok(widen(self.layout.dtype, &self.sample_bytes(run_len, runs)?))
    }

    /// A fixed sample: `runs` runs of `run_len` values, a power of two up to a chunk, each starting
    /// at a multiple of that. A tensor no longer than this is returned whole.
    pub fn sample_bytes(&self, run_len: usize, runs: usize) -> Result<Scratch> {
        let Layout { dtype, len, .. } = self.layout;
        let mut gathered = Scratch::new(len.min((run_len * runs) as u64) as usize * dtype.size());
        // Neighbouring runs share a read where that is no dearer than one for each.
        let is_dense = len <= SMALL.max(4 * (run_len * runs) as u64);
        let window = if is_dense { CHUNK_LEN } else { run_len } as u64;
        let (mut held, mut bytes) = (0..0, Bytes::Borrowed(&[]));
        let starts = self.sample_starts(run_len, runs);
        for (start, out) in starts.zip(gathered.chunks_mut(run_len * dtype.size())) {
            if !held.contains(&start) {
                let first = start & !(window - 1);
                held = first..len.min(first + window);
                bytes = self.read(held.clone())?;
                if held == (0..len) {
                    // Otherwise each run would wait for memory in turn.
                    self.sample_starts(run_len, runs)
                        .for_each(|start| simd::prefetch(&bytes, start as usize * dtype.size()));
                }
            }
            out.copy_from_slice(
                &bytes[(start - held.start) as usize * dtype.size()..][..out.len()],
            );
        }
        Ok(gathered)
    }

    /// Where the runs of [`Self::sample_bytes`] start.
    pub fn sample_starts(&self, run_len: usize, runs: usize) -> impl Iterator<Item = u64> + use<> {
        let (len, run_len) = (self.layout.len, run_len as u64);
        let is_whole = len <= run_len * runs as u64;
        (0..runs).map(move |run| {
            run_len * if is_whole { run as u64 } else { pick(run, runs, len / run_len) }
        })
    }

    /// The sum of the squares of a float tensor's values.
    pub fn energy(&self) -> Result<f64> {
        let mut total = 0.0;
        self.scan(|_, values| energy(&floats(self.layout.dtype, values)), |sum| total += sum)?;
        Ok(total)
    }

    /// Whether all values have the same bits. Most tensors answer in their first few.
    pub fn is_constant(&self) -> Result<bool> {
        let size = self.layout.dtype.size();
        let start = self.read(0..self.layout.len.min(64))?;
        let repeats = |values: &[u8]| {
            values[..size] == start[..size] && values[size..] == values[..values.len() - size]
        };
        if !repeats(&start) {
            return Ok(false);
        }
        let mut constant = true;
        self.scan(|_, values| repeats(values), |repeats| constant &= repeats)?;
        Ok(constant)
    }

    /// Passes over the whole tensor. `each` gets a chunk's start and bytes, in parallel; `merge`
    /// gets its results in order, so sums do not depend on the thread count.
    pub fn scan<T: Send>(
        &self,
        each: impl Fn(u64, &[u8]) -> T + Sync,
        mut merge: impl FnMut(T),
    ) -> Result<()> {
        let count = self.layout.chunk_count();
        for first in (0..count).step_by(SCAN_WAVE) {
            self.progress.check()?;
            let wave = (first..count.min(first + SCAN_WAVE)).map(|index| self.layout.chunk(index));
            let results =
                parallel::map(wave.collect(), |chunk| Ok(each(chunk.start, &self.read(chunk)?)))?;
            results.into_iter().for_each(&mut merge);
        }
        Ok(())
    }
}

/// One of `slots` from stratum `run` of `runs`. The place within each stratum varies, so that a
/// period in the tensor cannot hide from the sample.
pub(super) fn pick(run: usize, runs: usize, slots: u64) -> u64 {
    let (runs, share, spare) = (runs as u64, slots / runs as u64, slots % runs as u64);
    let edge = |run: usize| run as u64 * share + run as u64 * spare / runs;
    let fraction = (run as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    edge(run) + ((u128::from(fraction) * u128::from(edge(run + 1) - edge(run))) >> 64) as u64
}
