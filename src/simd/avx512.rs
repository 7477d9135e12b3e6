//! The AVX-512 back end: a vector is one register.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast};

use super::vector::{last_index, operations};
use super::{Kernel, LANES, Simd, avx2};

#[derive(Clone, Copy)]
struct Avx512;

pub(super) fn is_supported() -> bool {
    avx2::is_supported()
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
}

pub(super) trait OnAvx512: Kernel + Sized {
    /// # Safety
    ///
    /// The back end must be supported.
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn on_avx512(self) -> Self::Output {
        self.run(Avx512)
    }
}

impl<K: Kernel> OnAvx512 for K {}

type F = __m512;
type I = __m512i;

const SWAP_HALVES: i32 = 0b01_00_11_10;
const HIGH_HALF: __mmask16 = 0xff00;

impl Simd for Avx512 {
    type F32 = F;
    type I32 = I;
    type Mask = __mmask16;

    operations! { intrinsics:
        add(a: F, b: F) -> F = _mm512_add_ps(a, b);
        sub(a: F, b: F) -> F = _mm512_sub_ps(a, b);
        mul(a: F, b: F) -> F = _mm512_mul_ps(a, b);
        div(a: F, b: F) -> F = _mm512_div_ps(a, b);
        min(a: F, b: F) -> F = _mm512_min_ps(a, b);
        max(a: F, b: F) -> F = _mm512_max_ps(a, b);
        sum(a: F) -> f32 = {
            let eight = _mm256_add_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps::<1>(a));
            let four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps::<1>(eight));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
        // Multiplying by ±1 is exact, so fusing it changes no bit.
        half_butterfly(a: F) -> F =
            _mm512_fmadd_ps(a, cast([[1_f32; 8], [-1.0; 8]]), _mm512_shuffle_f32x4::<SWAP_HALVES>(a, a));
        slide(a: F, b: F, first: usize) -> F = {
            let lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
            _mm512_permutex2var_ps(a, _mm512_add_epi32(lanes, _mm512_set1_epi32(first as i32)), b)
        };
        to_f32(a: I) -> F = _mm512_cvtepi32_ps(a);
        round(a: F) -> I = _mm512_cvtps_epi32(a);

        add_i(a: I, b: I) -> I = _mm512_add_epi32(a, b);
        sub_i(a: I, b: I) -> I = _mm512_sub_epi32(a, b);
        mul_i(a: I, b: I) -> I = _mm512_mullo_epi32(a, b);
        and(a: I, b: I) -> I = _mm512_and_si512(a, b);
        or(a: I, b: I) -> I = _mm512_or_si512(a, b);
        xor(a: I, b: I) -> I = _mm512_xor_si512(a, b);
        shl(a: I, bits: u32) -> I = _mm512_sll_epi32(a, _mm_cvtsi32_si128(bits as i32));
        shr(a: I, bits: u32) -> I = _mm512_srl_epi32(a, _mm_cvtsi32_si128(bits as i32));
        sar(a: I, bits: u32) -> I = _mm512_sra_epi32(a, _mm_cvtsi32_si128(bits as i32));
        shl_each(a: I, bits: I) -> I = _mm512_sllv_epi32(a, bits);
        shr_each(a: I, bits: I) -> I = _mm512_srlv_epi32(a, bits);
        min_i(a: I, b: I) -> I = _mm512_min_epi32(a, b);
        max_i(a: I, b: I) -> I = _mm512_max_epi32(a, b);
        half_butterfly_i(a: I) -> I = {
            let swapped = _mm512_shuffle_i32x4::<SWAP_HALVES>(a, a);
            _mm512_mask_sub_epi32(_mm512_add_epi32(swapped, a), HIGH_HALF, swapped, a)
        };
        byte_butterfly(a: I) -> [I; 2] =
            [_mm512_maddubs_epi16(a, _mm512_set1_epi8(1)), _mm512_maddubs_epi16(a, cast([[1_i8, -1]; 32]))];
        word_butterfly(a: I) -> [I; 2] =
            [_mm512_madd_epi16(a, _mm512_set1_epi16(1)), _mm512_madd_epi16(a, cast([[1_i16, -1]; 16]))];
        sign_bytes(a: [I; 4]) -> I =
            _mm512_packs_epi16(_mm512_packs_epi32(a[0], a[1]), _mm512_packs_epi32(a[2], a[3]));
        unpack_nibbles(a: &[u8; 32]) -> I =
            _mm512_srlv_epi32(_mm512_broadcast_i64x4(cast(*a)), cast([[0_i32; 8], [4; 8]]));

        add_words(a: I, b: I) -> I = _mm512_adds_epi16(a, b);
        min_words(a: I, b: I) -> I = _mm512_min_epi16(a, b);
        mul_high_words(a: I, b: I) -> I = _mm512_mulhi_epi16(a, b);
        push_gt_words(bits: I, a: I, b: I) -> I = {
            const FIRST_OR_BOTH_OTHERS: i32 = 0xf8;
            let (room, top) = (_mm512_srli_epi16::<1>(bits), _mm512_set1_epi16(i16::MIN));
            _mm512_ternarylogic_epi32::<FIRST_OR_BOTH_OTHERS>(room, _mm512_sub_epi16(b, a), top)
        };

        gt_i(a: I, b: I) -> __mmask16 = _mm512_cmpgt_epi32_mask(a, b);
        select_i(mask: __mmask16, yes: I, no: I) -> I = _mm512_mask_blend_epi32(mask, no, yes);

        deal_words(mask: __mmask16, a: I, words: &[u8; 32]) -> (I, usize) = {
            let dealt = _mm512_maskz_expand_epi32(mask, _mm512_cvtepu16_epi32(cast(*words)));
            (_mm512_or_si512(_mm512_mask_slli_epi32::<16>(a, mask, a), dealt), mask.count_ones() as usize)
        };

        widen_u8(a: wide::u8x16) -> I = _mm512_cvtepu8_epi32(cast(a));
        widen_i16(a: [i16; LANES]) -> I = _mm512_cvtepi16_epi32(cast(a));
        upper_u8(a: I) -> [u8; LANES] = cast(_mm512_cvtepi32_epi8(_mm512_srli_epi32::<24>(a)));
        upper_u16(a: I) -> [u16; LANES] = {
            let odd_words: [u16; 32] = std::array::from_fn(|word| 2 * word as u16 + 1);
            cast(_mm512_castsi512_si256(_mm512_permutexvar_epi16(cast(odd_words), a)))
        };
        raise_u16(a: [u16; LANES]) -> I = {
            let doubled: [u16; 32] = std::array::from_fn(|word| word as u16 / 2);
            _mm512_maskz_permutexvar_epi16(0xaaaa_aaaa, cast(doubled), _mm512_castsi256_si512(cast(a)))
        };
        widen_f16(a: [u16; LANES]) -> F = _mm512_cvtph_ps(cast(a));
        narrow_f16(a: F) -> [u16; LANES] = cast(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a));

        fence() -> () = _mm_sfence();
    }

    #[inline(always)]
    fn mask_bits(self, mask: __mmask16) -> u32 {
        mask.into()
    }

    #[inline(always)]
    fn gather(self, table: &[i32], index: I) -> I {
        let last = self.splat_i(last_index(table));
        // SAFETY: the token proves the instructions, and no index exceeds the table's last.
        unsafe { _mm512_i32gather_epi32::<4>(self.and(index, last), table.as_ptr()) }
    }

    #[inline(always)]
    fn pack_nibbles(self, a: I) -> [u8; 32] {
        avx2::Avx2.pack_nibbles(cast(a))
    }

    #[inline(always)]
    fn stream<T: Pod>(self, value: T, out: &mut [u8]) {
        avx2::stream(value, out);
    }
}
