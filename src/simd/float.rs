//! Moving f32, f16 and bf16 between bytes of any alignment and f32 vectors.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::{LANES, Simd};

/// A storage type that kernels convert in registers.
pub(crate) trait Float {
    /// Bytes a value.
    const SIZE: usize;
    /// Bytes a vector.
    const VECTOR: usize = Self::SIZE * LANES;
    /// The largest finite value.
    const MAX: f32;
    type Packed<S: Simd>: Pod;

    fn unpack<S: Simd>(s: S, packed: Self::Packed<S>) -> S::F32;

    /// Rounds to nearest. Ties go to even, but away from zero for bf16, which takes half the work.
    /// `values` holds no NaN.
    fn pack<S: Simd>(s: S, values: S::F32) -> Self::Packed<S>;

    /// Adjusts `values` so that [`Self::pack`] rounds all ties to even.
    #[inline(always)]
    fn ties_to_even<S: Simd>(_: S, values: S::F32) -> S::F32 {
        values
    }

    /// Reads vector number `index` of `bytes`.
    #[inline(always)]
    fn load<S: Simd>(s: S, bytes: &[u8], index: usize) -> S::F32 {
        Self::unpack(s, pod_read_unaligned(&bytes[index * Self::VECTOR..][..Self::VECTOR]))
    }

    /// Reads fewer values than a vector holds; the other lanes are zero.
    #[inline(always)]
    fn load_partial<S: Simd>(s: S, bytes: &[u8]) -> S::F32 {
        let mut padded = [0; 4 * LANES];
        padded[..bytes.len()].copy_from_slice(bytes);
        Self::load(s, &padded, 0)
    }

    /// Writes vector number `index` of `out`.
    #[inline(always)]
    fn store<S: Simd>(s: S, values: S::F32, out: &mut [u8], index: usize) {
        out[index * Self::VECTOR..][..Self::VECTOR]
            .copy_from_slice(bytes_of(&Self::pack(s, values)));
    }

    /// Writes as many of the first lanes as `out` holds.
    #[inline(always)]
    fn store_partial<S: Simd>(s: S, values: S::F32, out: &mut [u8]) {
        out.copy_from_slice(&bytes_of(&Self::pack(s, values))[..out.len()]);
    }

    /// As [`Self::store`], through [`Simd::stream`].
    #[inline(always)]
    fn stream<S: Simd>(s: S, values: S::F32, out: &mut [u8], index: usize) {
        s.stream(Self::pack(s, values), &mut out[index * Self::VECTOR..][..Self::VECTOR]);
    }

    /// Brings values, infinities included, into this type's finite range.
    #[inline(always)]
    fn saturate<S: Simd>(s: S, values: S::F32) -> S::F32 {
        s.max(s.min(values, s.splat(Self::MAX)), s.splat(-Self::MAX))
    }
}

pub(crate) struct F32;
pub(crate) struct F16;
pub(crate) struct Bf16;

impl Float for F32 {
    const SIZE: usize = 4;
    const MAX: f32 = f32::MAX;
    type Packed<S: Simd> = S::F32;

    #[inline(always)]
    fn unpack<S: Simd>(_: S, packed: S::F32) -> S::F32 {
        packed
    }

    #[inline(always)]
    fn pack<S: Simd>(_: S, values: S::F32) -> S::F32 {
        values
    }
}

impl Float for F16 {
    const SIZE: usize = 2;
    const MAX: f32 = half::f16::MAX.to_f32_const();
    type Packed<S: Simd> = [u16; LANES];

    #[inline(always)]
    fn unpack<S: Simd>(s: S, packed: [u16; LANES]) -> S::F32 {
        s.widen_f16(packed)
    }

    #[inline(always)]
    fn pack<S: Simd>(s: S, values: S::F32) -> [u16; LANES] {
        s.narrow_f16(values)
    }
}

impl Float for Bf16 {
    const SIZE: usize = 2;
    const MAX: f32 = half::bf16::MAX.to_f32_const();
    type Packed<S: Simd> = [u16; LANES];

    #[inline(always)]
    fn unpack<S: Simd>(s: S, packed: [u16; LANES]) -> S::F32 {
        s.with_bits(s.raise_u16(packed))
    }

    #[inline(always)]
    fn pack<S: Simd>(s: S, values: S::F32) -> [u16; LANES] {
        s.upper_u16(s.add_i(s.bits(values), s.splat_i(0x8000)))
    }

    #[inline(always)]
    fn ties_to_even<S: Simd>(s: S, values: S::F32) -> S::F32 {
        let odd = s.and(s.shr(s.bits(values), 16), s.splat_i(1));
        s.with_bits(s.add_i(s.bits(values), s.sub_i(odd, s.splat_i(1))))
    }
}

/// Evaluates `$body` with `$float` naming the [`Float`] of `$dtype`, which is f32, f16 or bf16.
macro_rules! with_float {
    ($dtype:expr, $float:ident => $body:expr) => {
        match $dtype {
            $crate::Dtype::F16 => {
                type $float = $crate::simd::F16;
                $body
            }
            $crate::Dtype::BF16 => {
                type $float = $crate::simd::Bf16;
                $body
            }
            other => {
                debug_assert_eq!(other, $crate::Dtype::F32);
                type $float = $crate::simd::F32;
                $body
            }
        }
    };
}
pub(crate) use with_float;
