//! The default's floor: steps fine enough for the bulk of every row and column.
//!
//! A line's *spread* is the deviation of a Gaussian with as many values near zero, or near their
//! neighbour. So neither large values nor an offset can make it seem wide.

use std::sync::Arc;

use super::Steps;
use super::tally::{self, Tallies, Tally};
use crate::options::Coding;
use crate::plan::DEFAULT_LEVEL;
use crate::plan::items::Item;
use crate::{Progress, Result};

/// The least ratio of a line's spread to its error. The floor is 25 dB, and this is 1.5 dB more,
/// because the coarsest of the steps along a line weigh most in its mean error.
const FLOOR: f64 = 21.1;
/// A line of n values must clear the floor by a share of this over √n. That covers the chance in
/// its counts and in its errors, and the rounding of its factor.
const CHANCE: f64 = 8.0;
/// A line that seems this many octaves short may be any way below the floor, and is counted again.
const FAR_BELOW: f32 = 0.7;
/// Each round refines such a line by more than the last, so that these reach about 2⁻³⁸.
const ROUNDS: u8 = 9;
const OCTAVES_PER_ROUND: f32 = 0.7;

impl Steps {
    /// With finer steps for the lines that need them, or `None` if no steps are fine enough.
    pub fn floored(
        mut self,
        item: &Item<'_>,
        coding: Coding,
        progress: &Progress,
    ) -> Result<Option<Self>> {
        let (view, matrix_rows) = (item.floats(false), item.matrix_rows());
        let input = view.input(progress);
        let lens = [input.layout.row_len, matrix_rows];
        let least = FLOOR * self.error(coding, DEFAULT_LEVEL);
        let limits = lens.map(|len| (least * (1.0 + CHANCE / (len as f64).sqrt())) as f32);
        let counts = [input.layout.len / input.layout.row_len, input.layout.row_len];
        for round in 0..ROUNDS {
            let Tallies { rows, columns } = tally::count(&input, matrix_rows, &self, limits)?;
            let far =
                [&rows, &columns].map(|lines| lines.iter().filter(|line| is_far(line)).count());
            // Faint rows make every column seem faint, so the side with fewer to blame goes first.
            let [row_blame, column_blame] =
                [0, 1].map(|side| far[side] as f64 / counts[side] as f64);
            let rows_first = far[1] == 0 || far[0] > 0 && row_blame <= column_blame;
            if far == [0, 0] || rows_first {
                refine(&mut self.row_factors, counts[0], &rows, round);
            }
            if far == [0, 0] || !rows_first {
                refine(&mut self.column_factors, counts[1], &columns, round);
            }
            if far == [0, 0] {
                return Ok(Some(self));
            }
        }
        Ok(None)
    }
}

fn is_far(line: &Tally) -> bool {
    line.short > FAR_BELOW
}

fn refine(factors: &mut Option<Arc<[f32]>>, count: u64, lines: &[Tally], round: u8) {
    if lines.is_empty() {
        return;
    }
    let factors = Arc::make_mut(factors.get_or_insert_with(|| vec![1.0; count as usize].into()));
    for line in lines {
        let more = if is_far(line) { OCTAVES_PER_ROUND * f32::from(round) } else { 0.0 };
        factors[line.number] *= libm::exp2f(-line.short - more);
    }
}
