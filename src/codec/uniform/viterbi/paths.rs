//! The cheapest path into each state, in 32 trellises at once.

use bytemuck::{cast, cast_mut};

use super::costs::BARRED;
use crate::entropy::trellis::{FEEDBACK, INPUT, STATES};
use crate::simd::{LANES, Simd};

/// One cost for each state, or each quarter of the grid. Each 16-bit word serves one trellis.
pub type Costs<S, const N: usize> = [<S as Simd>::I32; N];

/// Takes each state's cheaper way in. Bit `state % 16` of word `state / 16` of the choices is the
/// parity of that way's index.
#[inline(always)]
pub fn extend<S: Simd>(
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

/// Follows one step's `choices` back from `state`, in the trellises of the low or the high `word`.
/// Returns the state before, whether that is odd, and the parity of the index between them.
#[inline(always)]
pub fn step_back<S: Simd>(
    s: S,
    &[low, high]: &Costs<S, 2>,
    word: usize,
    state: S::I32,
) -> (S::I32, S::I32, S::I32) {
    let parities = match word {
        0 => s.or(s.low_bits(low, 16), s.shl(high, 16)),
        _ => s.or(s.shr(low, 16), s.and(high, s.splat_i(-1 << 16))),
    };
    let parity = s.low_bits(s.shr_each(parities, state), 1);
    // Only the feedback from an odd state sets the top bit.
    let odd = s.shr(state, STATES.ilog2() - 1);
    let feedback = s.and(s.sub_i(s.splat_i(0), odd), s.splat_i(FEEDBACK as i32));
    let shifted = s.xor(s.xor(state, feedback), s.shl(parity, INPUT.ilog2()));
    (s.or(s.shl(shifted, 1), odd), odd, parity)
}

/// One number for each trellis.
pub type Words = [i16; 2 * LANES];

/// Of `states`, those of the trellises in the low or the high `word`.
#[inline(always)]
pub fn states_of<S: Simd>(s: S, states: &Words, word: usize) -> S::I32 {
    s.load_i(&std::array::from_fn(|lane| states[2 * lane + word].into()))
}

/// Paths that must start in these `states`.
#[inline(always)]
pub fn starting_in<S: Simd>(states: &Words) -> Costs<S, STATES> {
    let mut paths = [[BARRED; 2 * LANES]; STATES];
    for (word, &state) in states.iter().enumerate() {
        paths[state as usize][word] = 0;
    }
    cast(paths)
}

/// Lowers each trellis's costs until its best is zero.
#[inline(always)]
pub fn reduce<S: Simd>(paths: &mut Costs<S, STATES>) {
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
pub fn cheapest<S: Simd>(paths: &Costs<S, STATES>) -> Words {
    let paths: [Words; STATES] = cast(*paths);
    let mut states = [0; 2 * LANES];
    for (number, costs) in (0..STATES as i16).zip(&paths).rev() {
        for (state, &cost) in states.iter_mut().zip(costs) {
            *state = if cost == 0 { number } else { *state };
        }
    }
    states
}
