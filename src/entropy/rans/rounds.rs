//! How a run's values are dealt to its coders.
//!
//! Each operation of a coder waits for the last, so a processor is kept busy only by several
//! vectors of them. A *step* is one value for each lane, a *round* is three steps, and each value
//! of a round has a coder of its own.

use crate::entropy::lanes::{Lanes, MOST_LANES};
use crate::simd::{ByteSimd, ROW};

/// An index's parity reaches the trellis's choice of quantizer three steps later, so no more steps
/// than this can be decoded side by side.
pub(super) const STEPS: usize = 3;
/// The most values in a round.
pub(super) const LONGEST: usize = STEPS * MOST_LANES;
/// The cache lines that they fill as f32.
pub(super) const LINES: usize = LONGEST * size_of::<f32>() / 64;
/// A step fills this many of the narrowest registers.
pub(super) const MOST_REGISTERS: usize = MOST_LANES / ROW;

/// One `T` for each step of each register.
pub(super) type PerRegister<T> = [[T; STEPS]; MOST_REGISTERS];

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Rounds {
    lanes: usize,
}

impl Rounds {
    pub const FULL: Self = Self { lanes: MOST_LANES };

    /// For a run of `len` values.
    pub fn of(len: usize) -> Self {
        Self { lanes: Lanes::of(len).count }
    }

    /// The bound changes nothing, but spares kernels their checks of each place.
    #[inline(always)]
    pub fn lanes(self) -> usize {
        self.lanes.min(MOST_LANES)
    }

    /// The values in a round.
    #[inline(always)]
    pub fn coders(self) -> usize {
        self.lanes() * STEPS
    }

    /// The registers that a step takes.
    #[inline(always)]
    pub fn registers<B: ByteSimd>(self) -> usize {
        self.lanes.div_ceil(B::WIDTH).clamp(1, MOST_LANES / B::WIDTH)
    }

    /// All ones in the lanes of a register that hold no value, and zero in the others. `left` values
    /// are left from its first lane on.
    #[inline(always)]
    pub fn idle<B: ByteSimd>(self, b: B, left: usize) -> B::V {
        const IDLE: &[u8] = [[0; MOST_LANES], [u8::MAX; MOST_LANES]].as_flattened();
        b.read(IDLE, MOST_LANES - left.min(self.lanes()))
    }

    /// Where a register's values start in their round.
    #[inline(always)]
    pub fn place<B: ByteSimd>(self, step: usize, register: usize) -> usize {
        step * self.lanes() + register * B::WIDTH
    }
}

/// Repeats `$body` for each register of a round, `forwards` or `backwards`. The steps are unrolled,
/// so that wide back ends keep everything in registers.
macro_rules! each_register {
    (forwards: $($rest:tt)*) => { each_register!([0 1 2] into_iter $($rest)*) };
    (backwards: $($rest:tt)*) => { each_register!([2 1 0] rev $($rest)*) };
    ([$($number:literal)*] $order:ident $step:ident, $register:ident in $rounds:expr => $body:block) => {$(
        let $step: usize = std::convert::identity($number);
        for $register in (0..$rounds.registers::<B>()).$order() $body
    )*};
}
pub(super) use each_register;
