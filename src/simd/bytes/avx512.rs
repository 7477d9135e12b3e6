//! 64 byte lanes, on AVX-512 with VBMI and VBMI2.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{ByteKernel, ByteSimd, ROW, WIDEST, load};
use crate::simd::avx2::both;
use crate::simd::vector::operations;

#[derive(Clone, Copy)]
struct Avx512;

/// For a CPU that has the rest of AVX-512.
pub(super) fn is_supported() -> bool {
    is_x86_feature_detected!("avx512vbmi") && is_x86_feature_detected!("avx512vbmi2")
}

pub(super) trait OnAvx512: ByteKernel + Sized {
    /// # Safety
    ///
    /// The back end must be supported.
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2")]
    #[target_feature(enable = "bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn on_avx512(self) -> Self::Output {
        self.run(Avx512)
    }
}

impl<K: ByteKernel> OnAvx512 for K {}

type V = __m512i;
type W = [V; 2];

/// Where `join` leaves each lane's low byte, in its two vectors.
const LOW_BYTES: [u8; WIDEST] = {
    let (mut places, mut lane) = ([0; WIDEST], 0);
    while lane < WIDEST {
        places[lane] = (lane / 8 % 2 * WIDEST + lane / 16 * 16 + lane % 8 * 2) as u8;
        lane += 1;
    }
    places
};

impl Avx512 {
    #[inline(always)]
    fn look_up(self, table: &[u8], index: V) -> V {
        // SAFETY: the token exists only on a CPU that has these instructions.
        unsafe {
            match table.len() {
                16 => self.shuffle(_mm512_broadcast_i32x4(load(table)), index),
                32 => _mm512_permutexvar_epi8(index, _mm512_broadcast_i64x4(load(table))),
                64 => _mm512_permutexvar_epi8(index, self.read(table, 0)),
                128 => _mm512_permutex2var_epi8(self.read(table, 0), index, self.read(table, 64)),
                _ => self.select(
                    _mm512_movepi8_mask(index),
                    _mm512_permutex2var_epi8(self.read(table, 128), index, self.read(table, 192)),
                    _mm512_permutex2var_epi8(self.read(table, 0), index, self.read(table, 64)),
                ),
            }
        }
    }
}

impl ByteSimd for Avx512 {
    type V = V;
    type Mask = __mmask64;

    operations! { intrinsics:
        splat(byte: u8) -> V = _mm512_set1_epi8(byte as i8);
        add(a: V, b: V) -> V = _mm512_add_epi8(a, b);
        sub(a: V, b: V) -> V = _mm512_sub_epi8(a, b);
        excess(a: V, b: V) -> V = _mm512_subs_epu8(a, b);
        halve(a: V) -> V = _mm512_and_si512(_mm512_srli_epi16::<1>(a), _mm512_set1_epi8(0x7f));
        and(a: V, b: V) -> V = _mm512_and_si512(a, b);
        or(a: V, b: V) -> V = _mm512_or_si512(a, b);
        xor(a: V, b: V) -> V = _mm512_xor_si512(a, b);
        min(a: V, b: V) -> V = _mm512_min_epu8(a, b);
        max(a: V, b: V) -> V = _mm512_max_epu8(a, b);

        eq(a: V, b: V) -> u64 = _mm512_cmpeq_epi8_mask(a, b);
        gt(a: V, b: V) -> u64 = _mm512_cmpgt_epi8_mask(a, b);
        above(a: V, b: V) -> u64 = _mm512_cmpgt_epu8_mask(a, b);
        at_most(a: V, b: V) -> u64 = _mm512_cmple_epu8_mask(a, b);
        has(a: V, bit: u8) -> u64 = _mm512_test_epi8_mask(a, _mm512_set1_epi8(bit as i8));
        select(mask: u64, yes: V, no: V) -> V = _mm512_mask_blend_epi8(mask, no, yes);
        add_where(mask: u64, a: V, b: V) -> V = _mm512_mask_add_epi8(a, mask, a, b);

        shuffle(a: V, index: V) -> V = _mm512_shuffle_epi8(a, index);
        repeat(row: &[u8; ROW]) -> V = _mm512_broadcast_i32x4(load(row));
        deal(mask: u64, a: V, bytes: &[u8; WIDEST]) -> (V, usize) =
            (_mm512_mask_expand_epi8(a, mask, load(bytes)), mask.count_ones() as usize);
        collect(mask: u64, a: V, bytes: &mut [u8; WIDEST]) -> usize = {
            // Indices wrap at 64, so this rotates the collected lanes to the end.
            let count = mask.count_ones() as usize;
            let lanes: [u8; WIDEST] = std::array::from_fn(|lane| lane as u8);
            let order = _mm512_add_epi8(cast(lanes), _mm512_set1_epi8(count as i8));
            *bytes = cast(_mm512_permutexvar_epi8(order, _mm512_mask_compress_epi8(a, mask, a)));
            count
        };

        join(low: V, high: V) -> W = [_mm512_unpacklo_epi8(low, high), _mm512_unpackhi_epi8(low, high)];
        split(a: W) -> (V, V) = {
            let high_bytes = _mm512_add_epi8(cast(LOW_BYTES), _mm512_set1_epi8(1));
            (_mm512_permutex2var_epi8(a[0], cast(LOW_BYTES), a[1]), _mm512_permutex2var_epi8(a[0], high_bytes, a[1]))
        };
        in_order(a: W) -> W = [
            _mm512_permutex2var_epi64(a[0], cast([0_u64, 1, 8, 9, 2, 3, 10, 11]), a[1]),
            _mm512_permutex2var_epi64(a[0], cast([4_u64, 5, 12, 13, 6, 7, 14, 15]), a[1]),
        ];
        add_words(a: W, b: W) -> W = both!(_mm512_add_epi16(a, b));
        sub_words(a: W, b: W) -> W = both!(_mm512_sub_epi16(a, b));
        mul_words(a: W, b: W) -> W = both!(_mm512_mullo_epi16(a, b));
        mul_high_words(a: W, b: W) -> W = both!(_mm512_mulhi_epu16(a, b));
    }

    #[inline(always)]
    fn mask_bits(self, mask: u64) -> u64 {
        mask
    }

    #[inline(always)]
    fn shift_right(self, low: V, high: V, bits: V) -> (V, V) {
        let (words, bits) = (self.join(low, high), self.widen(bits));
        // SAFETY: the token proves the instruction.
        self.split(unsafe { both!(_mm512_srlv_epi16(words, bits)) })
    }

    #[inline(always)]
    fn dot(self, a: [V; 2], b: [V; 2]) -> W {
        let (a, b) = (self.join(a[0], a[1]), self.join(b[0], b[1]));
        // SAFETY: the token proves the instruction.
        unsafe { both!(_mm512_maddubs_epi16(a, b)) }
    }

    #[inline(always)]
    fn pick(self, table: &[u8], row: &[u64], column: V) -> V {
        let Some((&last, earlier)) = row.split_last() else { return self.look_up(table, column) };
        let mut index = column;
        for (bit, &mask) in earlier.iter().enumerate() {
            index = self.add_where(mask, index, self.splat((ROW << bit) as u8));
        }
        // A search waits for its last mask, so both halves are looked up meanwhile.
        let (lower, upper) = table.split_at(table.len() / 2);
        self.select(last, self.look_up(upper, index), self.look_up(lower, index))
    }

    #[inline(always)]
    fn cells<const ROWS: usize, const N: usize>(
        self,
        tables: &[[[u8; ROW]; ROWS]; N],
        _: usize,
        (row, column): (V, V),
    ) -> [V; N] {
        // SAFETY: the token proves the instruction.
        let index = self.or(unsafe { _mm512_slli_epi16::<4>(row) }, column);
        let mut cells = [index; N];
        for (cell, table) in cells.iter_mut().zip(tables) {
            *cell = self.look_up(table.as_flattened(), index);
        }
        cells
    }

    #[inline(always)]
    fn lookup<const N: usize>(self, table: &[u8; N], index: V) -> V {
        self.look_up(table, index)
    }
}
