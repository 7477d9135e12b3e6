//! 32 byte lanes, on AVX2. Its shuffles stay within each half of a register.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::tables::{collect, ranks};
use super::{ByteKernel, ByteSimd, ROW, WIDEST, load};
use crate::simd::avx2::both;
use crate::simd::vector::operations;

#[derive(Clone, Copy)]
struct Avx2;

pub(super) trait OnAvx2: ByteKernel + Sized {
    /// # Safety
    ///
    /// The back end must be supported.
    #[target_feature(enable = "avx2,f16c,bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn on_avx2(self) -> Self::Output {
        self.run(Avx2)
    }
}

impl<K: ByteKernel> OnAvx2 for K {}

type V = __m256i;
type W = [V; 2];

impl ByteSimd for Avx2 {
    type V = V;
    type Mask = V;

    operations! { intrinsics:
        splat(byte: u8) -> V = _mm256_set1_epi8(byte as i8);
        add(a: V, b: V) -> V = _mm256_add_epi8(a, b);
        sub(a: V, b: V) -> V = _mm256_sub_epi8(a, b);
        excess(a: V, b: V) -> V = _mm256_subs_epu8(a, b);
        halve(a: V) -> V = _mm256_and_si256(_mm256_srli_epi16::<1>(a), _mm256_set1_epi8(0x7f));
        and(a: V, b: V) -> V = _mm256_and_si256(a, b);
        or(a: V, b: V) -> V = _mm256_or_si256(a, b);
        xor(a: V, b: V) -> V = _mm256_xor_si256(a, b);
        min(a: V, b: V) -> V = _mm256_min_epu8(a, b);
        max(a: V, b: V) -> V = _mm256_max_epu8(a, b);

        eq(a: V, b: V) -> V = _mm256_cmpeq_epi8(a, b);
        gt(a: V, b: V) -> V = _mm256_cmpgt_epi8(a, b);
        select(mask: V, yes: V, no: V) -> V = _mm256_blendv_epi8(no, yes, mask);
        keep(mask: V, a: V) -> V = _mm256_and_si256(mask, a);
        mask_bits(mask: V) -> u64 = (_mm256_movemask_epi8(mask) as u32).into();

        shuffle(a: V, index: V) -> V = _mm256_shuffle_epi8(a, index);
        repeat(row: &[u8; ROW]) -> V = _mm256_broadcastsi128_si256(load(row));
        deal(mask: V, a: V, bytes: &[u8; WIDEST]) -> (V, usize) = {
            let lanes = _mm256_movemask_epi8(mask) as u32;
            let order = _mm256_set_m128i(cast(ranks((lanes >> 16) as u16)), cast(ranks(lanes as u16)));
            let next = _mm256_set_m128i(load(&bytes[(lanes as u16).count_ones() as usize..]), load(bytes));
            (_mm256_blendv_epi8(a, _mm256_shuffle_epi8(next, order), mask), lanes.count_ones() as usize)
        };

        join(low: V, high: V) -> W = [_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)];
        split(a: W) -> (V, V) = {
            let low_bytes_first = [[0_u8, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15]; 2];
            let [first, second] = both!(_mm256_shuffle_epi8(a; cast(low_bytes_first)));
            (_mm256_unpacklo_epi64(first, second), _mm256_unpackhi_epi64(first, second))
        };
        in_order(a: W) -> W =
            [_mm256_permute2x128_si256::<0x20>(a[0], a[1]), _mm256_permute2x128_si256::<0x31>(a[0], a[1])];
        add_words(a: W, b: W) -> W = both!(_mm256_add_epi16(a, b));
        sub_words(a: W, b: W) -> W = both!(_mm256_sub_epi16(a, b));
        mul_words(a: W, b: W) -> W = both!(_mm256_mullo_epi16(a, b));
        mul_high_words(a: W, b: W) -> W = both!(_mm256_mulhi_epu16(a, b));
    }

    #[inline(always)]
    fn dot(self, a: [V; 2], b: [V; 2]) -> W {
        let (a, b) = (self.join(a[0], a[1]), self.join(b[0], b[1]));
        // SAFETY: the token proves the instruction.
        unsafe { both!(_mm256_maddubs_epi16(a, b)) }
    }

    #[inline(always)]
    fn collect(self, mask: V, a: V, bytes: &mut [u8; WIDEST]) -> usize {
        collect(self, mask, a, bytes)
    }
}
