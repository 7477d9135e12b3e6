//! The state machine of trellis-coded quantization, which entropy coders follow as a context.
//!
//! An even state quantizes to the even points of the grid, an odd state to the odd points and
//! zero. The parity of each index chooses the next state. Every lane starts in state 0.

use crate::simd::Simd;

pub(crate) const STATES: usize = 32;
/// Ungerboeck's parity checks for 32 states, 45 and 10 in octal, less their lowest bit.
pub(crate) const FEEDBACK: usize = 0o45 >> 1;
pub(crate) const INPUT: usize = 0o10 >> 1;

#[inline(always)]
pub(crate) const fn next(state: i32, index: i32) -> i32 {
    (state >> 1) ^ (-(state & 1) & FEEDBACK as i32) ^ ((index & 1) * INPUT as i32)
}

/// [`next`] for each lane.
#[inline(always)]
pub(crate) fn advance<S: Simd>(s: S, state: S::I32, index: S::I32) -> S::I32 {
    let feedback = s.and(s.sar(s.shl(state, 31), 31), s.splat_i(FEEDBACK as i32));
    let input = s.shl(s.low_bits(index, 1), INPUT.ilog2());
    s.xor(s.xor(s.shr(state, 1), feedback), input)
}

/// The point of the grid that `index` stands for in `state`.
#[inline(always)]
pub(crate) fn point(state: i32, index: i32) -> i32 {
    index.wrapping_mul(2).wrapping_sub(index.signum() & -(state & 1))
}

/// The parity of the index whose point is `point`, in either quantizer.
pub(crate) fn parity_of(point: i32) -> u8 {
    (point.unsigned_abs().div_ceil(2) % 2) as u8
}

/// Turns `indices` into their points. They start at the first lane, and `states` has one for each.
#[inline(always)]
pub(crate) fn follow(states: &mut [i32], indices: &mut [i32]) {
    for step in indices.chunks_mut(states.len()) {
        for (index, state) in step.iter_mut().zip(&mut *states) {
            (*index, *state) = (point(*state, *index), next(*state, *index));
        }
    }
}
