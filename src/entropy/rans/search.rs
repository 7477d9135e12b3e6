//! Finding the symbol that owns a slot, by a binary search of tables in registers.

use std::hint::black_box;

use super::reader::State;
use super::table::{SYMBOLS, Table};
use crate::entropy::lanes::unroll;
use crate::simd::{ByteSimd, ROW};

/// Flipping this bit lets signed comparisons order unsigned bytes.
const SIGN: u8 = 0x80;
/// Halving the symbols this often leaves one.
const TURNS: usize = SYMBOLS.ilog2() as usize;

/// The last slot before `symbol`, with its [`SIGN`] flipped.
fn bound(starts: &[i32; SYMBOLS + 1], symbol: usize) -> u8 {
    (starts[symbol] - 1) as u8 ^ SIGN
}

/// The tables that a search looks at.
pub(super) trait Bounds<B: ByteSimd> {
    /// The last slot of the lower half of the symbols that are left after `turns`, of which
    /// `first` is the lowest.
    fn middle(&self, b: B, turns: &[B::Mask], first: B::V) -> B::V;
}

#[derive(Clone, Copy)]
pub(super) struct Search<B: ByteSimd> {
    /// The symbols that each turn passes over if it takes the upper half.
    halves: [B::V; TURNS],
}

impl<B: ByteSimd> Search<B> {
    #[inline(always)]
    pub fn new(b: B) -> Self {
        // If the compiler knew them, it would turn each masked addition into two instructions.
        Self { halves: black_box([b.splat(8), b.splat(4), b.splat(2), b.splat(1)]) }
    }

    /// Pops a symbol from each of `N` registers of states, which are left to be refilled. The
    /// registers take each turn together: a processor cannot look far enough ahead to overlap
    /// whole searches.
    #[inline(always)]
    pub fn pop<const N: usize>(
        &self,
        b: B,
        bounds: [impl Bounds<B>; N],
        states: &mut [State<B>; N],
    ) -> [B::V; N] {
        // The slot before the first wraps round to the last.
        let (mut before, mut last) = ([b.splat(!SIGN); N], [b.splat(!SIGN); N]);
        let (mut symbols, mut turns) = ([b.splat(0); N], [[b.eq(last[0], last[0]); TURNS]; N]);
        macro_rules! turn {
            ($($turn:literal)*) => {$(unroll!(k < N => {
                let middle = bounds[k].middle(b, &turns[k][..$turn], symbols[k]);
                let upper = b.gt(b.xor(states[k].low, b.splat(SIGN)), middle);
                turns[k][$turn] = upper;
                (before[k], last[k]) = (b.select(upper, middle, before[k]), b.select(upper, last[k], middle));
                symbols[k] = b.add_where(upper, symbols[k], self.halves[$turn]);
            });)*};
        }
        turn!(0 1 2 3);
        let _ = turns;
        unroll!(k < N => {
            // A frequency can be 256, so the product is taken with the slots of the other symbols.
            let State { low, high } = states[k];
            let offset = b.sub(b.add(low, b.splat(SIGN - 1)), before[k]);
            let others = b.mul_words(b.widen(b.sub(before[k], last[k])), b.widen(high));
            let (low, high) = b.split(b.sub_words(b.join(offset, high), others));
            states[k] = State { low, high };
        });
        symbols
    }
}

/// One table for all lanes: for each turn, the middle by the first symbol that is left.
pub(super) struct OneTable([[u8; SYMBOLS]; TURNS]);

impl OneTable {
    pub fn new(table: &Table) -> Self {
        let starts = table.starts();
        let middle = |turn: usize, first: usize| bound(&starts, first | SYMBOLS >> (turn + 1));
        Self(std::array::from_fn(|turn| std::array::from_fn(|first| middle(turn, first))))
    }
}

impl<B: ByteSimd> Bounds<B> for &OneTable {
    #[inline(always)]
    fn middle(&self, b: B, turns: &[B::Mask], first: B::V) -> B::V {
        if turns.is_empty() {
            b.splat(self.0[0][0])
        } else {
            b.swizzle(&self.0[turns.len()], first)
        }
    }
}

/// Two of these fill a row. Twice as many would save no bits, and take twice the lookups.
pub(super) const MOST_TABLES: usize = ROW / 2;

/// One table in each column. The rows from 2ᵗ on serve turn t, by the turns before it.
#[repr(align(64))]
pub(super) struct ManyTables([[u8; MOST_TABLES]; SYMBOLS]);

impl ManyTables {
    pub fn new(tables: &[Table]) -> Self {
        let mut rows = [[0; MOST_TABLES]; SYMBOLS];
        for (column, starts) in tables.iter().map(Table::starts).enumerate() {
            for (number, row) in rows.iter_mut().enumerate().skip(1) {
                // A row's number, read backwards, is the turns so far and then a 1: the middle.
                let middle = (number as u8).reverse_bits() >> (u8::BITS - TURNS as u32);
                row[column] = bound(&starts, middle.into());
            }
        }
        Self(rows)
    }
}

/// Tables, and the number of each lane's.
impl<B: ByteSimd> Bounds<B> for (&ManyTables, B::V) {
    #[inline(always)]
    fn middle(&self, b: B, turns: &[B::Mask], _: B::V) -> B::V {
        let (rows, first_row) = (&self.0.0, 1 << turns.len());
        let Some((&first, later)) = turns.split_first() else {
            return b.pick(rows[1..3].as_flattened(), &[], self.1);
        };
        let column = b.add_where(first, self.1, b.splat(MOST_TABLES as u8));
        b.pick(rows[first_row..2 * first_row].as_flattened(), later, column)
    }
}
