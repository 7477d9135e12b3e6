//! Choosing indices by the Viterbi algorithm, on a trellis in each lane.
//!
//! It takes values in steps and leaves their squared errors in their place. Path costs are 16-bit
//! words, so one vector carries 32 trellises.

pub(super) mod costs;
pub(super) mod lane;
pub(super) mod paths;

use std::hint::black_box;

use bytemuck::cast_slice;
use costs::{Aim, Scales, nearest, quarters};
use paths::{Costs, Words, cheapest, extend, reduce, starting_in, states_of, step_back};

use crate::common::scratch::Scratch;
use crate::entropy::lanes::{Lanes, unroll};
use crate::entropy::trellis::STATES;
use crate::simd::{self, Kernel, LANES, Simd};

/// Steps of the trellis after which each lane commits to its best path.
const WINDOW: usize = 1024;
/// Steps between two reductions of the path costs. The best path cannot overflow in so few.
const STRETCH: usize = 64;
/// A trace asks for its memory this many steps early.
const AHEAD: usize = 12;

/// All three slices are padded.
pub(super) struct Viterbi<'a> {
    pub values: &'a mut [f32],
    pub indices: &'a mut [i32],
    pub classes: &'a [u8],
    pub len: usize,
    pub scales: Scales,
}

impl Kernel for Viterbi<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, s: S) {
        let lanes = Lanes::of(self.len);
        let steps = self.len.div_ceil(lanes.count);
        let mut choices = Scratch::<Costs<S, 2>>::new(WINDOW.min(steps));
        for group in (0..lanes.count).step_by(2 * LANES) {
            let mut states = [0; 2 * LANES];
            for window in (0..steps).step_by(WINDOW) {
                let choices = &mut choices[..WINDOW.min(steps - window)];
                let first = window * lanes.count + group;
                let mut paths = starting_in::<S>(&states);
                self.search(s, &mut paths, (first, lanes), choices);
                states = cheapest::<S>(&paths);
                let words = 1 + usize::from(lanes.count > LANES);
                self.trace::<S, false>(s, choices, words, (first, lanes), &states);
            }
        }
    }
}

impl Viterbi<'_> {
    /// Extends `paths` by a step for each of `choices`, in 32 lanes from value number `first` on.
    #[inline(always)]
    fn search<S: Simd>(
        &mut self,
        s: S,
        paths: &mut Costs<S, STATES>,
        (first, lanes): (usize, Lanes),
        choices: &mut [Costs<S, 2>],
    ) {
        // The high words serve the next vector of lanes, or repeat the low ones if there is none.
        let partner = if lanes.count > LANES { LANES } else { 0 };
        let (mut branches, mut spare) = ([[s.splat_i(0); 4]; STRETCH], *paths);
        for (stretch, choices) in choices.chunks_mut(STRETCH).enumerate() {
            for (step, costs) in branches[..choices.len()].iter_mut().enumerate() {
                let at = first + (stretch * STRETCH + step) * lanes.count;
                let low = self.aim(s, at);
                let high = if partner == 0 { low } else { self.aim(s, at + partner) };
                *costs = quarters(s, low, high);
            }
            // Two steps a turn let the two arrays of costs swap roles without a copy.
            // `black_box` keeps them in memory, as there are too few registers for them.
            let (pairs, rest) = choices.as_chunks_mut();
            let mut ahead = first + (stretch + 1) * STRETCH * lanes.count;
            for (branches, [first, second]) in branches.as_chunks::<2>().0.iter().zip(&mut *pairs) {
                // Memory is idle here, so the next stretch is fetched.
                for _ in 0..2 {
                    self.prefetch(ahead);
                    ahead += lanes.count;
                }
                *first = extend(s, paths, &branches[0], &mut spare);
                *second = extend(s, black_box(&spare), &branches[1], paths);
                black_box(&mut *paths);
            }
            if let [last] = rest {
                *last = extend(s, paths, &branches[2 * pairs.len()], &mut spare);
                *paths = spare;
            }
            reduce::<S>(paths);
        }
    }

    /// Asks for the values and indices of 32 lanes from number `at` on, which may be past the end.
    #[inline(always)]
    fn prefetch(&self, at: usize) {
        for bytes in [cast_slice(self.values), cast_slice(self.indices)] {
            simd::prefetch_range::<2>(bytes, at * size_of::<f32>(), 2 * LANES * size_of::<f32>());
        }
    }

    /// The aims of the values from number `at` on. Their magnitudes wait in `indices`.
    #[inline(always)]
    fn aim<S: Simd>(&mut self, s: S, at: usize) -> Aim<S> {
        let classes = s.widen_u8(s.read(self.classes, at));
        let aim = Aim::new(s, s.read(self.values, at), classes, self.scales);
        s.write(aim.magnitude, self.indices, at);
        aim
    }

    /// Follows the `choices` of one or both `words` back from `ends`, and writes indices and errors:
    /// each point less its value if they are to be `SIGNED`, or else the square of that.
    #[inline(always)]
    fn trace<S: Simd, const SIGNED: bool>(
        &mut self,
        s: S,
        choices: &[Costs<S, 2>],
        words: usize,
        (first, lanes): (usize, Lanes),
        ends: &Words,
    ) {
        let in_use = s.gt_i(s.load_i(&lanes.in_use()), s.splat_i(0));
        let mut states = [states_of(s, ends, 0), states_of(s, ends, 1)];
        for (step, choices) in choices.iter().enumerate().rev() {
            self.prefetch(first + step.saturating_sub(AHEAD) * lanes.count);
            // Each step waits for the last, so the two words go side by side.
            unroll!(word < words.min(2) => {
                let (odd, parity);
                (states[word], odd, parity) = step_back(s, choices, word, states[word]);
                let at = first + step * lanes.count + word * LANES;
                let (value, aim) = (s.read(self.values, at), s.read(self.indices, at));
                let (index, point) = nearest(s, aim, odd, parity);
                let error = s.sub(s.to_f32(point), s.abs(value));
                let sign = s.and(s.bits(value), s.splat_i(i32::MIN));
                let error = if SIGNED { s.with_bits(s.xor(s.bits(error), sign)) } else { s.mul(error, error) };
                let index = s.negate_where(s.bits(value), index);
                s.write(s.select(in_use, error, value), self.values, at);
                s.write(s.select_i(in_use, index, aim), self.indices, at);
            });
        }
    }
}
