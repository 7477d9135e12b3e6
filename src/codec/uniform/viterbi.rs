//! Choosing indices by the Viterbi algorithm, on a trellis in each lane.
//!
//! It takes values in steps and leaves their squared errors in their place. Path costs are 16-bit
//! words, so one vector carries 32 trellises.

use std::hint::black_box;

use bytemuck::{cast, cast_mut};

use crate::common::scratch::Scratch;
use crate::entropy::lanes::Lanes;
use crate::entropy::trellis::{FEEDBACK, INPUT, STATES};
use crate::simd::{Kernel, LANES, Simd};

/// Steps of the trellis after which each lane commits to its best path.
const WINDOW: usize = 1024;
/// Steps between two reductions of the path costs. The best path cannot overflow in so few.
const STRETCH: usize = 64;
/// The cost of an error of one step.
const UNIT: f32 = 128.0;
/// Aims are fixed-point numbers with this many bits after the point.
const POINT: u32 = 9;
/// The cost of a path that must not be taken. Sums saturate, so it stays that.
const BARRED: i16 = i16::MAX;

// The search weighs bits against error, at about half a squared step for each nat. These
// constants give the bits, and are tuned on Gaussian and Laplacian sources from 1 to 6 bits.

/// A magnitude `m` is pulled towards zero by `PULL × m / (4^SPREAD × scale² + m²)`, up to a limit.
const PULL: f32 = 1.75;
const SPREAD: f32 = 1.66;
const LARGEST_PULL: f32 = 0.3;
/// The odd quantizer has zero too. That crowds its middle, whose points are rarer and so dearer.
const ZERO_COST: f32 = 0.55;
const ONE_COST: f32 = 0.06;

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
                let mut spare = paths;
                for (stretch, choices) in choices.chunks_mut(STRETCH).enumerate() {
                    for (step, costs) in branches[..choices.len()].iter_mut().enumerate() {
                        let at = first + (stretch * STRETCH + step) * lanes.count;
                        let low = self.aim(s, at);
                        let high = if partner == 0 { low } else { self.aim(s, at + partner) };
                        *costs = quarters(s, low, high);
                    }
                    // Two steps a turn, so that the costs go to and fro and are never copied.
                    let (pairs, rest) = choices.as_chunks_mut();
                    for (branches, [first, second]) in
                        branches.as_chunks::<2>().0.iter().zip(&mut *pairs)
                    {
                        *first = extend(s, &paths, &branches[0], &mut spare);
                        *second = extend(s, black_box(&spare), &branches[1], &mut paths);
                        black_box(&mut paths);
                    }
                    if let [last] = rest {
                        *last = extend(s, &paths, &branches[2 * pairs.len()], &mut spare);
                        paths = spare;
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

/// What the trellis needs to know about a vector of values.
#[derive(Clone, Copy)]
struct Aim<S: Simd> {
    /// In fixed point.
    magnitude: S::I32,
    /// The cost of the odd quantizer's zero.
    zero: S::I32,
    /// What each quantizer's odd indices cost on top of their error.
    extras: [S::I32; 2],
}

/// The cost of the best index in each quarter of the grid, at place `2 × quantizer + parity`.
#[inline(always)]
fn quarters<S: Simd>(s: S, low: Aim<S>, high: Aim<S>) -> Costs<S, 4> {
    // A quarter has every fourth point. With four steps to a word, distances wrap round to them.
    let turn =
        s.or(s.low_bits(s.shl(low.magnitude, 14 - POINT), 16), s.shl(high.magnitude, 30 - POINT));
    let after = s.add_i(turn, s.splat_i(0x4000_4000));
    let two = s.splat_i(0x8000_8000_u32 as i32);
    let mut costs = [turn, s.xor(turn, two), after, s.xor(after, two)];
    for cost in &mut costs {
        *cost =
            s.mul_high_words(s.mul_high_words(*cost, *cost), s.splat_i(0x10_0010 * UNIT as i32));
    }
    costs[2] = s.min_words(costs[2], s.or(low.zero, s.shl(high.zero, 16)));
    for odd in 0..2 {
        let extra = s.or(low.extras[odd], s.shl(high.extras[odd], 16));
        costs[2 * odd + 1] = s.add_words(costs[2 * odd + 1], extra);
    }
    costs
}

impl Viterbi<'_> {
    /// Larger indices take more bits, and for a rate that is close to linear nearby, weighing it
    /// is the same as pulling the value towards zero. The result waits in `indices`.
    #[inline(always)]
    fn aim<S: Simd>(&mut self, s: S, at: usize) -> Aim<S> {
        // A float's bits are close to its logarithm, so this is the class's scale, squared.
        let octave = (2 << 23) as f32;
        let class = s.to_f32(s.widen_u8(s.read(self.classes, at)));
        let growth = s.mul(class, s.splat(self.scales.1 * octave));
        let spread = s.round(s.add(growth, s.splat((self.scales.0 + SPREAD + 63.5) * octave)));
        // The slope of the rate under Student's distribution, which trusts no scale too far.
        let value = s.abs(s.read(self.values, at));
        let pull =
            s.div(s.mul(value, s.splat(PULL)), s.add(s.with_bits(spread), s.mul(value, value)));
        let aim = s.max(s.sub(value, s.min(pull, s.splat(LARGEST_PULL))), s.splat(0.0));
        let magnitude = s.round(s.mul(aim, s.splat((1 << POINT) as f32)));
        s.write(magnitude, self.indices, at);

        // A charge on pruned weights would drive every path to the one state that zeros never leave.
        let charge = s.min(s.splat(ZERO_COST), s.mul(value, s.splat(8.0)));
        let zero = s.min(s.add(s.mul(aim, aim), charge), s.splat(8.0));
        let barred =
            s.and(s.sar(s.sub_i(s.bits(value), s.splat_i(1)), 31), s.splat_i(BARRED.into()));
        let is_one = s.sar(s.sub_i(magnitude, s.splat_i(3 << POINT)), 31);
        let one = s.and(is_one, s.splat_i((ONE_COST * UNIT) as i32));
        Aim {
            magnitude,
            zero: s.round(s.mul(zero, s.splat(UNIT))),
            extras: [barred, s.or(barred, one)],
        }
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
            let (value, aim) = (s.read(self.values, at), s.read(self.indices, at));
            let offset = s.shl(s.sub_i(s.shl(parity, 1), odd), POINT);
            let fours = s.shr(s.sub_i(s.add_i(aim, s.splat_i(2 << POINT)), offset), POINT + 2);
            // Below this, zero is cheaper than the point at 3.
            let near_zero =
                s.gt_i(s.splat_i(((1.5 - ZERO_COST / 6.0) * (1 << POINT) as f32) as i32), aim);
            let index = s.select_i(near_zero, parity, s.or(s.shl(fours, 1), parity));
            let point = s.max_i(s.sub_i(s.shl(index, 1), odd), s.splat_i(0));
            let error = s.sub(s.abs(value), s.to_f32(point));
            let index = s.negate_where(s.bits(value), index);
            s.write(s.select(in_use, s.mul(error, error), value), self.values, at);
            s.write(s.select_i(in_use, index, aim), self.indices, at);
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
    next: &mut Costs<S, STATES>,
) -> Costs<S, 2> {
    let (branches, mut choices) = (*branches, [s.splat_i(0); 2]);
    // Unrolled, so that every state is a constant.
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
    each!(0 16 1 17 2 18 3 19 4 20 5 21 6 22 7 23 8 24 9 25 10 26 11 27 12 28 13 29 14 30 15 31);
    choices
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
    let mut states = [0; 2 * LANES];
    for (number, costs) in (0..STATES as i16).zip(&paths).rev() {
        for (state, &cost) in states.iter_mut().zip(costs) {
            *state = if cost == 0 { number } else { *state };
        }
    }
    states
}
