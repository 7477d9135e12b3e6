//! What stands between a tensor's values and those that its codec sees.

use std::marker::PhantomData;

use crate::Dtype;
use crate::common::scratch::Scratch;
use crate::simd::{self, F32, Float, Kernel, Simd, with_float};
use crate::tensor::Layout;
use crate::tensor::convert::convert;

/// Lossy codecs see f64 and differences as f32. A lossless one sees the difference of the bit
/// patterns, folded so that small changes of either sign are small unsigned integers.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    dtype: Dtype,
    lossy: bool,
    pub delta: bool,
}

impl Form {
    pub fn new(dtype: Dtype, lossy: bool, delta: bool) -> Self {
        Self { dtype, lossy, delta }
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
        match (self.lossy, self.dtype) {
            (false, _) => bits::<false>(self.dtype.size(), values, base, out),
            (true, Dtype::F64) if self.delta => {
                let mut difference = Scratch::new(values.len());
                zip_with(values, base, &mut difference, |value: f64, base: f64| value - base);
                narrow(&difference, out);
            }
            (true, Dtype::F64) => narrow(values, out),
            (true, dtype) => with_float!(dtype, T => {
                simd::run(Combine::<T, T, F32, false> { values, base, out, types: PhantomData });
            }),
        }
    }

    /// The inverse of [`Self::prepare`].
    pub fn restore(self, coded: &[u8], base: &[u8], out: &mut [u8]) {
        match (self.lossy, self.dtype) {
            (false, _) => bits::<true>(self.dtype.size(), coded, base, out),
            (true, Dtype::F64) if self.delta => {
                zip_with(coded, base, out, |change: f32, base: f64| base + f64::from(change))
            }
            (true, Dtype::F64) => drop(convert(Dtype::F32, coded, Dtype::F64, out)),
            (true, dtype) => with_float!(dtype, T => {
                simd::run(Combine::<F32, T, T, true> { values: coded, base, out, types: PhantomData });
            }),
        }
    }
}

/// f64 as f32. Values that f32 cannot hold become non-finite, so the tensor is kept exact.
fn narrow(values: &[u8], out: &mut [u8]) {
    convert(Dtype::F64, values, Dtype::F32, out);
    let mut magnitudes = values.as_chunks().0.iter().map(|value| f64::from_le_bytes(*value).abs());
    if !magnitudes.clone().any(|value| value >= f32::MIN_POSITIVE.into())
        && magnitudes.any(|value| value > 0.0)
    {
        out[..4].copy_from_slice(&f32::NAN.to_le_bytes());
    }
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
    macro_rules! fold {
        ($word:ty) => {
            zip_with(values, base, out, |value: $word, base: $word| {
                if RESTORE {
                    return base.wrapping_add(value >> 1 ^ (value & 1).wrapping_neg());
                }
                let change = value.wrapping_sub(base);
                change << 1 ^ (change >> (<$word>::BITS - 1)).wrapping_neg()
            })
        };
    }
    simd::vectorized(
        #[inline(always)]
        move || match size {
            1 => fold!(u8),
            2 => fold!(u16),
            4 => fold!(u32),
            _ => fold!(u64),
        },
    );
}

/// `values ± base`, each in its own type.
struct Combine<'a, V, B, O, const ADD: bool> {
    values: &'a [u8],
    base: &'a [u8],
    out: &'a mut [u8],
    types: PhantomData<(V, B, O)>,
}

impl<V: Float, B: Float, O: Float, const ADD: bool> Combine<'_, V, B, O, ADD> {
    #[inline(always)]
    fn combine<S: Simd>(s: S, values: S::F32, base: S::F32) -> S::F32 {
        if ADD { O::saturate(s, s.add(values, base)) } else { s.sub(values, base) }
    }
}

impl<V: Float, B: Float, O: Float, const ADD: bool> Kernel for Combine<'_, V, B, O, ADD> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (values, base) =
            (self.values.chunks_exact(V::VECTOR), self.base.chunks_exact(B::VECTOR));
        let rest = Self::combine(
            s,
            V::load_partial(s, values.remainder()),
            B::load_partial(s, base.remainder()),
        );
        let mut out = self.out.chunks_exact_mut(O::VECTOR);
        for (index, ((values, base), out)) in values.zip(base).zip(&mut out).enumerate() {
            simd::prefetch(values, 8 << 10);
            simd::prefetch_page(self.values, index * V::VECTOR);
            O::store(s, Self::combine(s, V::load(s, values, 0), B::load(s, base, 0)), out, 0);
        }
        O::store_partial(s, rest, out.into_remainder());
    }
}
