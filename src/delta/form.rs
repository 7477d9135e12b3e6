//! What stands between a tensor's values and those that its codec sees.

use std::marker::PhantomData;

use super::ratio;
use super::word::{with_word, words};
use super::zeros::Zeros;
use crate::common::scratch::Scratch;
use crate::simd::{self, F32, Float, Kernel, Simd, with_float};
use crate::tensor::Layout;
use crate::tensor::convert::convert;
use crate::{Codec, Dtype};

/// A lossless delta lists its zeros if pruning made one of this many values zero.
const PRUNED: usize = 256;

/// Lossy codecs see f64 and differences as f32. A lossless one sees the difference of the bit
/// patterns, folded so that small changes of either sign are small unsigned integers. Where a
/// value is zero there is no difference, since the chunk lists its zeros. A codec whose errors are
/// relative sees ratios instead, and keeps the zeros itself.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub(super) dtype: Dtype,
    pub(super) lossy: bool,
    pub(super) relative: bool,
    pub delta: bool,
}

impl Form {
    pub fn new(dtype: Dtype, codec: Codec, delta: bool) -> Self {
        Self { dtype, lossy: codec.is_lossy(), relative: codec.is_relative(), delta }
    }

    pub fn is_identity(self) -> bool {
        !self.delta && self.coded() == self.dtype
    }

    /// The dtype that the codec sees.
    pub fn coded(self) -> Dtype {
        match (self.lossy, self.delta) {
            (true, delta) if delta || self.dtype == Dtype::F64 => Dtype::F32,
            (false, true) => {
                [Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64][self.dtype.size().ilog2() as usize]
            }
            _ => self.dtype,
        }
    }

    pub fn layout(self, layout: Layout) -> Layout {
        Layout { dtype: self.coded(), ..layout }
    }

    /// Makes what the codec sees. `base` is in the tensor's dtype, and is ignored unless a delta.
    pub fn prepare(self, values: &[u8], base: &[u8], out: &mut [u8]) {
        self.subtract(values, base, out);
    }

    /// As [`Self::prepare`]. It returns the zeros, if they are needed to restore the values.
    pub(super) fn subtract(self, values: &[u8], base: &[u8], out: &mut [u8]) -> Option<Zeros> {
        let size = self.dtype.size();
        let has_zeros = match (self.lossy, self.dtype) {
            (false, dtype) => {
                bits::<false>(size, values, base, out);
                dtype.is_float() && newly_zero(size, values, base) * PRUNED >= values.len() / size
            }
            (true, dtype) if self.relative => {
                match dtype {
                    Dtype::F64 => narrow(values, out),
                    _ => drop(convert(dtype, values, Dtype::F32, out)),
                }
                if self.delta {
                    ratio::divide(out, base, dtype);
                }
                false
            }
            (true, Dtype::F64) if self.delta => {
                let mut difference = Scratch::new(values.len());
                let subtract =
                    |value: f64, base: f64| if value == 0.0 { 0.0 } else { value - base };
                zip_with(values, base, &mut difference, subtract);
                narrow(&difference, out);
                words(values).any(|value: f64| value == 0.0)
            }
            (true, Dtype::F64) => {
                narrow(values, out);
                false
            }
            (true, dtype) => with_float!(dtype, T => {
                simd::run(Combine::<T, T, F32, false> { values, base, out, types: PhantomData })
            }),
        };
        let zeros = has_zeros.then(|| Zeros::find(size, values, base, !self.lossy))?;
        if !self.lossy {
            bits::<false>(size, values, &pruned(size, base, &zeros), out);
        }
        Some(zeros)
    }

    /// What a decoder will give for `values`, if a lossy codec gives it `coded`.
    pub fn restore(self, coded: &[u8], values: &[u8], base: &[u8], out: &mut [u8]) {
        let zeros = self.delta.then(|| Zeros::find(self.dtype.size(), values, base, false));
        self.add(coded, base, zeros.as_ref(), out);
    }

    /// The inverse of [`Self::subtract`].
    pub(super) fn add(self, coded: &[u8], base: &[u8], zeros: Option<&Zeros>, out: &mut [u8]) {
        let size = self.dtype.size();
        match (self.lossy, self.dtype) {
            (false, _) => {
                let pruned = zeros.map(|zeros| pruned(size, base, zeros));
                return bits::<true>(size, coded, pruned.as_deref().unwrap_or(base), out);
            }
            (true, dtype) if self.relative && self.delta => {
                ratio::multiply(coded, base, dtype, out)
            }
            (true, Dtype::F64) if !self.delta => drop(convert(Dtype::F32, coded, Dtype::F64, out)),
            (true, Dtype::F64) => {
                zip_with(coded, base, out, |change: f32, base: f64| base + f64::from(change))
            }
            (true, dtype) => with_float!(dtype, T => {
                simd::run(Combine::<F32, T, T, true> { values: coded, base, out, types: PhantomData });
            }),
        }
        zeros.inspect(|zeros| zeros.impose(size, base, out));
    }
}

/// The base with the zeros in it.
fn pruned(size: usize, base: &[u8], zeros: &Zeros) -> Scratch {
    let mut pruned = Scratch::new(base.len());
    pruned.copy_from_slice(base);
    zeros.impose(size, base, &mut pruned);
    pruned
}

/// The number of floats that are zero where their base is not.
fn newly_zero(size: usize, values: &[u8], base: &[u8]) -> usize {
    simd::vectorized(
        #[inline(always)]
        move || {
            with_word!(size, W => {
                let pairs = words::<W>(values).zip(words::<W>(base));
                pairs.map(|(value, base)| u32::from((value << 1 == 0) & (base << 1 != 0))).sum::<u32>()
            })
        },
    ) as usize
}

/// f64 as f32. Values that f32 cannot hold become non-finite, so the tensor is kept exact.
fn narrow(values: &[u8], out: &mut [u8]) {
    convert(Dtype::F64, values, Dtype::F32, out);
    let is_too_small = |value: f64| value != 0.0 && value.abs() < f32::MIN_POSITIVE.into();
    if words(values).any(is_too_small) {
        mark_unfit(out);
    }
}

fn mark_unfit(floats: &mut [u8]) {
    floats[..4].copy_from_slice(&f32::NAN.to_le_bytes());
}

#[inline(always)]
fn zip_with<A: bytemuck::Pod, B: bytemuck::Pod>(
    a: &[u8],
    b: &[u8],
    out: &mut [u8],
    f: impl Fn(A, B) -> B,
) {
    let inputs = a.chunks_exact(size_of::<A>()).zip(b.chunks_exact(size_of::<B>()));
    for ((a, b), out) in inputs.zip(out.chunks_exact_mut(size_of::<B>())) {
        out.copy_from_slice(bytemuck::bytes_of(&f(
            bytemuck::pod_read_unaligned(a),
            bytemuck::pod_read_unaligned(b),
        )));
    }
}

/// Makes or undoes the differences of bit patterns of `size` bytes.
fn bits<const RESTORE: bool>(size: usize, values: &[u8], base: &[u8], out: &mut [u8]) {
    simd::vectorized(
        #[inline(always)]
        move || {
            with_word!(size, W => zip_with(values, base, out, |value: W, base: W| {
                if RESTORE {
                    return base.wrapping_add(value >> 1 ^ (value & 1).wrapping_neg());
                }
                let change = value.wrapping_sub(base);
                change << 1 ^ (change >> (W::BITS - 1)).wrapping_neg()
            }));
        },
    );
}

/// `values ± base`, each in its own type. A subtraction says whether any value was zero.
struct Combine<'a, V, B, O, const ADD: bool> {
    values: &'a [u8],
    base: &'a [u8],
    out: &'a mut [u8],
    types: PhantomData<(V, B, O)>,
}

impl<V: Float, B: Float, O: Float, const ADD: bool> Combine<'_, V, B, O, ADD> {
    #[inline(always)]
    fn combine<S: Simd>(s: S, values: S::F32, base: S::F32, least: &mut S::I32) -> S::F32 {
        if ADD {
            return O::saturate(s, s.add(values, base));
        }
        let magnitudes = s.bits(s.abs(values));
        *least = s.min_i(*least, magnitudes);
        s.select(s.gt_i(magnitudes, s.splat_i(0)), s.sub(values, base), s.splat(0.0))
    }
}

impl<V: Float, B: Float, O: Float, const ADD: bool> Kernel for Combine<'_, V, B, O, ADD> {
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> bool {
        let (values, base) =
            (self.values.chunks_exact(V::VECTOR), self.base.chunks_exact(B::VECTOR));
        let (left, mut least) = (values.remainder(), s.splat_i(1));
        let rest = Self::combine(
            s,
            V::load_partial(s, left),
            B::load_partial(s, base.remainder()),
            &mut least,
        );
        // The padding's zeros do not count.
        let ends_with_zeros = s.lanes_i(least)[..left.len() / V::SIZE].contains(&0);
        least = s.splat_i(1);
        let mut out = self.out.chunks_exact_mut(O::VECTOR);
        for (index, ((values, base), out)) in values.zip(base).zip(&mut out).enumerate() {
            simd::prefetch(values, 8 << 10);
            simd::prefetch_page(self.values, index * V::VECTOR);
            let (values, base) = (V::load(s, values, 0), B::load(s, base, 0));
            O::store(s, Self::combine(s, values, base, &mut least), out, 0);
        }
        O::store_partial(s, rest, out.into_remainder());
        ends_with_zeros || s.lanes_i(least).contains(&0)
    }
}
