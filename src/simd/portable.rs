//! The back end on `wide`: SSE2, NEON or WebAssembly SIMD, chosen at compile time.

use bytemuck::cast;
use half::f16;
use half::slice::HalfFloatSliceExt;
use wide::{f32x4, f32x8, f32x16, i16x16, i16x32, i32x8, i32x16, u16x16, u16x32, u32x8, u32x16};

use super::vector::operations;
use super::{Kernel, LANES, Simd};

#[derive(Clone, Copy)]
struct Portable;

pub(super) fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.run(Portable)
}

type F = f32x16;
type I = i32x16;

#[cold]
fn last_entry(table: &[i32]) -> i32 {
    *table.last().expect("a table has entries")
}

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
            let a: [[wide::i32x4; 4]; 4] = cast(a);
            let words = |a, b| wide::i16x8::from_i32x8_saturate(cast([a, b]));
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
        push_gt_words(bits: I, a: I, b: I) -> I =
            cast((cast::<I, u32x16>(bits) >> 1_u32) | cast::<_, u32x16>((words(b) - words(a)) & i16x32::splat(i16::MIN)));

        gt_i(a: I, b: I) -> I = a.simd_gt(b);
        select_i(mask: I, yes: I, no: I) -> I = mask.select(yes, no);
        mask_bits(mask: I) -> u32 = mask.to_bitmask();

        gather(table: &[i32], index: I) -> I = {
            let mut lanes = index.to_array();
            for lane in &mut lanes {
                *lane = table.get(*lane as u32 as usize).copied().unwrap_or_else(|| last_entry(table));
            }
            cast(lanes)
        };
        deal_words(mask: I, a: I, words: &[u8; 32]) -> (I, usize) = {
            let words = words.as_chunks::<2>().0;
            let (mut dealt, mut count) = ([0; LANES], 0);
            for (word, wanted) in dealt.iter_mut().zip(mask.to_array()) {
                *word = i32::from(u16::from_le_bytes(words[count % LANES]));
                count += wanted as usize & 1;
            }
            (mask.select((a << 16_u32) | cast::<_, I>(dealt), a), count)
        };
        collect_words(mask: I, a: I, words: &mut [u16; LANES]) -> usize = {
            let mut count = 0;
            for (word, wanted) in a.to_array().into_iter().zip(mask.to_array()).rev() {
                words[!count % LANES] = word as u16;
                count += wanted as usize & 1;
            }
            count
        };

        widen_u8(a: wide::u8x16) -> I = cast(u32x16::from(u16x16::from(a)));
        upper_u8(a: I) -> [u8; LANES] = {
            let [low, high]: [i32x8; 2] = cast(cast::<I, u32x16>(a) >> 24_u32);
            let narrow = wide::i16x8::from_i32x8_saturate;
            cast(wide::u8x16::narrow_i16x8(narrow(low), narrow(high)))
        };
        upper_u16(a: I) -> [u16; LANES] = {
            let [low, high]: [i32x8; 2] = cast(a >> 16_u32);
            let narrow = wide::i16x8::from_i32x8_saturate;
            cast::<i16x16, _>(cast([narrow(low), narrow(high)]))
        };
        raise_u16(a: [u16; LANES]) -> I = {
            let ([low, high], zero): ([wide::u16x8; 2], _) = (cast(a), wide::u16x8::splat(0));
            cast([zero.interleave_low(low), zero.interleave_high(low), zero.interleave_low(high), zero.interleave_high(high)])
        };
        widen_f16(a: [u16; LANES]) -> F = {
            let mut wide = [0.0; LANES];
            cast::<_, [f16; LANES]>(a).convert_to_f32_slice(&mut wide);
            cast(wide)
        };
        narrow_f16(a: F) -> [u16; LANES] = {
            let mut narrow = [f16::ZERO; LANES];
            narrow.convert_from_f32_slice(&a.to_array());
            cast(narrow)
        };
    }
}
