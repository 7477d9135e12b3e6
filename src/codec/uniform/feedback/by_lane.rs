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

    pub fn new(values: &[T], lanes: usize) -> Self {
        let mut sorted = Self::unset(values.len(), lanes);
        let stride = sorted.stride;
        for (run, values) in values.chunks(RUN * lanes).enumerate() {
            for (lane, out) in sorted.values.chunks_exact_mut(stride).enumerate() {
                let own = values.iter().skip(lane).step_by(lanes);
                out[run * RUN..].iter_mut().zip(own).for_each(|(out, &value)| *out = value);
            }
        }
        sorted
    }

    /// Writes them in the chunk's order.
    pub fn undo(&self, out: &mut [T]) {
        for (run, out) in out.chunks_mut(RUN * self.lanes).enumerate() {
            for (lane, values) in self.values.chunks_exact(self.stride).enumerate() {
                let own = out.iter_mut().skip(lane).step_by(self.lanes);
                own.zip(&values[run * RUN..]).for_each(|(out, &value)| *out = value);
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
