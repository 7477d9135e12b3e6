//! Choosing indices: by rounding, or by the Viterbi algorithm on a trellis in each lane.
//!
//! Both take values in steps and leave their squared errors in their place. Path costs are 16-bit
//! words, so one vector carries 32 trellises.

use bytemuck::{cast, cast_mut};

use crate::entropy::INDEX_LIMIT;
use crate::entropy::lanes::Lanes;
use crate::entropy::trellis::{FEEDBACK, INPUT, STATES};
use crate::scratch::Scratch;
use crate::simd::{self, Kernel, LANES, Simd};

/// Steps of the trellis after which each lane commits to its best path.
const WINDOW: usize = 1024;
/// Steps between two reductions of the path costs. The best path cannot overflow in so few.
const STRETCH: usize = 64;
/// The cost of an error of one step.
const UNIT: f32 = 128.0;
/// The cost of a path that must not be taken. Sums saturate, so it stays that.
const BARRED: i16 = i16::MAX;

// The search weighs bits against error, at about half a squared step for each nat. These
// constants give the bits, and are tuned on Gaussian and Laplacian sources from 1 to 6 bits.

/// A magnitude `m` is pulled towards zero by `PULL × m / (SPREAD × scale² + m²)`, up to a limit.
const PULL: f32 = 1.75;
const SPREAD: f32 = 10.0;
const LARGEST_PULL: f32 = 0.3;
/// The odd quantizer has zero too. That crowds its middle, whose points are rarer and so dearer.
const ZERO_COST: f32 = 0.55;
const ONE_COST: f32 = 0.06;

/// Whether every one of `values`, a whole number of vectors, is finite and has an index.
pub(super) fn in_range(values: &[f32]) -> bool {
    simd::run(Largest(values)) < ((INDEX_LIMIT - 1) as f32).to_bits() as i32
}

struct Largest<'a>(&'a [f32]);

impl Kernel for Largest<'_> {
    type Output = i32;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> i32 {
        let mut largest = s.splat_i(0);
        for values in self.0.as_chunks().0 {
            largest = s.max_i(largest, s.bits(s.abs(s.load(values))));
        }
        s.lanes_i(largest).into_iter().fold(0, i32::max)
    }
}

pub(super) struct Round<'a> {
    pub values: &'a mut [f32],
    pub indices: &'a mut [i32],
}

impl Kernel for Round<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        for (values, indices) in
            self.values.as_chunks_mut().0.iter_mut().zip(self.indices.as_chunks_mut().0)
        {
            let index = s.round(s.load(values));
            let error = s.sub(s.load(values), s.to_f32(index));
            (*values, *indices) = (s.lanes(s.mul(error, error)), s.lanes_i(index));
        }
    }
}

/// All three slices are padded.
pub(super) struct Viterbi<'a> {
    pub values: &'a mut [f32],
    pub indices: &'a mut [i32],
    pub classes: &'a [u8],
    pub len: usize,
    /// The base-2 logarithm of the first class's mean magnitude, and its growth with each class.
    pub scales: (f32, f32),
}

/// One cost for each state, or each quarter of the grid. A lane's two words serve two vectors.
type Costs<S, const N: usize> = [<S as Simd>::I32; N];

impl Kernel for Viterbi<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, s: S) {
        let lanes = Lanes::of(self.len);
        let steps = self.len.div_ceil(lanes.count);
        // With one vector of lanes or less, both words follow it.
        let partner = if lanes.count > LANES { LANES } else { 0 };
        let mut choices = Scratch::<Costs<S, 2>>::new(WINDOW.min(steps));
        let mut branches = [[s.splat_i(0); 4]; STRETCH];
        for group in (0..lanes.count).step_by(2 * LANES) {
            let mut states = [0; 2 * LANES];
            for window in (0..steps).step_by(WINDOW) {
                let choices = &mut choices[..WINDOW.min(steps - window)];
                let first = window * lanes.count + group;
                let mut paths = starting_in::<S>(&states);
                for (stretch, choices) in choices.chunks_mut(STRETCH).enumerate() {
                    for (step, costs) in branches[..choices.len()].iter_mut().enumerate() {
                        let at = first + (stretch * STRETCH + step) * lanes.count;
                        let (low, high) = (self.branches(s, at), self.branches(s, at + partner));
                        for quarter in 0..4 {
                            costs[quarter] = s.or(low[quarter], s.shl(high[quarter], 16));
                        }
                    }
                    for (branches, choices) in branches.iter().zip(choices) {
                        (paths, *choices) = extend(s, &paths, branches);
                    }
                    reduce::<S>(&mut paths);
                }
                states = cheapest::<S>(&paths);
                for word in 0..=partner / LANES {
                    let ends = std::array::from_fn(|lane| states[2 * lane + word].into());
                    self.trace(s, choices, word, (first + word * LANES, lanes), s.load_i(&ends));
                }
            }
        }
    }
}

impl Viterbi<'_> {
    /// What magnitudes aim at. Larger indices take more bits, and for a rate that is close to
    /// linear nearby, weighing it is the same as pulling the value towards zero.
    #[inline(always)]
    fn aim<S: Simd>(&self, s: S, value: S::F32, at: usize) -> S::F32 {
        // A float's bits are close to its logarithm, so this is the class's scale, squared.
        let octave = (2 << 23) as f32;
        let class = s.to_f32(s.widen_u8(s.read(self.classes, at)));
        let bits = s.add(
            s.mul(class, s.splat(self.scales.1 * octave)),
            s.splat((self.scales.0 + 63.5) * octave),
        );
        let spread = s.mul(s.with_bits(s.round(bits)), s.splat(SPREAD));
        // The slope of the rate under Student's distribution, which trusts no scale too far.
        let magnitude = s.abs(value);
        let pull = s.div(s.mul(magnitude, s.splat(PULL)), s.add(spread, s.mul(value, value)));
        s.max(s.sub(magnitude, s.min(pull, s.splat(LARGEST_PULL))), s.splat(0.0))
    }

    /// The cost of the best index for the vector at `at`, at place `2 × quantizer + parity`.
    #[inline(always)]
    fn branches<S: Simd>(&self, s: S, at: usize) -> Costs<S, 4> {
        let value = s.read(self.values, at);
        let aim = self.aim(s, value, at);
        let mut distances = [aim; 4];
        // Each quarter of the grid has every fourth point, and lies two from its sibling.
        for (odd, offset) in [0.0, 3.0].into_iter().enumerate() {
            let shifted = s.sub(aim, s.splat(offset));
            let nearest = s.to_f32(s.shl(s.round(s.mul(shifted, s.splat(0.25))), 2));
            distances[2 * odd] = s.abs(s.sub(shifted, nearest));
            distances[2 * odd + 1] = s.sub(s.splat(2.0), distances[2 * odd]);
        }
        let mut squares = distances;
        for square in &mut squares {
            *square = s.mul(*square, *square);
        }
        // A charge on pruned weights would drive every path to the one state that zeros never leave.
        let zero_cost = s.min(s.splat(ZERO_COST), s.mul(s.abs(value), s.splat(8.0)));
        squares[2] = s.min(squares[2], s.add(s.mul(aim, aim), zero_cost));
        let is_one = s.gt_i(s.bits(s.splat(3.0)), s.bits(aim));
        squares[3] = s.select(is_one, s.add(squares[3], s.splat(ONE_COST)), squares[3]);

        let mut costs = [s.splat_i(0); 4];
        for (cost, square) in costs.iter_mut().zip(squares) {
            *cost = s.round(s.mul(square, s.splat(UNIT)));
        }
        let is_zero = s.gt_i(s.splat_i(1), s.bits(s.abs(value)));
        for odd_index in [1, 3] {
            costs[odd_index] = s.select_i(is_zero, s.splat_i(BARRED.into()), costs[odd_index]);
        }
        costs
    }

    /// Follows the `choices` of one `word` back from `state`, and writes indices and errors.
    #[inline(always)]
    fn trace<S: Simd>(
        &mut self,
        s: S,
        choices: &[Costs<S, 2>],
        word: usize,
        (first, lanes): (usize, Lanes),
        mut state: S::I32,
    ) {
        let in_use = s.gt_i(s.load_i(&lanes.in_use()), s.splat_i(0));
        for (step, &[low, high]) in choices.iter().enumerate().rev() {
            let parities = match word {
                0 => s.or(s.low_bits(low, 16), s.shl(high, 16)),
                _ => s.or(s.shr(low, 16), s.and(high, s.splat_i(-1 << 16))),
            };
            let parity = s.low_bits(s.shr_each(parities, state), 1);
            let odd = s.shr(state, STATES.ilog2() - 1);
            let feedback = s.and(s.sub_i(s.splat_i(0), odd), s.splat_i(FEEDBACK as i32));
            state =
                s.or(s.shl(s.xor(s.xor(state, feedback), s.shl(parity, INPUT.ilog2())), 1), odd);

            let at = first + step * lanes.count;
            let value = s.read(self.values, at);
            let aim = self.aim(s, value, at);
            let offset = s.sub_i(s.shl(parity, 1), odd);
            let fours = s.round(s.mul(s.sub(aim, s.to_f32(offset)), s.splat(0.25)));
            let near_zero = s.gt_i(s.bits(s.splat(1.5 - ZERO_COST / 6.0)), s.bits(aim));
            let index = s.select_i(near_zero, parity, s.or(s.shl(fours, 1), parity));
            let point = s.max_i(s.sub_i(s.shl(index, 1), odd), s.splat_i(0));
            let error = s.sub(s.abs(value), s.to_f32(point));
            let index = s.negate_where(s.bits(value), index);
            s.write(s.select(in_use, s.mul(error, error), value), self.values, at);
            s.write(s.select_i(in_use, index, s.read(self.indices, at)), self.indices, at);
        }
    }
}

/// Takes each state's cheaper way in. Bit `state % 16` of word `state / 16` of the choices is the
/// parity of that way's index.
#[inline(always)]
fn extend<S: Simd>(
    s: S,
    paths: &Costs<S, STATES>,
    branches: &Costs<S, 4>,
) -> (Costs<S, STATES>, Costs<S, 2>) {
    let (mut next, mut choices) = (*paths, [s.splat_i(0); 2]);
    // Unrolled, so that every state is a constant. Those that share their ways in are adjacent.
    macro_rules! each {
        ($($state:literal)*) => {$({
            let odd = $state / (STATES / 2);
            let from = ($state ^ (odd * FEEDBACK)) << 1 | odd;
            let by_even = s.add_words(paths[from], branches[2 * odd]);
            let by_odd = s.add_words(paths[from ^ INPUT << 1], branches[2 * odd + 1]);
            next[$state] = s.min_words(by_even, by_odd);
            choices[odd] = s.push_gt_words(choices[odd], by_even, by_odd);
        })*};
    }
    each!(31 15 30 14 29 13 28 12 27 11 26 10 25 9 24 8 23 7 22 6 21 5 20 4 19 3 18 2 17 1 16 0);
    (next, choices)
}

type Words = [i16; 2 * LANES];

#[inline(always)]
fn starting_in<S: Simd>(states: &Words) -> Costs<S, STATES> {
    let mut paths = [[BARRED; 2 * LANES]; STATES];
    for (word, &state) in states.iter().enumerate() {
        paths[state as usize][word] = 0;
    }
    cast(paths)
}

/// Lowers each trellis's costs until its best is zero.
#[inline(always)]
fn reduce<S: Simd>(paths: &mut Costs<S, STATES>) {
    let paths: &mut [Words; STATES] = cast_mut(paths);
    let mut least = [BARRED; 2 * LANES];
    for costs in &*paths {
        for (least, cost) in least.iter_mut().zip(costs) {
            *least = *cost.min(least);
        }
    }
    for costs in paths {
        for (cost, least) in costs.iter_mut().zip(least) {
            *cost -= if *cost == BARRED { 0 } else { least };
        }
    }
}

/// Each trellis's first state that costs nothing after [`reduce`].
#[inline(always)]
fn cheapest<S: Simd>(paths: &Costs<S, STATES>) -> Words {
    let paths: [Words; STATES] = cast(*paths);
    std::array::from_fn(|word| paths.iter().position(|costs| costs[word] == 0).unwrap_or(0) as i16)
}
