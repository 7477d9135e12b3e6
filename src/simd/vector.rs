//! The operations that kernels are written in.

use bytemuck::{Pod, cast};

pub(crate) const LANES: usize = 16;

/// A token that proves a back end can run, and its operations on 16 lanes.
///
/// The *halves* of a vector are lanes 0 to 7 and 8 to 15.
pub(crate) trait Simd: Copy {
    type F32: Pod;
    type I32: Pod;
    type Mask: Copy;

    fn add(self, a: Self::F32, b: Self::F32) -> Self::F32;
    fn sub(self, a: Self::F32, b: Self::F32) -> Self::F32;
    fn mul(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// Back ends may differ on NaN and on zeros of opposite sign.
    fn min(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// Back ends may differ on NaN and on zeros of opposite sign.
    fn max(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// Adds the halves, then the halves of that, and so on.
    fn sum(self, a: Self::F32) -> f32;
    /// The sum of the halves, then their difference.
    fn half_butterfly(self, a: Self::F32) -> Self::F32;
    fn to_f32(self, a: Self::I32) -> Self::F32;

    fn add_i(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn sub_i(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn and(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn or(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn xor(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn shl(self, a: Self::I32, bits: u32) -> Self::I32;
    /// Shifts in zeros.
    fn shr(self, a: Self::I32, bits: u32) -> Self::I32;
    /// Shifts in the sign.
    fn sar(self, a: Self::I32, bits: u32) -> Self::I32;
    fn max_i(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn half_butterfly_i(self, a: Self::I32) -> Self::I32;
    /// The sums and the differences of adjacent unsigned bytes, as 16-bit integers.
    fn byte_butterfly(self, a: Self::I32) -> [Self::I32; 2];
    /// The sums and the differences of adjacent signed 16-bit integers.
    fn word_butterfly(self, a: Self::I32) -> [Self::I32; 2];
    /// The top bit of each lane's byte `k` is that lane's top bit in `a[k]`. Other bits are
    /// unspecified.
    fn sign_bytes(self, a: [Self::I32; 4]) -> Self::I32;
    /// `low half | high half << 4`.
    fn pack_nibbles(self, a: Self::I32) -> [u8; 32];
    /// The bytes as the low half, and `that >> 4` as the high half.
    fn unpack_nibbles(self, a: &[u8; 32]) -> Self::I32;

    fn gt_i(self, a: Self::I32, b: Self::I32) -> Self::Mask;
    fn select_i(self, mask: Self::Mask, yes: Self::I32, no: Self::I32) -> Self::I32;

    fn widen_u16(self, a: [u16; LANES]) -> Self::I32;
    /// The upper 16 bits of each lane.
    fn upper_u16(self, a: Self::I32) -> [u16; LANES];
    fn widen_f16(self, a: [u16; LANES]) -> Self::F32;
    /// Rounds to nearest, ties to even.
    fn narrow_f16(self, a: Self::F32) -> [u16; LANES];

    /// Stores `value`, of 32 or 64 bytes, around the cache if the back end and the alignment of
    /// `out` allow. [`Self::fence`] must follow before `out` is used again.
    #[inline(always)]
    fn stream<T: Pod>(self, value: T, out: &mut [u8]) {
        out.copy_from_slice(bytemuck::bytes_of(&value));
    }

    #[inline(always)]
    fn fence(self) {}

    #[inline(always)]
    fn splat(self, value: f32) -> Self::F32 {
        cast([value; LANES])
    }

    #[inline(always)]
    fn splat_i(self, value: i32) -> Self::I32 {
        cast([value; LANES])
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> Self::F32 {
        cast(*values)
    }

    #[inline(always)]
    fn load_i(self, values: &[i32; LANES]) -> Self::I32 {
        cast(*values)
    }

    #[inline(always)]
    fn lanes(self, a: Self::F32) -> [f32; LANES] {
        cast(a)
    }

    #[inline(always)]
    fn lanes_i(self, a: Self::I32) -> [i32; LANES] {
        cast(a)
    }

    #[inline(always)]
    fn bits(self, a: Self::F32) -> Self::I32 {
        cast(a)
    }

    #[inline(always)]
    fn with_bits(self, a: Self::I32) -> Self::F32 {
        cast(a)
    }

    #[inline(always)]
    fn abs(self, a: Self::F32) -> Self::F32 {
        self.with_bits(self.and(self.bits(a), self.splat_i(i32::MAX)))
    }

    #[inline(always)]
    fn select(self, mask: Self::Mask, yes: Self::F32, no: Self::F32) -> Self::F32 {
        self.with_bits(self.select_i(mask, self.bits(yes), self.bits(no)))
    }
}

/// Defines back-end methods from their bodies, so that each takes one line.
macro_rules! operations {
    // For x86 back ends, whose token is proof of the CPU features that the intrinsics need.
    (intrinsics: $($name:ident($($arg:ident: $ty:ty),*) -> $ret:ty = $body:expr;)*) => {
        operations!($($name($($arg: $ty),*) -> $ret = {
            // SAFETY: the token exists only on a CPU that has these instructions, and none of
            // them takes a pointer.
            unsafe { $body }
        };)*);
    };
    ($($name:ident($($arg:ident: $ty:ty),*) -> $ret:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: $ty),*) -> $ret {
            $body
        }
    )*};
}
pub(super) use operations;
