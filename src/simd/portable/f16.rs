//! f16 conversion, eight values at a time, with the bits that F16C gives. `wide` has none, and
//! `half` asks for the CPU's features on each call.

use bytemuck::cast;
use wide::{f32x8, i16x8};

#[cfg(not(target_arch = "aarch64"))]
pub(super) use arithmetic::{narrow, widen};
#[cfg(target_arch = "aarch64")]
pub(super) use neon::{narrow, widen};

/// The intrinsics for these instructions are newer than the oldest Rust that dusq supports.
#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::{float32x4_t, int16x8_t};
    use std::arch::asm;

    use super::*;

    #[inline(always)]
    pub fn widen(halves: i16x8) -> f32x8 {
        let (low, high): (float32x4_t, float32x4_t);
        // SAFETY: the instructions are part of NEON, and touch only the registers named.
        unsafe {
            asm!(
                "fcvtl {low:v}.4s, {halves:v}.4h",
                "fcvtl2 {high:v}.4s, {halves:v}.8h",
                halves = in(vreg) cast::<_, int16x8_t>(halves),
                low = out(vreg) low,
                high = lateout(vreg) high,
                options(pure, nomem, nostack),
            );
        }
        cast([low, high])
    }

    #[inline(always)]
    pub fn narrow(values: f32x8) -> i16x8 {
        let [low, high]: [float32x4_t; 2] = cast(values);
        let halves: int16x8_t;
        // SAFETY: as above.
        unsafe {
            asm!(
                "fcvtn {halves:v}.4h, {low:v}.4s",
                "fcvtn2 {halves:v}.8h, {high:v}.4s",
                low = in(vreg) low,
                high = in(vreg) high,
                halves = out(vreg) halves,
                options(pure, nomem, nostack),
            );
        }
        cast(halves)
    }
}

#[cfg(not(target_arch = "aarch64"))]
mod arithmetic {
    use wide::{i16x16, i32x8};

    use super::*;

    const INFINITY: i16 = 0x7c00;
    /// The smallest normal f16.
    const NORMAL: f32 = 1.0 / 16384.0;

    #[inline(always)]
    pub fn widen(halves: i16x8) -> f32x8 {
        let word = i16x8::splat;
        let join = |low: i16x8, high| -> f32x8 {
            cast([low.interleave_low(high), low.interleave_high(high)])
        };
        let magnitude = halves & word(i16::MAX);
        let as_normal = join(magnitude << 13_u32, (magnitude >> 3_u32) + word((127 - 15) << 7));
        // A subnormal was given a leading one and half its scale. No f32 here is subnormal, and slow.
        let value = as_normal.fast_min(as_normal + as_normal - f32x8::splat(NORMAL));
        let exponent = magnitude.simd_gt(word(INFINITY - 1)) & word(0x7f80);
        let quiet = magnitude.simd_gt(word(INFINITY)) & word(0x40);
        value | join(word(0), halves ^ magnitude | exponent | quiet)
    }

    /// Every NaN loses its payload.
    #[inline(always)]
    pub fn narrow(values: f32x8) -> i16x8 {
        let (word, bits) = (i16x8::splat, cast::<_, i32x8>(values));
        // Just past the largest f16. Comparing the upper words is enough.
        let magnitude = cast::<_, i16x16>(values.abs()).min(cast(i32x8::splat(0x4780_7fff)));
        let octave: f32x8 = cast(cast::<_, i32x8>(magnitude) & i32x8::splat(0x7f80_0000));
        // The addition rounds off 13 bits, which leaves the mantissa alone in the lower word.
        let sum = cast::<_, f32x8>(magnitude) + octave.fast_max(f32x8::splat(NORMAL)) * 8192.0;
        let joined = cast::<_, i16x16>(sum).dot(cast([[1_i16, 8]; 8])) - i32x8::splat(126 << 10);
        let upper = i16x8::from_i32x8_saturate(bits >> 16_u32);
        let quiet = (upper & word(i16::MAX)).simd_gt(word(0x7f80)) & word(0x200);
        i16x8::from_i32x8_saturate(joined).min(word(INFINITY)) | quiet | upper & word(i16::MIN)
    }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn every_value_and_every_tie_converts_as_half_does() {
        for half in (0..=u16::MAX).map(f16::from_bits) {
            let exact = half.to_f32();
            let widened = widen(cast([half; 8])).to_array().map(f32::to_bits);
            assert_eq!(widened, [exact.to_bits(); 8]);
            if half.is_finite() {
                let next = f16::from_bits(half.to_bits() + 1).to_f32().clamp(-65536.0, 65536.0);
                let tie = exact.midpoint(next);
                let near = [tie.next_down(), tie, tie.next_up()];
                let far = [exact * 1e-9, exact * 4.0, exact * 1e35, f32::NAN];
                let values: [f32; 8] = [&near[..], &far, &[exact]].concat().try_into().unwrap();
                let expected = values.map(|value| f16::from_f32(value).to_bits());
                assert_eq!(cast::<_, [u16; 8]>(narrow(cast(values))), expected, "{exact}");
            }
        }
    }
}
