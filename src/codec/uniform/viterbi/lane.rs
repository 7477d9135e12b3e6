//! The Viterbi algorithm on one lane alone, for feedback, which cannot start a lane before it has
//! finished the last.
//!
//! The lane is cut into *pieces*, one for each trellis of a vector. A short search across each cut
//! finds the state that the best path most likely has there. Then all pieces are searched at once,
//! each between its two states.

use bytemuck::cast;

use super::Viterbi;
use super::costs::{BARRED, Scales};
use super::paths::{Costs, Words, cheapest, starting_in, states_of, step_back};
use crate::common::scratch::Scratch;
use crate::entropy::lanes::Lanes;
use crate::entropy::trellis::STATES;
use crate::simd::{self, Kernel, LANES, Simd};

const PIECES: usize = 2 * LANES;
/// The steps that are searched on each side of a cut.
const OVERLAP: usize = 16;
/// With this many steps in a piece, the last one is longer than the overlap however they divide.
const SHORTEST_PIECE: usize = 2 * PIECES;

/// Buffers that hold the first value of each piece, then the second of each, and so on.
pub(in crate::codec::uniform) struct LaneSearch {
    values: Vec<f32>,
    classes: Vec<u8>,
    indices: Vec<i32>,
    scales: Scales,
}

impl LaneSearch {
    pub fn new(scales: Scales) -> Self {
        Self { values: Vec::new(), classes: Vec::new(), indices: Vec::new(), scales }
    }

    /// Chooses the lane's `indices`, and leaves each one's point less its value in `values`.
    pub fn run(&mut self, values: &mut [f32], classes: &[u8], indices: &mut [i32]) {
        // Zeros allow only one way on, so among many of them a piece may not reach its last state.
        for pieces in [(values.len() / SHORTEST_PIECE).clamp(1, PIECES), 1] {
            let steps = values.len().div_ceil(pieces);
            interleave(values, steps, &mut self.values);
            interleave(classes, steps, &mut self.classes);
            self.indices.resize(steps * PIECES, 0);
            let viterbi = Viterbi {
                values: &mut self.values,
                indices: &mut self.indices,
                classes: &self.classes,
                len: steps * PIECES,
                scales: self.scales,
            };
            if simd::run(Pieces { viterbi, pieces }) {
                separate(&self.values, steps, values);
                return separate(&self.indices, steps, indices);
            }
        }
        unreachable!("one piece may end in any state");
    }
}

fn interleave<T: Copy + Default>(lane: &[T], steps: usize, out: &mut Vec<T>) {
    out.clear();
    out.resize(steps * PIECES, T::default());
    let out = out.as_chunks_mut::<PIECES>().0;
    for (piece, values) in (0..PIECES).zip(lane.chunks(steps)) {
        out.iter_mut().zip(values).for_each(|(step, &value)| step[piece] = value);
    }
}

fn separate<T: Copy>(interleaved: &[T], steps: usize, lane: &mut [T]) {
    let interleaved = interleaved.as_chunks::<PIECES>().0;
    for (piece, out) in (0..PIECES).zip(lane.chunks_mut(steps)) {
        out.iter_mut().zip(interleaved).for_each(|(out, step)| *out = step[piece]);
    }
}

/// Returns whether every piece could reach the state that the next starts in.
struct Pieces<'a> {
    viterbi: Viterbi<'a>,
    pieces: usize,
}

/// The place in [`Words`] of a piece's trellis.
fn word_of(piece: usize) -> usize {
    2 * (piece % LANES) + piece / LANES
}

impl Kernel for Pieces<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> bool {
        let Self { mut viterbi, pieces } = self;
        let (lanes, steps) = (Lanes { count: PIECES }, viterbi.len / PIECES);
        let mut choices = Scratch::<Costs<S, 2>>::new(steps);
        let mut starts: Words = [0; PIECES];
        if pieces > 1 {
            let (mut paths, choices) = ([s.splat_i(0); STATES], &mut choices[..OVERLAP]);
            // One value on from a piece's start is the start of the next piece.
            for first in [(steps - OVERLAP) * PIECES, 1] {
                viterbi.search(s, &mut paths, (first, lanes), choices);
            }
            let ends = cheapest::<S>(&paths);
            for word in 0..2 {
                let mut state = states_of(s, &ends, word);
                for choices in choices.iter().rev() {
                    state = step_back(s, choices, word, state).0;
                }
                for (next, state) in (word * LANES + 1..pieces).zip(s.lanes_i(state)) {
                    starts[word_of(next)] = state as i16;
                }
            }
        }

        let mut paths = starting_in::<S>(&starts);
        viterbi.search(s, &mut paths, (0, lanes), &mut choices);
        let (mut ends, costs) = (cheapest::<S>(&paths), cast::<_, [Words; STATES]>(paths));
        for piece in 0..pieces - 1 {
            let (word, end) = (word_of(piece), starts[word_of(piece + 1)]);
            if costs[end as usize][word] == BARRED {
                return false;
            }
            ends[word] = end;
        }
        viterbi.trace::<S, true>(s, &choices, pieces.div_ceil(LANES), (0, lanes), &ends);
        true
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;
    use crate::cli::measure::laplacian;
    use crate::entropy::trellis::{next, point};

    #[test]
    fn the_pieces_join_into_one_path_that_is_nearly_the_best() {
        let (mut noise, mut count) = (0.0, 0);
        for len in [1, 63, 130, 2049, 4096] {
            let values = laplacian(len, 60.0, len as u64);
            let (mut errors, mut indices) = (values.clone(), vec![0; len]);
            let mut search = LaneSearch::new(Scales { first: 5.5, growth: 0.0 });
            search.run(&mut errors, &vec![0; len], &mut indices);
            let mut state = 0;
            for ((value, error), index) in values.iter().zip(errors).zip(indices) {
                assert!((point(state, index) as f32 - value - error).abs() < 1e-3);
                (state, noise, count) = (next(state, index), noise + error * error, count + 1);
            }
        }
        // Rounding to every other point leaves 1/3, and the best path gains 1.27 dB on that.
        assert!(noise / (count as f32) < 0.256, "{}", noise / count as f32);
    }
}
