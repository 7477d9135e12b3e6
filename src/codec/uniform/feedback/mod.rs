//! Choosing indices with error feedback: each set of columns is shifted so as to cancel the damage
//! that the errors of earlier sets do. The decoder knows nothing of it.
//!
//! Rows do not affect each other, so chunks are still encoded alone. A row that a chunk's edge cuts
//! counts as two, each without the other's columns.

mod by_lane;
mod correlations;
mod matrix;

use by_lane::ByLane;
pub(crate) use correlations::Correlations;
use correlations::{Gains, Sets};
use matrix::Matrix;

use super::encode::Staged;
use super::round;
use super::transform::Transform;
use super::viterbi::lane::LaneSearch;
use crate::common::scratch::Scratch;
use crate::entropy::lanes::Lanes;
use crate::entropy::{INDEX_LIMIT, padded};
use crate::tensor::Layout;

/// No value is shifted past this many steps, where it would have no index. Nor is a zero shifted.
const FARTHEST: f32 = (INDEX_LIMIT - 1) as f32;

pub(super) struct Feedback {
    rank: usize,
    /// For the first chunk's sets, and for the last one's if they differ.
    gains: Vec<(Sets, Vec<Gains>)>,
}

impl Feedback {
    pub fn new(correlations: &Correlations, layout: Layout, transform: &Transform) -> Self {
        let correlations = correlations.in_steps(transform.factors(), transform.kernels);
        let ends = [0, layout.chunk_count() - 1].map(|index| layout.chunk(index));
        let sets = |chunk: &std::ops::Range<u64>| {
            Sets::of(layout.row_len as usize, (chunk.end - chunk.start) as usize)
        };
        let mut all: Vec<_> = ends.iter().map(sets).collect();
        all.dedup();
        let gains = all.into_iter().map(|sets| (sets, correlations.gains(sets))).collect();
        Self { rank: correlations.rank(), gains }
    }

    /// As [`Staged::choose_indices`].
    pub fn choose_indices(&self, staged: &mut Staged<'_>, trellis: bool) -> Scratch<i32> {
        let (len, lanes) = (staged.len, Lanes::of(staged.len).count);
        let sets = Sets::of(self.gains[0].0.row_len, len);
        let gains = &self.gains[usize::from(sets != self.gains[0].0)].1;
        let first_column = (staged.start % sets.row_len as u64) as usize;
        let rows = (first_column + len).div_ceil(sets.row_len);
        let columns = sets.row_len / sets.count;

        // These two have a column for each of the chunk's rows. The second holds a set's shifts,
        // and then its errors.
        let (mut owed, mut moves) = (Matrix::zeros(self.rank, rows), Matrix::zeros(columns, rows));
        // A set's values are numbered row by row, from the start of the chunk's first row.
        let held = first_column / sets.count..(first_column + len) / sets.count;
        let place = |at: usize| (at % columns * moves.stride() + at / columns) as u32;
        let lanes_in_set = lanes / sets.count;
        let places = |lane| held.clone().skip(lane).step_by(lanes_in_set).map(place).collect();
        let places: Vec<Vec<_>> = (0..lanes_in_set).map(places).collect();
        let outside: Vec<_> = (0..held.start).chain(held.end..rows * columns).map(place).collect();

        let mut values = ByLane::new(&staged.values, len, lanes);
        let classes = ByLane::new(&staged.class_of, len, lanes);
        let mut indices = ByLane::<i32>::unset(len, lanes);
        let mut search = LaneSearch::new(staged.scales);
        for Gains { set, shifts, effects } in gains {
            moves.values_mut().fill(0.0);
            moves.add_product(shifts, &owed);
            let cells = moves.values_mut();
            outside.iter().for_each(|&place| cells[place as usize] = 0.0);
            for (lane, places) in (*set..).step_by(sets.count).zip(&places) {
                let (values, indices) = (values.lane_mut(lane), indices.lane_mut(lane));
                for (value, &place) in values.iter_mut().zip(places) {
                    let cell = &mut cells[place as usize];
                    let aim = *value + *cell;
                    let aim = if *value != 0.0 && aim.abs() < FARTHEST { aim } else { *value };
                    (*cell, *value) = (aim - *value, aim);
                }
                match trellis {
                    true => search.run(values, classes.lane(lane), indices),
                    false => round::signed(values, indices),
                }
                for (error, &place) in values.iter_mut().zip(places) {
                    let cell = &mut cells[place as usize];
                    *cell += *error;
                    *error = *cell * *cell;
                }
            }
            owed.add_product(effects, &moves);
        }
        values.undo(&mut staged.values);
        let mut chosen = Scratch::new(padded(len));
        indices.undo(&mut chosen);
        chosen[len..].fill(0);
        chosen
    }
}
