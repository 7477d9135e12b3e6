//! The order in which items are written, and the level that each gets.
//!
//! Estimates of size can be a percent off, which is all the room there is. So the largest tensors go
//! first, and the level of the others makes up for what they really took.

use std::cmp::Reverse;

use crate::plan::{Sizes, solve};

/// The shares of the bytes after which the level is corrected.
const CHECKPOINTS: [f64; 3] = [0.5, 0.8, 0.93];
/// The last tensors are the most sensitive, so they do not pay for any error whatever.
const LARGEST_CORRECTION: f64 = 0.5;

pub(super) struct Schedule<'a> {
    /// The level of the first stage.
    pub level: f64,
    /// The items that are left, with the next stage last.
    stages: Vec<Vec<usize>>,
    /// The forecasts, and the size that all streams should have.
    steering: Option<(&'a Sizes<'a>, f64)>,
}

impl<'a> Schedule<'a> {
    /// Every item in order, at one level.
    pub fn even(items: usize, level: f64) -> Self {
        Self { level, stages: vec![(0..items).collect()], steering: None }
    }

    /// Stages that end near `bytes` of streams, or `None` if nothing is left to correct with.
    pub fn steered(sizes: &'a Sizes<'a>, level: f64, bytes: f64) -> Option<Self> {
        let cost = |id: usize| sizes.forecast(id, level).cost.bytes;
        let (mut free, fixed): (Vec<_>, Vec<_>) = sizes.ids().partition(|&id| sizes.is_free(id));
        free.sort_by_cached_key(|&id| Reverse(cost(id) as u64));
        let total: f64 = free.iter().map(|&id| cost(id)).sum();
        let (mut stages, mut done) = (vec![fixed, Vec::new(), Vec::new(), Vec::new()], 0.0);
        for id in free {
            stages[CHECKPOINTS.partition_point(|share| share * total <= done)].push(id);
            done += cost(id);
        }
        stages.retain(|stage| !stage.is_empty());
        // Within a stage, the input is read from front to back.
        stages.iter_mut().for_each(|stage| stage.sort_unstable());
        stages.reverse();
        (stages.len() > 1).then_some(Self { level, stages, steering: Some((sizes, bytes)) })
    }

    /// The next items and their level, given the bytes of the streams so far.
    pub fn next(&mut self, written: u64) -> Option<(Vec<usize>, f64)> {
        let level = self.steering.map_or(self.level, |(sizes, bytes)| {
            let left = |level| sizes.bytes(self.stages.iter().flatten().copied(), level);
            let level = solve(left, bytes - written as f64);
            level.clamp(self.level - LARGEST_CORRECTION, self.level + LARGEST_CORRECTION)
        });
        Some((self.stages.pop()?, level))
    }
}
