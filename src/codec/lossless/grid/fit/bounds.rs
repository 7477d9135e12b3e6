//! What a rounded value says of the number that it came from.

use crate::Dtype;

/// A floating-point type.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// The stored bits of its mantissa.
    pub bits: u32,
    /// Half the spacing of its subnormals.
    pub least_error: f64,
}

impl Precision {
    pub fn of(dtype: Dtype) -> Self {
        let (bits, least_normal) = match dtype {
            Dtype::F16 => (10, half::f16::MIN_POSITIVE.to_f64()),
            Dtype::BF16 => (7, f32::MIN_POSITIVE.into()),
            _ => (23, f32::MIN_POSITIVE.into()),
        };
        Self { bits, least_error: least_normal / f64::from(2_u32 << bits) }
    }

    /// The largest error of rounding, as a share of the value.
    #[inline(always)]
    pub fn error(self) -> f64 {
        1.0 / f64::from(2_u32 << self.bits)
    }

    /// The least and the most that round to `magnitude`. Ties do so only if it is even.
    #[inline(always)]
    pub fn around(self, magnitude: f32) -> (f64, f64) {
        // More than the error of a division, and far less than an f32 can show.
        const OPEN: u64 = 1 << 12;
        let (value, unit) = (f64::from(magnitude), f64::MANTISSA_DIGITS - 1 - self.bits);
        let reach = (1 << (unit - 1)) - OPEN * (value.to_bits() >> unit & 1);
        let (low, high) = (value.to_bits().saturating_sub(reach), value.to_bits() + reach);
        (
            lesser(f64::from_bits(low), value - self.least_error),
            greater(f64::from_bits(high), value + self.least_error),
        )
    }

    /// `value`, which is not negative, rounded to nearest. Subnormals keep all their bits.
    #[inline(always)]
    pub fn round(self, value: f32) -> f32 {
        let (dropped, bits) = (f32::MANTISSA_DIGITS - 1 - self.bits, value.to_bits());
        let half = ((1 << dropped) - 1 + (bits >> dropped & 1)) >> 1;
        f32::from_bits((bits + half) >> dropped << dropped)
    }
}

// Unlike `min` and `max`, these need no care for NaN, and so take one instruction.
#[inline(always)]
pub(super) fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

#[inline(always)]
pub(super) fn greater<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

/// The least and the most of some finite values. As integers, they are compared many at a time.
#[inline(always)]
pub(super) fn ends(values: &[f32]) -> (f32, f32) {
    let ordered = |bits: i32| bits ^ (bits >> 31 & i32::MAX);
    let keys = values.iter().map(|value| ordered(value.to_bits() as i32));
    let (least, most) =
        keys.fold((i32::MAX, i32::MIN), |(least, most), key| (least.min(key), most.max(key)));
    (f32::from_bits(ordered(least) as u32), f32::from_bits(ordered(most) as u32))
}

/// The finite f32 of fewest bits from `low` to `high`, if there is any.
#[inline(always)]
pub(super) fn simplest(low: f64, high: f64) -> Option<f32> {
    if low <= 0.0 && high >= 0.0 {
        return Some(0.0);
    }
    let (sign, low, high) = if high < 0.0 { (-1.0, -high, -low) } else { (1.0, low, high) };
    let first = (low as f32).to_bits() + u32::from(f64::from(low as f32) < low);
    let last = ((high as f32).to_bits()).saturating_sub(u32::from(f64::from(high as f32) > high));
    if !(low > 0.0 && first <= last && last <= f32::MAX.to_bits()) {
        return None;
    }
    let free = ((first - 1) ^ last).ilog2();
    Some(sign * f32::from_bits(last >> free << free))
}
