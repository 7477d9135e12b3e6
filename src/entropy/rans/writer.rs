//! The encoding side of the coders. It undoes the decoder's steps, last first.

use super::reader::{FIRST_STATE, LOW_BITS, State};
use super::rounds::{LONGEST, PerRegister, Rounds, STEPS, each_register};
use super::table::{SLOTS, SYMBOLS, Table};
use crate::common::scratch::Scratch;
use crate::common::wire::Put;
use crate::simd::{ByteSimd, ROW, WIDEST};

/// The slots of a register of symbols.
#[derive(Clone, Copy)]
pub(super) struct Slots<B: ByteSimd> {
    pub start: B::V,
    /// The slots that the symbol does not own.
    pub others: B::V,
    /// The bytes of [`inverse`].
    pub inverse: [B::V; 2],
}

/// For each symbol, the fields of [`Slots`]. One without a slot gets those of [`Table::CONSTANT`],
/// but for an inverse of 0.
pub(super) fn entries(table: &Table) -> [[u8; SYMBOLS]; 4] {
    let (starts, mut entries) = (table.starts(), [[0; SYMBOLS]; 4]);
    for (symbol, &frequency) in table.0.iter().enumerate().filter(|(_, frequency)| **frequency > 0)
    {
        let [low, high] = inverse(frequency).to_le_bytes();
        let fields = [starts[symbol] as u8, (SLOTS - frequency) as u8, low, high];
        entries.iter_mut().zip(fields).for_each(|(entry, field)| entry[symbol] = field);
    }
    entries
}

/// A state times this, over 2¹⁶, is its quotient by `frequency`, or 1 less.
pub(super) const fn inverse(frequency: i32) -> u16 {
    u16::MAX / frequency as u16
}

/// Fills one step's supply from the end.
pub(super) struct Writer<'a> {
    bytes: &'a mut [u8],
    start: usize,
}

/// Room for the [`writers`] of `len` values, each of which writes at most `each` bytes.
pub(super) fn room(len: usize, each: usize) -> Scratch {
    Scratch::new(each * (len + LONGEST) + STEPS * WIDEST)
}

/// One for each step.
pub(super) fn writers(room: &mut [u8]) -> [Writer<'_>; STEPS] {
    let mut parts = room.chunks_exact_mut(room.len() / STEPS);
    std::array::from_fn(|_| {
        let bytes = parts.next().expect("there is one for each");
        Writer { start: bytes.len(), bytes }
    })
}

/// A finished stream.
pub(super) struct Written<'a> {
    /// The states, and the lengths of all supplies but the last.
    head: Vec<u8>,
    supplies: [&'a [u8]; STEPS],
}

impl<'a> Written<'a> {
    #[inline(always)]
    pub fn new<B: ByteSimd>(
        b: B,
        rounds: Rounds,
        states: &PerRegister<State<B>>,
        writers: [Writer<'a>; STEPS],
    ) -> Self {
        let mut planes = [[0; LONGEST + WIDEST]; 2];
        each_register!(forwards: step, register in rounds => {
            b.write(states[register][step].low, &mut planes[0], rounds.place::<B>(step, register));
            b.write(states[register][step].high, &mut planes[1], rounds.place::<B>(step, register));
        });
        let mut head = planes.each_ref().map(|plane| &plane[..rounds.coders()]).concat();
        let supplies = writers.map(|writer| &writer.bytes[writer.start..]);
        supplies[..STEPS - 1].iter().for_each(|supply| head.put_varint(supply.len() as u64));
        Self { head, supplies }
    }

    pub fn len(&self) -> usize {
        self.head.len() + self.supplies.iter().map(|supply| supply.len()).sum::<usize>()
    }

    pub fn append_to(&self, out: &mut Vec<u8>) {
        out.reserve(self.len());
        out.extend_from_slice(&self.head);
        self.supplies.iter().for_each(|supply| out.extend_from_slice(supply));
    }
}

#[inline(always)]
pub(super) fn first_states<B: ByteSimd>(b: B) -> PerRegister<State<B>> {
    [[State { low: b.splat(FIRST_STATE[0]), high: b.splat(FIRST_STATE[1]) }; _]; _]
}

impl Writer<'_> {
    /// Adds a symbol to each state.
    #[inline(always)]
    pub fn push<B: ByteSimd>(&mut self, b: B, state: &mut State<B>, slots: Slots<B>) {
        let Slots { start, others, inverse } = slots;
        let State { low, high } = self.make_room(b, *state, b.xor(others, b.splat(u8::MAX)));
        // The new state has the quotient by the frequency in its high byte, and the start plus the
        // remainder in its low one. The guess is that quotient, or 1 more.
        let (words, one) = (b.join(low, high), b.widen(b.splat(1)));
        let guess = b.add_words(b.mul_high_words(words, b.join(inverse[0], inverse[1])), one);
        // If it is 1 more, the remainder is negative, and borrows that 1 from the high byte.
        let (rest, quotient) = b.split(b.add_words(words, b.mul_words(guess, b.widen(others))));
        let rest = b.select(b.eq(quotient, b.split(guess).0), rest, b.sub(rest, others));
        *state = State { low: b.add(rest, start), high: quotient };
    }

    /// Adds `raw`, of `bits` bits, to each state. There are at most 8.
    #[inline(always)]
    pub fn put<B: ByteSimd>(&mut self, b: B, state: &mut State<B>, raw: B::V, bits: B::V) {
        const HIGHEST: [u8; ROW] = [255, 127, 63, 31, 15, 7, 3, 1, 0, 0, 0, 0, 0, 0, 0, 0];
        let State { low, high } = self.make_room(b, *state, b.swizzle(&HIGHEST, bits));
        let words = b.join(low, high);
        let shifted = b.add_words(words, b.mul_words(words, b.widen(b.swizzle(&LOW_BITS, bits))));
        let (low, high) = b.split(shifted);
        *state = State { low: b.or(low, raw), high };
    }

    /// Writes the low byte of each state whose high byte exceeds `highest`.
    #[inline(always)]
    fn make_room<B: ByteSimd>(&mut self, b: B, state: State<B>, highest: B::V) -> State<B> {
        let is_full = b.above(state.high, highest);
        let bytes = self.bytes[..self.start].last_chunk_mut().expect("there is room");
        self.start -= b.collect(is_full, state.low, bytes);
        let low = b.select(is_full, state.high, state.low);
        State { low, high: b.select(is_full, b.splat(0), state.high) }
    }
}
