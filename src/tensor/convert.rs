//! Conversion among f32, f16, bf16 and f64.

use std::marker::PhantomData;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Dtype;
use crate::common::scratch::Scratch;
use crate::simd::{self, Float, Kernel, Simd, with_float};

/// Converts `values` into `out`, which holds as many. Rounds to nearest, ties to even; f64 reaches
/// the 16-bit types through f32. Returns false if a finite value became infinite.
pub(crate) fn convert(from: Dtype, values: &[u8], to: Dtype, out: &mut [u8]) -> bool {
    match (from, to) {
        _ if from == to => {
            out.copy_from_slice(values);
            true
        }
        (Dtype::F64, Dtype::F32) => simd::vectorized(
            #[inline(always)]
            || {
                let mut fits = true;
                for (value, out) in values.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
                    let wide = f64::from_le_bytes(*value);
                    fits &= (wide as f32).is_finite() == wide.is_finite();
                    *out = (wide as f32).to_le_bytes();
                }
                fits
            },
        ),
        (Dtype::F32, Dtype::F64) => simd::vectorized(
            #[inline(always)]
            || {
                for (value, out) in values.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
                    *out = f64::from(f32::from_le_bytes(*value)).to_le_bytes();
                }
                true
            },
        ),
        (Dtype::F64, _) | (_, Dtype::F64) => {
            let mut single = Scratch::<f32>::new(values.len() / from.size());
            convert(from, values, Dtype::F32, cast_slice_mut(&mut single))
                & convert(Dtype::F32, cast_slice(&single), to, out)
        }
        _ => with_float!(from, A => with_float!(to, B => {
            simd::run(Convert::<A, B> { values, out, types: PhantomData })
        })),
    }
}

/// Float `values` as f32, into `out`, which holds as many.
pub(crate) fn to_f32(from: Dtype, values: &[u8], out: &mut [f32]) {
    convert(from, values, Dtype::F32, cast_slice_mut(out));
}

/// Float `values` as f32, in a new vector.
pub(crate) fn widen(from: Dtype, values: &[u8]) -> Vec<f32> {
    let mut floats = vec![0.0; values.len() / from.size()];
    to_f32(from, values, &mut floats);
    floats
}

/// Float `values` as f32, in a working buffer.
pub(crate) fn floats(from: Dtype, values: &[u8]) -> Scratch<f32> {
    let mut floats = Scratch::new(values.len() / from.size());
    to_f32(from, values, &mut floats);
    floats
}

/// A lossy codec's values in their stream's dtype, as the format *finishes* them: within its finite
/// range, and rounded. NaN stays NaN.
pub(crate) fn finish(values: &[f32], to: Dtype, out: &mut [u8]) {
    if to != Dtype::F64 {
        return with_float!(to, T => simd::run(Finish::<T> { values, out, float: PhantomData }));
    }
    for (value, out) in values.iter().zip(out.as_chunks_mut().0) {
        *out = f64::from(value.clamp(f32::MIN, f32::MAX)).to_le_bytes();
    }
}

/// A power of two that brings `magnitude` near 1, so that squares neither overflow nor vanish.
/// Scaling by it is exact.
#[inline(always)]
pub(crate) fn normaliser(magnitude: f32) -> f32 {
    let exponent = (magnitude.to_bits() >> 23 & 0xff).clamp(1, 250);
    f32::from_bits((254 - exponent) << 23)
}

struct Finish<'a, T> {
    values: &'a [f32],
    out: &'a mut [u8],
    float: PhantomData<T>,
}

impl<T: Float> Kernel for Finish<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let ((values, rest), mut out) =
            (self.values.as_chunks(), self.out.chunks_exact_mut(T::VECTOR));
        for (values, out) in values.iter().zip(&mut out) {
            T::store(s, Self::within_range(s, s.load(values)), out, 0);
        }
        let rest = Self::within_range(s, simd::F32::load_partial(s, cast_slice(rest)));
        T::store_partial(s, rest, out.into_remainder());
    }
}

impl<T: Float> Finish<'_, T> {
    #[inline(always)]
    fn within_range<S: Simd>(s: S, values: S::F32) -> S::F32 {
        let is_nan = s.gt_i(s.bits(s.abs(values)), s.splat_i(INFINITY));
        s.select(is_nan, s.splat(f32::NAN), T::saturate(s, values))
    }
}

struct Convert<'a, A, B> {
    values: &'a [u8],
    out: &'a mut [u8],
    types: PhantomData<(A, B)>,
}

const INFINITY: i32 = f32::INFINITY.to_bits() as i32;

impl<A: Float, B: Float> Kernel for Convert<'_, A, B> {
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> bool {
        let mut largest = s.splat_i(0);
        let mut values = self.values.chunks_exact(A::VECTOR);
        let mut out = self.out.chunks_exact_mut(B::VECTOR);
        for (values, out) in (&mut values).zip(&mut out) {
            simd::prefetch(values, 4096);
            B::store(s, Self::prepare(s, A::load(s, values, 0), &mut largest), out, 0);
        }
        let rest = Self::prepare(s, A::load_partial(s, values.remainder()), &mut largest);
        B::store_partial(s, rest, out.into_remainder());
        let rounded = s.lanes(B::unpack(s, B::pack(s, s.with_bits(largest))));
        rounded.iter().all(|value| value.is_finite())
    }
}

impl<A, B: Float> Convert<'_, A, B> {
    /// Notes the largest finite magnitude, and replaces each NaN by one that rounding keeps.
    #[inline(always)]
    fn prepare<S: Simd>(s: S, values: S::F32, largest: &mut S::I32) -> S::F32 {
        if B::SIZE == 4 {
            return values;
        }
        let magnitude = s.bits(s.abs(values));
        let finite = s.gt_i(s.splat_i(INFINITY), magnitude);
        *largest = s.max_i(*largest, s.select_i(finite, magnitude, s.splat_i(0)));
        let is_nan = s.gt_i(magnitude, s.splat_i(INFINITY));
        B::ties_to_even(s, s.select(is_nan, s.with_bits(s.splat_i(0x7fc0_0000)), values))
    }
}
