//! A second vector trait, for entropy coders: byte lanes, and tables that are looked up in registers.
//!
//! A vector is one register here, so its width differs between back ends. A kernel goes through
//! its lanes a register at a time, and so gives the same bytes on all of them.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
mod tables;

use bytemuck::Pod;

use super::SimdLevel;

/// The bytes in the widest register.
pub(crate) const WIDEST: usize = 64;
/// The entries of a table that every back end can look up in one instruction.
pub(crate) const ROW: usize = 16;

/// As [`Kernel`](super::Kernel), and under the same rules.
pub(crate) trait ByteKernel {
    type Output;
    fn run<B: ByteSimd>(self, b: B) -> Self::Output;
}

/// Runs `kernel` on the back end in use.
pub(crate) fn run_bytes<K: ByteKernel>(kernel: K) -> K::Output {
    match SimdLevel::active() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the back end is active only if the CPU has its features, and the guard checks the rest.
        SimdLevel::Avx512 if avx512::is_supported() => unsafe {
            avx512::OnAvx512::on_avx512(kernel)
        },
        #[cfg(target_arch = "x86_64")]
        // SAFETY: either back end is active only if the CPU has AVX2's features.
        SimdLevel::Avx512 | SimdLevel::Avx2 => unsafe { avx2::OnAvx2::on_avx2(kernel) },
        _ => portable::OnPortable::on_portable(kernel),
    }
}

/// A token that proves a back end can run, and its operations on unsigned bytes, which wrap.
pub(crate) trait ByteSimd: Copy {
    type V: Pod;
    type Mask: Copy;
    const WIDTH: usize = size_of::<Self::V>();

    fn splat(self, byte: u8) -> Self::V;
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    /// `a − b`, or 0 if that is negative.
    fn excess(self, a: Self::V, b: Self::V) -> Self::V;
    /// Rounds down.
    fn halve(self, a: Self::V) -> Self::V;
    fn and(self, a: Self::V, b: Self::V) -> Self::V;
    fn or(self, a: Self::V, b: Self::V) -> Self::V;
    fn xor(self, a: Self::V, b: Self::V) -> Self::V;
    fn min(self, a: Self::V, b: Self::V) -> Self::V;
    fn max(self, a: Self::V, b: Self::V) -> Self::V;

    fn eq(self, a: Self::V, b: Self::V) -> Self::Mask;
    /// Compares signed bytes.
    fn gt(self, a: Self::V, b: Self::V) -> Self::Mask;
    fn select(self, mask: Self::Mask, yes: Self::V, no: Self::V) -> Self::V;
    /// Bit `k` is lane `k` of the mask.
    fn mask_bits(self, mask: Self::Mask) -> u64;

    /// Gives each lane the lane of `a` at `index`, which is under [`ROW`], among its own 16 lanes.
    fn shuffle(self, a: Self::V, index: Self::V) -> Self::V;
    /// `row` in each 16 lanes.
    fn repeat(self, row: &[u8; ROW]) -> Self::V;
    /// Deals the first of `bytes` in order to the lanes of `mask`, and leaves `a` in the others.
    /// Also returns how many were dealt.
    fn deal(self, mask: Self::Mask, a: Self::V, bytes: &[u8; WIDEST]) -> (Self::V, usize);
    /// Writes the lanes of `mask` in order to the end of `bytes`, and returns how many there are.
    /// The rest of `bytes` is left unspecified.
    fn collect(self, mask: Self::Mask, a: Self::V, bytes: &mut [u8; WIDEST]) -> usize;

    /// Makes a 16-bit word of each lane, in an order of the back end's own.
    fn join(self, low: Self::V, high: Self::V) -> Words<Self>;
    /// Undoes [`Self::join`].
    fn split(self, a: Words<Self>) -> (Self::V, Self::V);
    /// Puts words in the order of their lanes.
    fn in_order(self, a: Words<Self>) -> Words<Self>;
    fn add_words(self, a: Words<Self>, b: Words<Self>) -> Words<Self>;
    fn sub_words(self, a: Words<Self>, b: Words<Self>) -> Words<Self>;
    fn mul_words(self, a: Words<Self>, b: Words<Self>) -> Words<Self>;
    /// The upper 16 bits of each product of unsigned words.
    fn mul_high_words(self, a: Words<Self>, b: Words<Self>) -> Words<Self>;

    /// `row[index]`, for indices under [`ROW`].
    #[inline(always)]
    fn swizzle(self, row: &[u8; ROW], index: Self::V) -> Self::V {
        self.shuffle(self.repeat(row), index)
    }

    /// `a[0] × b[0] + a[1] × b[1]`, where `a` is unsigned and `b` signed. The sum fits a signed word.
    fn dot(self, a: [Self::V; 2], b: [Self::V; 2]) -> Words<Self>;

    #[inline(always)]
    fn widen_signed(self, a: Self::V) -> Words<Self> {
        self.join(a, self.select(self.gt(self.splat(0), a), self.splat(u8::MAX), self.splat(0)))
    }

    /// `a + b` in the lanes of `mask`, and `a` in the others.
    #[inline(always)]
    fn add_where(self, mask: Self::Mask, a: Self::V, b: Self::V) -> Self::V {
        self.add(a, self.keep(mask, b))
    }

    #[inline(always)]
    fn widen(self, a: Self::V) -> Words<Self> {
        self.join(a, self.splat(0))
    }

    /// Shifts each word, given as its two bytes, to the right by its own count, which is at most 8.
    #[inline(always)]
    fn shift_right(self, low: Self::V, high: Self::V, bits: Self::V) -> (Self::V, Self::V) {
        const FACTORS: [u8; ROW] = [0, 128, 64, 32, 16, 8, 4, 2, 1, 0, 0, 0, 0, 0, 0, 0];
        let factors = self.join(self.splat(0), self.swizzle(&FACTORS, bits));
        let shifted = self.split(self.mul_high_words(self.join(low, high), factors));
        // A shift of 0 would need a factor of 2¹⁶.
        let stays = self.eq(bits, self.splat(0));
        (self.select(stays, low, shifted.0), self.select(stays, high, shifted.1))
    }

    /// `a` in the lanes of `mask`, and 0 in the others.
    #[inline(always)]
    fn keep(self, mask: Self::Mask, a: Self::V) -> Self::V {
        self.select(mask, a, self.splat(0))
    }

    /// Compares unsigned bytes.
    #[inline(always)]
    fn above(self, a: Self::V, b: Self::V) -> Self::Mask {
        self.gt(self.xor(a, self.splat(0x80)), self.xor(b, self.splat(0x80)))
    }

    /// Whether the unsigned `a` is no more than `b`.
    #[inline(always)]
    fn at_most(self, a: Self::V, b: Self::V) -> Self::Mask {
        self.eq(self.min(a, b), a)
    }

    /// The lanes in which the one set bit of `bit` is set.
    #[inline(always)]
    fn has(self, a: Self::V, bit: u8) -> Self::Mask {
        self.eq(self.and(a, self.splat(bit)), self.splat(bit))
    }

    /// Looks up `column`, which is under [`ROW`], in the row of `table` whose number has the masks
    /// of `row` as its bits, lowest first. There are up to four, and the table has as many rows as
    /// they can name.
    #[inline(always)]
    fn pick(self, table: &[u8], row: &[Self::Mask], column: Self::V) -> Self::V {
        let rows = table.as_chunks::<ROW>().0;
        macro_rules! among {
            ($first:expr;) => { self.swizzle(&rows[$first], column) };
            ($first:expr; $bit:literal $($lower:literal)*) => {
                self.select(row[$bit], among!($first + (1 << $bit); $($lower)*), among!($first; $($lower)*))
            };
        }
        match row.len() {
            0 => among!(0;),
            1 => among!(0; 0),
            2 => among!(0; 1 0),
            3 => among!(0; 2 1 0),
            _ => among!(0; 3 2 1 0),
        }
    }

    /// Each table's entry at `column` of `row`. Only the first `rows` are used.
    #[inline(always)]
    fn cells<const ROWS: usize, const N: usize>(
        self,
        tables: &[[[u8; ROW]; ROWS]; N],
        rows: usize,
        (row, column): (Self::V, Self::V),
    ) -> [Self::V; N] {
        let (mut cells, mut number) = ([self.splat(0); N], self.splat(0));
        for at in 0..rows.min(ROWS) {
            let is_here = self.eq(row, number);
            for (cell, table) in cells.iter_mut().zip(tables) {
                *cell = self.or(*cell, self.keep(is_here, self.swizzle(&table[at], column)));
            }
            number = self.add(number, self.splat(1));
        }
        cells
    }

    /// `table[index]`, for indices under `N`, which is a power of two from 32 to 256.
    #[inline(always)]
    fn lookup<const N: usize>(self, table: &[u8; N], index: Self::V) -> Self::V {
        let row =
            [self.has(index, 16), self.has(index, 32), self.has(index, 64), self.has(index, 128)];
        self.pick(table, &row[..(N / ROW).ilog2() as usize], self.and(index, self.splat(15)))
    }

    /// Reads the vector that starts at `bytes[at]`.
    #[inline(always)]
    fn read(self, bytes: &[u8], at: usize) -> Self::V {
        load(&bytes[at..])
    }

    /// Writes the vector that starts at `out[at]`.
    #[inline(always)]
    fn write(self, vector: Self::V, out: &mut [u8], at: usize) {
        out[at..at + Self::WIDTH].copy_from_slice(bytemuck::bytes_of(&vector));
    }
}

/// A 16-bit word for each lane.
pub(crate) type Words<B> = [<B as ByteSimd>::V; 2];

/// The start of `bytes`. Unlike a copy of bytes, a typed read is never split into scalars.
#[inline(always)]
fn load<T: Pod>(bytes: &[u8]) -> T {
    // SAFETY: the slice has a `T`'s size, and any bytes are a `T`.
    unsafe { bytes[..size_of::<T>()].as_ptr().cast::<T>().read_unaligned() }
}
