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

/// What the caller knows about the next value. Encoder and decoder must be told the same.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    /// Which of a trellis's two quantizers made the value.
    pub quantizer: bool,
    /// The expected magnitude, up to a factor that is constant over the chunk, from 2⁻³² to 2³².
    pub scale: f32,
}

impl Context {
    /// For a caller that knows nothing.
    pub const NONE: Self = Self { quantizer: false, scale: 1.0 };
}

/// The base-2 logarithms of the memories that the magnitude tracker can have.
const WINDOWS: RangeInclusive<u8> = 1..=24;
/// The biased exponents that its first mean can have.
const EXPONENTS: RangeInclusive<u8> = 64..=192;

/// The tracker's first mean is stored as an f32's exponent alone.
fn mean_from(exponent: u8) -> f32 {
    f32::from_bits(u32::from(exponent) << 23)
}
