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
    fn div(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// Back ends may differ on NaN and on zeros of opposite sign.
    fn min(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// Back ends may differ on NaN and on zeros of opposite sign.
    fn max(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// Adds the halves, then the halves of that, and so on.
    fn sum(self, a: Self::F32) -> f32;
    /// The sum of the halves, then their difference.
    fn half_butterfly(self, a: Self::F32) -> Self::F32;
    /// The 16 lanes from number `first` on of `a` and then `b`. `first` is a constant under 16.
    fn slide(self, a: Self::F32, b: Self::F32, first: usize) -> Self::F32;
    fn to_f32(self, a: Self::I32) -> Self::F32;
    /// To nearest, ties to even. Back ends may differ where the result does not fit.
    fn round(self, a: Self::F32) -> Self::I32;

    fn add_i(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn sub_i(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// The low 32 bits of the product.
    fn mul_i(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn and(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn or(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn xor(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn shl(self, a: Self::I32, bits: u32) -> Self::I32;
    /// Shifts in zeros.
    fn shr(self, a: Self::I32, bits: u32) -> Self::I32;
    /// Shifts in the sign.
    fn sar(self, a: Self::I32, bits: u32) -> Self::I32;
    /// Shifts each lane by its own count, which is at most 30.
    fn shl_each(self, a: Self::I32, bits: Self::I32) -> Self::I32;
    /// Shifts zeros into each lane by its own count, which is at most 31.
    fn shr_each(self, a: Self::I32, bits: Self::I32) -> Self::I32;
    fn min_i(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn max_i(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn half_butterfly_i(self, a: Self::I32) -> Self::I32;
    /// The sums and the differences of adjacent unsigned bytes, as 16-bit integers.
    fn byte_butterfly(self, a: Self::I32) -> [Self::I32; 2];
    /// The sums and the differences of adjacent signed 16-bit integers.
    fn word_butterfly(self, a: Self::I32) -> [Self::I32; 2];
    /// A byte for each lane of `a` with that lane's top bit; its other bits are unspecified. Each
    /// 16 bytes hold four lanes of `a[0]`, then the same lanes of `a[1]`, and so on.
    fn sign_bytes(self, a: [Self::I32; 4]) -> Self::I32;
    /// `low half | high half << 4`, with each 16 bytes transposed as a 4×4 matrix.
    fn pack_nibbles(self, a: Self::I32) -> [u8; 32];
    /// The bytes as the low half, and `that >> 4` as the high half.
    fn unpack_nibbles(self, a: &[u8; 32]) -> Self::I32;

    /// Adds the 32 signed 16-bit *words* of two vectors, and saturates.
    fn add_words(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn min_words(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// The upper 16 bits of each product of signed words.
    fn mul_high_words(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// Shifts a bit into each word of `bits` from above: 1 where `a`'s word exceeds `b`'s. Neither
    /// is negative, and the bit that falls out is 0.
    fn push_gt_words(self, bits: Self::I32, a: Self::I32, b: Self::I32) -> Self::I32;

    fn gt_i(self, a: Self::I32, b: Self::I32) -> Self::Mask;
    fn select_i(self, mask: Self::Mask, yes: Self::I32, no: Self::I32) -> Self::I32;
    /// Bit `k` is lane `k` of the mask.
    fn mask_bits(self, mask: Self::Mask) -> u32;

    /// `table[index % table.len()]` for each lane. The length is a power of two.
    fn gather(self, table: &[i32], index: Self::I32) -> Self::I32;
    /// Deals `words` in order to the lanes of `mask`, each of which becomes `a << 16 | word`.
    /// Also returns how many were dealt.
    fn deal_words(self, mask: Self::Mask, a: Self::I32, words: &[u8; 32]) -> (Self::I32, usize);

    fn widen_u8(self, a: wide::u8x16) -> Self::I32;
    fn widen_i16(self, a: [i16; LANES]) -> Self::I32;
    /// The upper 8 bits of each lane.
    fn upper_u8(self, a: Self::I32) -> [u8; LANES];
    /// The upper 16 bits of each lane.
    fn upper_u16(self, a: Self::I32) -> [u16; LANES];
    /// Each value as the upper 16 bits of its lane.
    fn raise_u16(self, a: [u16; LANES]) -> Self::I32;
    fn widen_f16(self, a: [u16; LANES]) -> Self::F32;
    /// Rounds to nearest, ties to even. The only NaN in `a` is `f32::NAN`.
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

    /// As [`Self::shl_each`], for results under 2¹⁶.
    #[inline(always)]
    fn shl_small(self, a: Self::I32, bits: Self::I32) -> Self::I32 {
        self.shl_each(a, bits)
    }

    /// The low `bits` bits of each lane.
    #[inline(always)]
    fn low_bits(self, a: Self::I32, bits: u32) -> Self::I32 {
        self.and(a, self.splat_i((1 << bits) - 1))
    }

    /// Negates the lanes of `a` where `signs` has its top bit set.
    #[inline(always)]
    fn negate_where(self, signs: Self::I32, a: Self::I32) -> Self::I32 {
        let flip = self.sar(signs, 31);
        self.sub_i(self.xor(a, flip), flip)
    }

    /// Reads the vector that starts at `values[at]`.
    #[inline(always)]
    fn read<T: Pod, V: Pod>(self, values: &[T], at: usize) -> V {
        const { assert!(size_of::<V>() == LANES * size_of::<T>()) };
        // SAFETY: the slice has a `V`'s size, and any bytes are a `V`. Unlike a copy of bytes, a
        // typed read is never split into scalars.
        unsafe { values[at..at + LANES].as_ptr().cast::<V>().read_unaligned() }
    }

    /// Writes the vector that starts at `out[at]`.
    #[inline(always)]
    fn write<T: Pod, V: Pod>(self, vector: V, out: &mut [T], at: usize) {
        bytemuck::cast_slice_mut(&mut out[at..at + LANES])
            .copy_from_slice(bytemuck::bytes_of(&vector));
    }

    #[inline(always)]
    fn select(self, mask: Self::Mask, yes: Self::F32, no: Self::F32) -> Self::F32 {
        self.with_bits(self.select_i(mask, self.bits(yes), self.bits(no)))
    }
}

/// The mask that makes a gather safe.
#[inline(always)]
pub(super) fn last_index(table: &[i32]) -> i32 {
    debug_assert!(table.len().is_power_of_two());
    i32::try_from(table.len().wrapping_sub(1)).expect("a table has from 1 to 2³¹ entries")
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
