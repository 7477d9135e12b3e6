//! The AVX2 back end: a vector is two registers, one for each half.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast};

use super::vector::{last_index, operations};
use super::{Kernel, LANES, Simd};

#[derive(Clone, Copy)]
pub(super) struct Avx2;

pub(super) fn is_supported() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("f16c")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}

pub(super) trait OnAvx2: Kernel + Sized {
    /// # Safety
    ///
    /// The back end must be supported.
    #[target_feature(enable = "avx2,f16c,bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn on_avx2(self) -> Self::Output {
        self.run(Avx2)
    }
}

impl<K: Kernel> OnAvx2 for K {}

type F = [__m256; 2];
type I = [__m256i; 2];

/// Applies an intrinsic to both halves. Arguments after `;` are the same for both.
macro_rules! both {
    ($f:ident($($a:expr),+ $(; $shared:expr)?)) => {
        [$f($($a[0]),+ $(, $shared)?), $f($($a[1]),+ $(, $shared)?)]
    };
}
pub(super) use both;

/// For each mask of 8 lanes, the byte shuffle that deals words to the low halves of its lanes.
static DEAL: [[u8; 32]; 256] = {
    let (mut table, mut at) = ([[0x80; 32]; 256], 0);
    while at < 256 * 8 {
        let (mask, lane) = (at / 8_usize, at % 8);
        let rank = (mask % (1 << lane)).count_ones() as u8;
        if mask >> lane & 1 == 1 {
            table[mask][4 * lane] = 2 * rank;
            table[mask][4 * lane + 1] = 2 * rank + 1;
        }
        at += 1;
    }
    table
};

impl Simd for Avx2 {
    type F32 = F;
    type I32 = I;
    type Mask = I;

    operations! { intrinsics:
        add(a: F, b: F) -> F = both!(_mm256_add_ps(a, b));
        sub(a: F, b: F) -> F = both!(_mm256_sub_ps(a, b));
        mul(a: F, b: F) -> F = both!(_mm256_mul_ps(a, b));
        div(a: F, b: F) -> F = both!(_mm256_div_ps(a, b));
        min(a: F, b: F) -> F = both!(_mm256_min_ps(a, b));
        max(a: F, b: F) -> F = both!(_mm256_max_ps(a, b));
        sum(a: F) -> f32 = {
            let [low, high]: [__m128; 2] = cast(_mm256_add_ps(a[0], a[1]));
            let four = _mm_add_ps(low, high);
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
        half_butterfly(a: F) -> F = [_mm256_add_ps(a[0], a[1]), _mm256_sub_ps(a[0], a[1])];
        slide(a: F, b: F, first: usize) -> F = {
            let (low, high) = if first < 8 { (a, [a[1], b[0]]) } else { ([a[1], b[0]], b) };
            let (lanes, first) = (_mm256_set_epi32(7, 6, 5, 4, 3, 2, 1, 0), _mm256_set1_epi32(first as i32 % 8));
            let needed = both!(_mm256_blendv_ps(low, high; cast(_mm256_cmpgt_epi32(first, lanes))));
            both!(_mm256_permutevar8x32_ps(needed; _mm256_add_epi32(lanes, first)))
        };
        to_f32(a: I) -> F = both!(_mm256_cvtepi32_ps(a));
        round(a: F) -> I = both!(_mm256_cvtps_epi32(a));

        add_i(a: I, b: I) -> I = both!(_mm256_add_epi32(a, b));
        sub_i(a: I, b: I) -> I = both!(_mm256_sub_epi32(a, b));
        mul_i(a: I, b: I) -> I = both!(_mm256_mullo_epi32(a, b));
        and(a: I, b: I) -> I = both!(_mm256_and_si256(a, b));
        or(a: I, b: I) -> I = both!(_mm256_or_si256(a, b));
        xor(a: I, b: I) -> I = both!(_mm256_xor_si256(a, b));
        shl(a: I, bits: u32) -> I = both!(_mm256_sll_epi32(a; _mm_cvtsi32_si128(bits as i32)));
        shr(a: I, bits: u32) -> I = both!(_mm256_srl_epi32(a; _mm_cvtsi32_si128(bits as i32)));
        sar(a: I, bits: u32) -> I = both!(_mm256_sra_epi32(a; _mm_cvtsi32_si128(bits as i32)));
        shl_each(a: I, bits: I) -> I = both!(_mm256_sllv_epi32(a, bits));
        shr_each(a: I, bits: I) -> I = both!(_mm256_srlv_epi32(a, bits));
        min_i(a: I, b: I) -> I = both!(_mm256_min_epi32(a, b));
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
            both!(_mm256_packs_epi16(first, second))
        };
        pack_nibbles(a: I) -> [u8; 32] = {
            let transpose = [[0_u8, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]; 2];
            let bytes = _mm256_or_si256(a[0], _mm256_slli_epi32::<4>(a[1]));
            cast(_mm256_shuffle_epi8(bytes, cast(transpose)))
        };
        unpack_nibbles(a: &[u8; 32]) -> I = [cast(*a), _mm256_srli_epi32::<4>(cast(*a))];

        add_words(a: I, b: I) -> I = both!(_mm256_adds_epi16(a, b));
        min_words(a: I, b: I) -> I = both!(_mm256_min_epi16(a, b));
        mul_high_words(a: I, b: I) -> I = both!(_mm256_mulhi_epi16(a, b));
        push_gt_words(bits: I, a: I, b: I) -> I = {
            let greater = both!(_mm256_cmpgt_epi16(a, b));
            both!(_mm256_avg_epu16(bits, greater))
        };

        gt_i(a: I, b: I) -> I = both!(_mm256_cmpgt_epi32(a, b));
        select_i(mask: I, yes: I, no: I) -> I = both!(_mm256_blendv_epi8(no, yes, mask));
        mask_bits(mask: I) -> u32 =
            (_mm256_movemask_ps(cast(mask[0])) | _mm256_movemask_ps(cast(mask[1])) << 8) as u32;

        deal_words(mask: I, a: I, words: &[u8; 32]) -> (I, usize) = {
            let (mut dealt, mut count) = (a, 0);
            for half in 0..2 {
                let lanes = _mm256_movemask_ps(cast(mask[half])) as u8;
                let next = _mm256_broadcastsi128_si256(bytemuck::pod_read_unaligned(&words[2 * count..][..16]));
                let room = _mm256_sllv_epi32(a[half], _mm256_and_si256(mask[half], _mm256_set1_epi32(16)));
                dealt[half] = _mm256_or_si256(room, _mm256_shuffle_epi8(next, cast(DEAL[usize::from(lanes)])));
                count += lanes.count_ones() as usize;
            }
            (dealt, count)
        };

        widen_u8(a: wide::u8x16) -> I =
            [_mm256_cvtepu8_epi32(cast(a)), _mm256_cvtepu8_epi32(_mm_srli_si128::<8>(cast(a)))];
        widen_i16(a: [i16; LANES]) -> I = both!(_mm256_cvtepi16_epi32(cast::<_, [__m128i; 2]>(a)));
        upper_u8(a: I) -> [u8; LANES] = {
            let words = _mm256_packus_epi32(_mm256_srli_epi32::<24>(a[0]), _mm256_srli_epi32::<24>(a[1]));
            let [low, high]: [__m128i; 2] = cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(words));
            cast(_mm_packus_epi16(low, high))
        };
        upper_u16(a: I) -> [u16; LANES] = {
            let packed = _mm256_packus_epi32(_mm256_srli_epi32::<16>(a[0]), _mm256_srli_epi32::<16>(a[1]));
            cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(packed))
        };
        // Broadcasting from memory is free, which leaves one shuffle a register.
        raise_u16(a: [u16; LANES]) -> I = {
            let [low, high]: [__m128i; 2] = cast(a);
            let copies = [_mm256_broadcastsi128_si256(low), _mm256_broadcastsi128_si256(high)];
            let bytes: [[u8; 4]; 8] = std::array::from_fn(|lane| [0x80, 0x80, 2 * lane as u8, 2 * lane as u8 + 1]);
            both!(_mm256_shuffle_epi8(copies; cast(bytes)))
        };
        widen_f16(a: [u16; LANES]) -> F = both!(_mm256_cvtph_ps(cast::<_, [__m128i; 2]>(a)));
        narrow_f16(a: F) -> [u16; LANES] = cast([
            _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a[0]),
            _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a[1]),
        ]);

        fence() -> () = _mm_sfence();
    }

    #[inline(always)]
    fn gather(self, table: &[i32], index: I) -> I {
        // SAFETY: the token proves the instructions, and no index exceeds the table's last.
        unsafe {
            let [low, high] = both!(_mm256_and_si256(index; _mm256_set1_epi32(last_index(table))));
            let table = table.as_ptr();
            [_mm256_i32gather_epi32::<4>(table, low), _mm256_i32gather_epi32::<4>(table, high)]
        }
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
