//! The frequencies of 16 symbols.

use std::array::from_fn;
use std::f32::consts::LOG2_E;

use crate::Result;
use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter, list_len};
use crate::entropy::math::log2_f32;
use crate::simd::ROW;

pub(super) const SYMBOLS: usize = ROW;
/// The frequencies sum to this, so the low byte of a state names a slot.
pub(super) const SLOTS: i32 = 256;
/// A symbol with a smaller share than this is cheaper to list as a stray than to give a slot.
const RAREST: f32 = 1.0 / (8 * SLOTS) as f32;
/// About what a stray costs, beyond the raw bits that it would have had.
pub(super) const STRAY_BITS: f32 = 18.0;

pub(super) type Counts = [f32; SYMBOLS];

/// The first symbol always has a slot, so that the last slot of any symbols up to another fits a byte.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Table(pub [i32; SYMBOLS]);

/// About the bits that `count` values of one symbol take, among `total` values.
#[inline(always)]
pub(super) fn symbol_bits(count: f32, total: f32) -> f32 {
    // A symbol that is too rare for its one slot takes the rest of it from the others.
    let served = count.max(total / SLOTS as f32).max(f32::MIN_POSITIVE);
    let coded = count * log2_f32(total.max(1.0) / served) + (served - count) * LOG2_E;
    if count < total * RAREST { count * STRAY_BITS } else { coded }
}

/// The sum of `terms`, in an order that suits vectors.
#[inline(always)]
pub(super) fn sum(terms: &Counts) -> f32 {
    let [a, b, c, d] = from_fn(|at| (terms[at] + terms[at + 8]) + (terms[at + 4] + terms[at + 12]));
    (a + c) + (b + d)
}

/// About the bits that symbols with these counts take under their own table.
#[inline(always)]
pub(super) fn coded_bits(counts: &Counts) -> f32 {
    let (total, mut bits) = (sum(counts), *counts);
    for bits in &mut bits {
        *bits = symbol_bits(*bits, total);
    }
    sum(&bits)
}

impl Table {
    /// Only the first symbol occurs, and costs nothing.
    pub const CONSTANT: Self = Self([SLOTS, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);

    /// Rare symbols get no slot.
    pub fn fit(counts: &Counts) -> Self {
        let total = sum(counts).max(1.0);
        let mut slots: [i32; SYMBOLS] = from_fn(|symbol| match counts[symbol] / total {
            share if share < RAREST && symbol > 0 => 0,
            share => ((share * SLOTS as f32 + 0.5) as i32).max(1),
        });
        // Rounding leaves a few slots over or short. They go where they save most or cost least.
        let spare = SLOTS - slots.iter().sum::<i32>();
        let change = spare.signum();
        for _ in 0..spare.abs() {
            let gain = |&symbol: &usize| {
                change as f32 * counts[symbol] / (slots[symbol] as f32 + 0.5 * change as f32)
            };
            let free = (0..SYMBOLS).filter(|&symbol| slots[symbol].min(slots[symbol] + change) > 0);
            slots[free.max_by(|a, b| gain(a).total_cmp(&gain(b))).unwrap_or(0)] += change;
        }
        Self(slots)
    }

    /// Each symbol's first slot, and then [`SLOTS`].
    pub fn starts(&self) -> [i32; SYMBOLS + 1] {
        let mut starts = [0; SYMBOLS + 1];
        (0..SYMBOLS).for_each(|symbol| starts[symbol + 1] = starts[symbol] + self.0[symbol]);
        starts
    }

    /// Each frequency but the first is stored as its difference from the next symbol's, or from its
    /// own in the table `before`, whichever is shorter.
    pub fn write(&self, before: &Self, out: &mut BitWriter<'_>) {
        let change = |from: &dyn Fn(usize) -> i32| -> [i32; SYMBOLS - 1] {
            from_fn(|at| self.0[at + 1] - from(at + 1))
        };
        let along = change(&|symbol| self.0.get(symbol + 1).copied().unwrap_or(0));
        let across = change(&|symbol| before.0[symbol]);
        let is_across = list_len(&across) < list_len(&along);
        out.flag(is_across);
        out.list(if is_across { &across } else { &along });
    }

    pub fn read(before: &Self, bits: &mut BitReader<'_>) -> Result<Self> {
        let is_across = bits.flag()?;
        let changes = bits.list(SYMBOLS as u64 - 1, SLOTS as u32)?;
        let (mut slots, mut next) = ([0; SYMBOLS], 0);
        for symbol in (1..SYMBOLS).rev() {
            next = changes[symbol - 1] + if is_across { before.0[symbol] } else { next };
            slots[symbol] = next;
        }
        slots[0] = SLOTS - slots.iter().sum::<i32>();
        let valid = slots[0] > 0 && slots.iter().all(|&frequency| frequency >= 0);
        require(valid, "a frequency is out of range").map(|()| Self(slots))
    }
}
