//! Powers and logarithms from IEEE operations alone. Those of the system's library differ in their
//! last bits between machines, and so would the bytes.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// Scales and step factors are logarithms, with this many units to an octave.
pub(crate) const EIGHTHS: f64 = 8.0;
/// Rounding to a unit adds a variance of the unit's square over this.
pub(crate) const ROUNDING_DIVISOR: f64 = 12.0;

/// 2 to the power `eighths / 8`, for `eighths` from −1022 to 1023.
pub(crate) fn exp2_eighths(eighths: i32) -> f64 {
    debug_assert!((-1022..=1023).contains(&eighths));
    f64::from_bits(((eighths + 1023) as u64) << 52).sqrt().sqrt().sqrt()
}

/// The base-2 logarithm of a positive, normal number, within 10⁻⁷.
#[inline]
pub(crate) fn log2(value: f64) -> f64 {
    let exponent = (value.to_bits() as i64 - FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let mantissa = f64::from_bits((value.to_bits() as i64).wrapping_sub(exponent << 52) as u64);
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let zz = z * z;
    let series = 1.0 + zz * (1.0 / 3.0 + zz * (1.0 / 5.0 + zz * (1.0 / 7.0)));
    exponent as f64 + 2.0 * LOG2_E * z * series
}

/// As [`log2`], within 10⁻⁵, and written so that a loop over it becomes vector instructions.
#[inline(always)]
pub(crate) fn log2_f32(value: f32) -> f32 {
    const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
    let bits = value.to_bits() as i32;
    let exponent = bits.wrapping_sub((FRAC_1_SQRT_2 as f32).to_bits() as i32) >> MANTISSA_BITS;
    let mantissa = f32::from_bits(bits.wrapping_sub(exponent << MANTISSA_BITS) as u32);
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let zz = z * z;
    exponent as f32 + 2.0 * LOG2_E as f32 * z * (1.0 + zz * (1.0 / 3.0 + zz * (1.0 / 5.0)))
}

/// One of each `stride` things of `count`, but for a last, partial lot. The golden ratio picks it, so
/// that no period in the things can hide from the sample.
#[inline(always)]
pub(crate) fn scattered(count: usize, stride: usize) -> impl Iterator<Item = usize> {
    const GOLDEN: u32 = 0x9e37_79b9;
    (0..count / stride).map(move |lot| {
        lot * stride + ((u64::from(GOLDEN.wrapping_mul(lot as u32)) * stride as u64) >> 32) as usize
    })
}

/// The nearest integer, without the library call that `f64::round` is on a baseline x86 CPU.
#[inline]
pub(crate) fn nearest(value: f64) -> i32 {
    (value + 0.5_f64.copysign(value)) as i32
}
