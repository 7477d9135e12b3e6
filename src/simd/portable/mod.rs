//! The back end on `wide`: SSE2, NEON or WebAssembly SIMD, chosen at compile time.

mod f16;
mod words;

use std::hint::black_box;

use bytemuck::cast;
use wide::{
    f32x4, f32x8, f32x16, i16x8, i16x16, i16x32, i32x4, i32x8, i32x16, u16x8, u16x16, u16x32,
    u32x8, u32x16,
};

use super::vector::{last_index, operations};
use super::{Kernel, LANES, Simd};

#[derive(Clone, Copy)]
struct Portable;

pub(super) trait OnPortable: Kernel + Sized {
    #[inline(never)]
    fn on_portable(self) -> Self::Output {
        self.run(Portable)
    }
}

impl<K: Kernel> OnPortable for K {}

type F = f32x16;
type I = i32x16;

#[inline(always)]
fn words(a: I) -> i16x32 {
    cast(a)
}

impl Simd for Portable {
    type F32 = F;
    type I32 = I;
    type Mask = I;

    operations! {
        add(a: F, b: F) -> F = a + b;
        sub(a: F, b: F) -> F = a - b;
        mul(a: F, b: F) -> F = a * b;
        div(a: F, b: F) -> F = a / b;
        min(a: F, b: F) -> F = a.fast_min(b);
        max(a: F, b: F) -> F = a.fast_max(b);
        sum(a: F) -> f32 = {
            let [a, b, c, d]: [f32x4; 4] = cast(a);
            let [a, b, c, d] = ((a + c) + (b + d)).to_array();
            (a + c) + (b + d)
        };
        half_butterfly(a: F) -> F = {
            let [low, high]: [f32x8; 2] = cast(a);
            cast([low + high, low - high])
        };
        slide(a: F, b: F, first: usize) -> F = {
            // By quarters, so that each becomes a shuffle of two registers.
            let quarters: [[f32; 4]; 8] = cast([a, b]);
            let quarter = |at: usize| {
                let ([a, b, c, d], [e, f, g, _]) = (quarters[at], quarters[at + 1]);
                f32x4::from_array([[a, b, c, d], [b, c, d, e], [c, d, e, f], [d, e, f, g]][first % 4])
            };
            let at = first / 4;
            cast([quarter(at), quarter(at + 1), quarter(at + 2), quarter(at + 3)])
        };
        to_f32(a: I) -> F = a.round_float();
        round(a: F) -> I = a.fast_round_int();

        add_i(a: I, b: I) -> I = a + b;
        sub_i(a: I, b: I) -> I = a - b;
        mul_i(a: I, b: I) -> I = a * b;
        and(a: I, b: I) -> I = a & b;
        or(a: I, b: I) -> I = a | b;
        xor(a: I, b: I) -> I = a ^ b;
        shl(a: I, bits: u32) -> I = a << bits;
        shr(a: I, bits: u32) -> I = cast(cast::<I, u32x16>(a) >> bits);
        sar(a: I, bits: u32) -> I = a >> bits;
        shl_each(a: I, bits: I) -> I = a << bits;
        shl_small(a: I, bits: I) -> I = {
            let powers: F = cast((bits + I::splat(127)) << 23_u32);
            cast(words(a) * words(powers.fast_trunc_int()))
        };
        shr_each(a: I, bits: I) -> I = cast(cast::<I, u32x16>(a) >> cast::<I, u32x16>(bits));
        min_i(a: I, b: I) -> I = a.min(b);
        max_i(a: I, b: I) -> I = a.max(b);
        half_butterfly_i(a: I) -> I = {
            let [low, high]: [i32x8; 2] = cast(a);
            cast([low + high, low - high])
        };
        byte_butterfly(a: I) -> [I; 2] = {
            let words: u16x32 = cast(a);
            let (even, odd) = (words & u16x32::splat(0xff), words >> 8_u32);
            cast([even + odd, even - odd])
        };
        word_butterfly(a: I) -> [I; 2] = {
            let words: i16x32 = cast(a);
            [words.dot(i16x32::splat(1)), words.dot(cast([[1_i16, -1]; LANES]))]
        };
        sign_bytes(a: [I; 4]) -> I = {
            let a: [[i32x4; 4]; 4] = cast(a);
            let words = |a, b| i16x8::from_i32x8_saturate(cast([a, b]));
            let bytes = |k: usize| {
                wide::i8x16::from_i16x16_saturate(cast([words(a[0][k], a[1][k]), words(a[2][k], a[3][k])]))
            };
            cast([bytes(0), bytes(1), bytes(2), bytes(3)])
        };
        pack_nibbles(a: I) -> [u8; 32] = {
            let [low, high]: [u32x8; 2] = cast(a);
            // Interleaving the halves of 16 bytes twice transposes them.
            let interleave = |bytes: [u8; 32]| {
                let [a, b]: [wide::u64x2; 2] = cast(bytes);
                let [low, high]: [wide::u8x16; 2] = cast([a.interleave_low(b), a.interleave_high(b)]);
                cast([low.interleave_low(high), low.interleave_high(high)])
            };
            interleave(interleave(cast(low | (high << 4_u32))))
        };
        unpack_nibbles(a: &[u8; 32]) -> I = {
            let words: u32x8 = cast(*a);
            cast([words, words >> 4_u32])
        };

        add_words(a: I, b: I) -> I = cast(words(a).saturating_add(words(b)));
        min_words(a: I, b: I) -> I = cast(words(a).min(words(b)));
        mul_high_words(a: I, b: I) -> I = cast(words(a).mul_keep_high(words(b)));
        push_gt_words(bits: I, a: I, b: I) -> I = {
            let (bits, greater): (u16x32, u16x32) = (cast(bits), cast(words(a).simd_gt(words(b))));
            // Their average, rounded up, which the compiler knows as one instruction.
            cast((bits | greater) - ((bits ^ greater) >> 1_u32))
        };

        gt_i(a: I, b: I) -> I = a.simd_gt(b);
        select_i(mask: I, yes: I, no: I) -> I = mask.select(yes, no);
        mask_bits(mask: I) -> u32 = mask.to_bitmask();

        gather(table: &[i32], index: I) -> I = {
            let index = cast::<I, u32x16>(index & I::splat(last_index(table)));
            let mut entries = [0; LANES];
            // Lanes are cheaper to load from memory than to take from registers.
            for (entry, &index) in entries.iter_mut().zip(black_box(index.as_array())) {
                // SAFETY: no index exceeds the table's last.
                *entry = unsafe { *table.get_unchecked(index as usize) };
            }
            cast(entries)
        };
        deal_words(mask: I, a: I, words: &[u8; 32]) -> (I, usize) = words::deal(mask, a, words);

        widen_u8(a: wide::u8x16) -> I = cast(u32x16::from(u16x16::from(a)));
        widen_i16(a: [i16; LANES]) -> I = i32x16::from_i16x16(cast(a));
        upper_u8(a: I) -> [u8; LANES] = {
            let [low, high]: [i32x8; 2] = cast(cast::<I, u32x16>(a) >> 24_u32);
            let narrow = i16x8::from_i32x8_saturate;
            cast(wide::u8x16::narrow_i16x8(narrow(low), narrow(high)))
        };
        upper_u16(a: I) -> [u16; LANES] = {
            let [low, high]: [i32x8; 2] = cast(a >> 16_u32);
            let narrow = i16x8::from_i32x8_saturate;
            cast::<i16x16, _>(cast([narrow(low), narrow(high)]))
        };
        raise_u16(a: [u16; LANES]) -> I = {
            let ([low, high], zero): ([u16x8; 2], _) = (cast(a), u16x8::splat(0));
            cast([zero.interleave_low(low), zero.interleave_high(low), zero.interleave_low(high), zero.interleave_high(high)])
        };
        widen_f16(a: [u16; LANES]) -> F = {
            let [low, high]: [i16x8; 2] = cast(a);
            cast([f16::widen(low), f16::widen(high)])
        };
        narrow_f16(a: F) -> [u16; LANES] = {
            let [low, high]: [f32x8; 2] = cast(a);
            cast([f16::narrow(low), f16::narrow(high)])
        };
    }
}
