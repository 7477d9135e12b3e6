//! The AVX2 back end: a vector is two registers, one for each half.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast};

use super::vector::operations;
use super::{Kernel, LANES, Simd};

#[derive(Clone, Copy)]
struct Avx2;

pub(super) fn is_supported() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("f16c")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}

#[target_feature(enable = "avx2,f16c,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.run(Avx2)
}

type F = [__m256; 2];
type I = [__m256i; 2];

/// Applies an intrinsic to both halves. Arguments after `;` are the same for both.
macro_rules! both {
    ($f:ident($($a:expr),+ $(; $shared:expr)?)) => {
        [$f($($a[0]),+ $(, $shared)?), $f($($a[1]),+ $(, $shared)?)]
    };
}

/// The byte shuffle that transposes each 4×4 matrix of bytes.
pub(super) const TRANSPOSE: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];

impl Simd for Avx2 {
    type F32 = F;
    type I32 = I;
    type Mask = I;

    operations! { intrinsics:
        add(a: F, b: F) -> F = both!(_mm256_add_ps(a, b));
        sub(a: F, b: F) -> F = both!(_mm256_sub_ps(a, b));
        mul(a: F, b: F) -> F = both!(_mm256_mul_ps(a, b));
        min(a: F, b: F) -> F = both!(_mm256_min_ps(a, b));
        max(a: F, b: F) -> F = both!(_mm256_max_ps(a, b));
        sum(a: F) -> f32 = {
            let [low, high]: [__m128; 2] = cast(_mm256_add_ps(a[0], a[1]));
            let four = _mm_add_ps(low, high);
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
        half_butterfly(a: F) -> F = [_mm256_add_ps(a[0], a[1]), _mm256_sub_ps(a[0], a[1])];
        to_f32(a: I) -> F = both!(_mm256_cvtepi32_ps(a));

        add_i(a: I, b: I) -> I = both!(_mm256_add_epi32(a, b));
        sub_i(a: I, b: I) -> I = both!(_mm256_sub_epi32(a, b));
        and(a: I, b: I) -> I = both!(_mm256_and_si256(a, b));
        or(a: I, b: I) -> I = both!(_mm256_or_si256(a, b));
        xor(a: I, b: I) -> I = both!(_mm256_xor_si256(a, b));
        shl(a: I, bits: u32) -> I = both!(_mm256_sll_epi32(a; _mm_cvtsi32_si128(bits as i32)));
        shr(a: I, bits: u32) -> I = both!(_mm256_srl_epi32(a; _mm_cvtsi32_si128(bits as i32)));
        sar(a: I, bits: u32) -> I = both!(_mm256_sra_epi32(a; _mm_cvtsi32_si128(bits as i32)));
        max_i(a: I, b: I) -> I = both!(_mm256_max_epi32(a, b));
        half_butterfly_i(a: I) -> I = [_mm256_add_epi32(a[0], a[1]), _mm256_sub_epi32(a[0], a[1])];
        byte_butterfly(a: I) -> [I; 2] = [
            both!(_mm256_maddubs_epi16(a; _mm256_set1_epi8(1))),
            both!(_mm256_maddubs_epi16(a; cast([[1_i8, -1]; 16]))),
        ];
        word_butterfly(a: I) -> [I; 2] = [
            both!(_mm256_madd_epi16(a; _mm256_set1_epi16(1))),
            both!(_mm256_madd_epi16(a; cast([[1_i16, -1]; 8]))),
        ];
        sign_bytes(a: [I; 4]) -> I = {
            let first = both!(_mm256_packs_epi32(a[0], a[1]));
            let second = both!(_mm256_packs_epi32(a[2], a[3]));
            let bytes = both!(_mm256_packs_epi16(first, second));
            both!(_mm256_shuffle_epi8(bytes; cast([TRANSPOSE; 2])))
        };
        pack_nibbles(a: I) -> [u8; 32] = cast(_mm256_or_si256(a[0], _mm256_slli_epi32::<4>(a[1])));
        unpack_nibbles(a: &[u8; 32]) -> I = [cast(*a), _mm256_srli_epi32::<4>(cast(*a))];

        gt_i(a: I, b: I) -> I = both!(_mm256_cmpgt_epi32(a, b));
        select_i(mask: I, yes: I, no: I) -> I = both!(_mm256_blendv_epi8(no, yes, mask));

        widen_u16(a: [u16; LANES]) -> I = both!(_mm256_cvtepu16_epi32(cast::<_, [__m128i; 2]>(a)));
        upper_u16(a: I) -> [u16; LANES] = {
            let packed = _mm256_packus_epi32(_mm256_srli_epi32::<16>(a[0]), _mm256_srli_epi32::<16>(a[1]));
            cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(packed))
        };
        widen_f16(a: [u16; LANES]) -> F = both!(_mm256_cvtph_ps(cast::<_, [__m128i; 2]>(a)));
        narrow_f16(a: F) -> [u16; LANES] = cast([
            _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a[0]),
            _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a[1]),
        ]);

        fence() -> () = _mm_sfence();
    }

    #[inline(always)]
    fn stream<T: Pod>(self, value: T, out: &mut [u8]) {
        stream(value, out);
    }
}

/// Streams in 16-byte pieces, the alignment that allocators give. The CPU joins them into lines.
#[inline(always)]
pub(super) fn stream<T: Pod>(value: T, out: &mut [u8]) {
    let bytes = bytemuck::bytes_of(&value);
    match bytemuck::try_cast_slice_mut::<u8, __m128i>(out) {
        Ok(pieces) => {
            for (piece, bytes) in pieces.iter_mut().zip(bytes.as_chunks::<16>().0) {
                // SAFETY: `piece` is valid and aligned, and the caller fences before using it.
                unsafe { _mm_stream_si128(piece, cast(*bytes)) };
            }
        }
        Err(_) => out.copy_from_slice(bytes),
    }
}
