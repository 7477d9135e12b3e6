//! The state machine of trellis-coded quantization, which entropy coders follow as a context.
//!
//! An even state quantizes to the even points of the grid, an odd state to the odd points and
//! zero. The parity of each index chooses the next state. Every lane starts in state 0.

use crate::simd::Simd;

pub(crate) const STATES: usize = 32;
/// Ungerboeck's parity checks for 32 states, 45 and 10 in octal, less their lowest bit.
pub(crate) const FEEDBACK: usize = 0o45 >> 1;
pub(crate) const INPUT: usize = 0o10 >> 1;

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
pub(crate) fn point(state: i32, index: i32) -> i32 {
    index.wrapping_mul(2).wrapping_sub(index.signum() & -(state & 1))
}
