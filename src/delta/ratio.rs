//! Values as ratios to their base, for a codec whose errors are relative.

use crate::tensor::convert::{finish, floats};
use crate::{Dtype, simd};

/// A base outside this range is no use as a divisor, since the ratio might not be an f32.
const DIVISORS: [f32; 2] = [1.0 / (1_u128 << 80) as f32, (1_u64 << 40) as f32];

#[inline(always)]
fn divisor(base: f32) -> f32 {
    if (base.abs() >= DIVISORS[0]) & (base.abs() <= DIVISORS[1]) { base } else { 1.0 }
}

/// Divides the f32 in `values` by `base`. A ratio that vanishes becomes NaN, so that the tensor is
/// kept exact.
pub(super) fn divide(values: &mut [u8], base: &[u8], dtype: Dtype) {
    let base = &floats(dtype, base)[..];
    simd::vectorized(
        #[inline(always)]
        || {
            for (bytes, &base) in values.as_chunks_mut().0.iter_mut().zip(base) {
                let value = f32::from_le_bytes(*bytes);
                let ratio = value / divisor(base);
                *bytes =
                    if (ratio == 0.0) & (value != 0.0) { f32::NAN } else { ratio }.to_le_bytes();
            }
        },
    );
}

/// The inverse of [`divide`], in `dtype`.
pub(super) fn multiply(ratios: &[u8], base: &[u8], dtype: Dtype, out: &mut [u8]) {
    let values = &mut floats(dtype, base)[..];
    simd::vectorized(
        #[inline(always)]
        || {
            for (value, ratio) in values.iter_mut().zip(ratios.as_chunks().0) {
                *value = f32::from_le_bytes(*ratio) * divisor(*value);
            }
        },
    );
    finish(values, dtype, out);
}
