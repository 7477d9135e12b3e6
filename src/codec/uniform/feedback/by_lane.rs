//! A chunk's values, sorted so that each lane's lie together.

use bytemuck::Pod;

use crate::common::scratch::Scratch;

/// Values of each lane that are moved at a time.
const RUN: usize = 16;
/// Lanes lie this much further apart than a power of two, which would crowd one set of the cache.
const GAP: usize = 80;

pub(super) struct ByLane<T> {
    values: Scratch<T>,
    len: usize,
    lanes: usize,
    stride: usize,
}

impl<T: Pod> ByLane<T> {
    pub fn unset(len: usize, lanes: usize) -> Self {
        let stride = len.div_ceil(lanes) + GAP;
        Self { values: Scratch::new(lanes * stride), len, lanes, stride }
    }

    /// The first `len` of `values`, which are padded.
    pub fn new(values: &[T], len: usize, lanes: usize) -> Self {
        let mut sorted = Self::unset(len, lanes);
        let (stride, all) = (sorted.stride, &mut *sorted.values);
        for (run, values) in values[..len.next_multiple_of(lanes)].chunks(RUN * lanes).enumerate() {
            let steps = values.chunks_exact(lanes);
            for (lane, out) in (0..lanes).zip(all.chunks_exact_mut(stride)) {
                let out = &mut out[run * RUN..][..RUN];
                out.iter_mut().zip(steps.clone()).for_each(|(out, step)| *out = step[lane]);
            }
        }
        sorted
    }

    /// Writes them in the chunk's order. What it writes in the padding is unspecified.
    pub fn undo(&self, out: &mut [T]) {
        let Self { len, lanes, stride, .. } = *self;
        let all = &*self.values;
        for (run, out) in out[..len.next_multiple_of(lanes)].chunks_mut(RUN * lanes).enumerate() {
            for (lane, values) in (0..lanes).zip(all.chunks_exact(stride)) {
                let (steps, values) = (out.chunks_exact_mut(lanes), &values[run * RUN..][..RUN]);
                steps.zip(values).for_each(|(step, &value)| step[lane] = value);
            }
        }
    }

    pub fn lane(&self, lane: usize) -> &[T] {
        &self.values[lane * self.stride..][..(self.len - lane).div_ceil(self.lanes)]
    }

    pub fn lane_mut(&mut self, lane: usize) -> &mut [T] {
        &mut self.values[lane * self.stride..][..(self.len - lane).div_ceil(self.lanes)]
    }
}
