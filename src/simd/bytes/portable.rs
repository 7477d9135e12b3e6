//! 16 byte lanes, on `wide`. A table is looked up by NEON's `tbl`, WebAssembly's `swizzle`, or
//! SSSE3's `pshufb`. That one is beyond x86's baseline, so x86-64-v2 is detected at run time.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i, _mm_blendv_epi8, _mm_maddubs_epi16, _mm_shuffle_epi8};

use bytemuck::cast;
use wide::{i8x16, i16x8, u8x16, u16x8};

use super::tables::{collect, ranks};
use super::{ByteKernel, ByteSimd, ROW, WIDEST, load};
use crate::simd::vector::operations;

#[derive(Clone, Copy)]
struct Portable<const X86_V2: bool>;

pub(super) trait OnPortable: ByteKernel + Sized {
    #[inline(never)]
    fn on_portable(self) -> Self::Output {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("sse4.1") && is_x86_feature_detected!("popcnt") {
            // SAFETY: the CPU has the features.
            return unsafe { self.on_x86_v2() };
        }
        self.run(Portable::<false>)
    }

    /// # Safety
    ///
    /// The CPU must have these features, which include SSSE3.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "sse4.1,popcnt")]
    unsafe fn on_x86_v2(self) -> Self::Output {
        self.run(Portable::<true>)
    }
}

impl<K: ByteKernel> OnPortable for K {}

type V = u8x16;
type W = [V; 2];

#[inline(always)]
fn each_word(a: W, b: W, operation: impl Fn(u16x8, u16x8) -> u16x8) -> W {
    [cast(operation(cast(a[0]), cast(b[0]))), cast(operation(cast(a[1]), cast(b[1])))]
}

impl<const X86_V2: bool> ByteSimd for Portable<X86_V2> {
    type V = V;
    type Mask = V;

    operations! {
        splat(byte: u8) -> V = V::splat(byte);
        add(a: V, b: V) -> V = a + b;
        sub(a: V, b: V) -> V = a - b;
        excess(a: V, b: V) -> V = a.saturating_sub(b);
        halve(a: V) -> V = a >> 1_u32;
        and(a: V, b: V) -> V = a & b;
        or(a: V, b: V) -> V = a | b;
        xor(a: V, b: V) -> V = a ^ b;
        min(a: V, b: V) -> V = a.min(b);
        max(a: V, b: V) -> V = a.max(b);

        eq(a: V, b: V) -> V = a.simd_eq(b);
        gt(a: V, b: V) -> V = cast(cast::<V, i8x16>(a).simd_gt(cast::<V, i8x16>(b)));
        keep(mask: V, a: V) -> V = mask & a;
        mask_bits(mask: V) -> u64 = mask.to_bitmask().into();
        repeat(row: &[u8; ROW]) -> V = load(row);

        join(low: V, high: V) -> W = [low.interleave_low(high), low.interleave_high(high)];
        split(a: W) -> (V, V) = {
            let [first, second]: [u16x8; 2] = cast(a);
            let narrow = |a: u16x8, b: u16x8| V::narrow_i16x8(cast::<_, i16x8>(a), cast(b));
            let low = u16x8::splat(0xff);
            (narrow(first & low, second & low), narrow(first >> 8_u32, second >> 8_u32))
        };
        in_order(a: W) -> W = a;
        add_words(a: W, b: W) -> W = each_word(a, b, |a, b| a + b);
        sub_words(a: W, b: W) -> W = each_word(a, b, |a, b| a - b);
        mul_words(a: W, b: W) -> W = each_word(a, b, |a, b| a * b);
        mul_high_words(a: W, b: W) -> W = each_word(a, b, u16x8::mul_keep_high);
    }

    #[inline(always)]
    fn select(self, mask: V, yes: V, no: V) -> V {
        #[cfg(target_arch = "x86_64")]
        if X86_V2 {
            // SAFETY: this token exists only on a CPU that has the instruction.
            return cast(unsafe { _mm_blendv_epi8(cast(no), cast(yes), cast(mask)) });
        }
        mask.select(yes, no)
    }

    #[inline(always)]
    fn shuffle(self, a: V, index: V) -> V {
        #[cfg(target_arch = "x86_64")]
        return match X86_V2 {
            // SAFETY: this token exists only on a CPU that has the instruction.
            true => cast(unsafe { _mm_shuffle_epi8(cast(a), cast(index)) }),
            false => shuffle_by_bytes(a, index),
        };
        #[cfg(not(target_arch = "x86_64"))]
        a.shuffle(index)
    }

    #[inline(always)]
    fn dot(self, a: [V; 2], b: [V; 2]) -> W {
        #[cfg(target_arch = "x86_64")]
        if X86_V2 {
            let [a, b]: [[__m128i; 2]; 2] = cast([self.join(a[0], a[1]), self.join(b[0], b[1])]);
            // SAFETY: this token exists only on a CPU that has the instruction.
            return cast(unsafe { crate::simd::avx2::both!(_mm_maddubs_epi16(a, b)) });
        }
        let first = self.mul_words(self.widen(a[0]), self.widen_signed(b[0]));
        self.add_words(first, self.mul_words(self.widen(a[1]), self.widen_signed(b[1])))
    }

    #[inline(always)]
    fn deal(self, mask: V, a: V, bytes: &[u8; WIDEST]) -> (V, usize) {
        let lanes = mask.to_bitmask() as u16;
        (self.select(mask, self.shuffle(load(bytes), ranks(lanes)), a), lanes.count_ones() as usize)
    }

    #[inline(always)]
    fn collect(self, mask: V, a: V, bytes: &mut [u8; WIDEST]) -> usize {
        collect(self, mask, a, bytes)
    }
}

/// SSE2 takes dozens of instructions for this, and a copy at each use would triple the kernels' size.
#[cfg(target_arch = "x86_64")]
#[inline(never)]
fn shuffle_by_bytes(a: V, index: V) -> V {
    a.shuffle(index)
}
