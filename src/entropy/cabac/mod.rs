//! Context-adaptive binary arithmetic coding of integers, with DeepCABAC's binarization: a zero
//! flag, a sign, a run of "greater than" flags and an Exp-Golomb remainder.
//!
//! Each call codes one chunk, which needs no tables and nothing from any other chunk.

mod arithmetic;
mod decode;
mod encode;
mod model;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

pub(crate) use decode::decode;
pub(crate) use encode::encode;

/// What the caller knows about each value. Encoder and decoder must be told the same.
pub(crate) trait Contexts {
    /// The expected magnitude of value number `at`, up to a factor that is constant over the
    /// chunk, from 2⁻³² to 2³².
    fn scale(&self, at: usize) -> f32;

    /// Which of a trellis's two quantizers made the value that follows `before`. It is called once
    /// a value, in order.
    fn quantizer(&mut self, before: &[i32]) -> bool;
}

impl<S: Fn(usize) -> f32, Q: FnMut(&[i32]) -> bool> Contexts for (S, Q) {
    #[inline(always)]
    fn scale(&self, at: usize) -> f32 {
        self.0(at)
    }

    #[inline(always)]
    fn quantizer(&mut self, before: &[i32]) -> bool {
        self.1(before)
    }
}

/// The base-2 logarithms of the memories that the magnitude tracker can have.
const WINDOWS: RangeInclusive<u8> = 1..=24;
/// The biased exponents that its first mean can have.
const EXPONENTS: RangeInclusive<u8> = 64..=192;

/// The tracker's first mean is stored as an f32's exponent alone.
fn mean_from(exponent: u8) -> f32 {
    f32::from_bits(u32::from(exponent) << 23)
}
