//! The decoding side of the coders: their states, and the bytes that keep each at 256 or more.

use super::rounds::{LONGEST, PerRegister, Rounds, STEPS, each_register};
use crate::Result;
use crate::common::error::require;
use crate::common::wire::Reader;
use crate::entropy::lanes::MOST_LANES;
use crate::simd::{self, ByteSimd, ROW, WIDEST};

/// The most raw bits that a state gives between two refills.
pub(super) const TAKE_BITS: u8 = 8;
/// For each count of bits, the low byte of the mask that keeps them.
pub(super) const LOW_BITS: [u8; ROW] =
    [0, 1, 3, 7, 15, 31, 63, 127, 255, 255, 255, 255, 255, 255, 255, 255];
/// Where the encoder starts, and so where the decoder must end.
pub(super) const FIRST_STATE: [u8; 2] = [0, 1];

/// A round refills each coder three times at most, and a vector is read after the last.
const WINDOW: usize = 3 * LONGEST + WIDEST;

/// The states of a register of coders.
#[derive(Clone, Copy)]
pub(super) struct State<B: ByteSimd> {
    pub low: B::V,
    pub high: B::V,
}

/// An untrusted stream. It reads zeros past its end, which `finish` reports.
pub(super) struct Stream<'a> {
    rounds: Rounds,
    /// The low and the high bytes of the states.
    states: [[[u8; MOST_LANES]; STEPS]; 2],
    bytes: &'a [u8],
    /// The last bytes once more, followed by zeros.
    tail: [u8; 2 * WINDOW],
    pub at: usize,
}

impl<'a> Stream<'a> {
    pub fn open(mut reader: Reader<'a>, rounds: Rounds) -> Result<Self> {
        let mut states = FIRST_STATE.map(|byte| [[byte; MOST_LANES]; STEPS]);
        for step in states.as_flattened_mut() {
            step[..rounds.lanes()].copy_from_slice(reader.take(rounds.lanes())?);
        }
        require(!states[1].as_flattened().contains(&0), "an rANS state is out of range")?;
        let (bytes, mut tail) = (reader.0, [0; 2 * WINDOW]);
        let last = &bytes[bytes.len().saturating_sub(WINDOW)..];
        tail[WINDOW - last.len()..WINDOW].copy_from_slice(last);
        Ok(Self { rounds, states, bytes, tail, at: 0 })
    }

    #[inline(always)]
    pub fn load<B: ByteSimd>(&self, b: B, rounds: Rounds) -> PerRegister<State<B>> {
        let mut states = [[State { low: b.splat(0), high: b.splat(0) }; _]; _];
        each_register!(forwards: step, register in rounds => {
            let ([low, high], at) = (&self.states, register * B::WIDTH);
            states[register][step] = State { low: b.read(&low[step], at), high: b.read(&high[step], at) };
        });
        states
    }

    #[inline(always)]
    pub fn store<B: ByteSimd>(&mut self, b: B, rounds: Rounds, states: &PerRegister<State<B>>) {
        each_register!(forwards: step, register in rounds => {
            b.write(states[register][step].low, &mut self.states[0][step], register * B::WIDTH);
            b.write(states[register][step].high, &mut self.states[1][step], register * B::WIDTH);
        });
    }

    /// The bytes for the round that starts at byte `at`.
    #[inline(always)]
    pub fn window(&self, at: usize) -> Window<'_> {
        let bytes = match self.bytes.len().saturating_sub(at) {
            WINDOW.. => &self.bytes[at..],
            left => &self.tail[WINDOW - left..],
        };
        Window { bytes: bytes.first_chunk().expect("either is long enough"), used: 0 }
    }

    /// Asks for about a round's bytes of whatever lies as far after byte `at` as the stream is long.
    /// That is usually the next chunk, whose checksum would otherwise wait on memory.
    #[inline(always)]
    pub fn prefetch_next(&self, at: usize) {
        simd::prefetch_range::<STEPS>(self.bytes, self.bytes.len() + at, LONGEST);
    }

    /// Checks that the coders are back where they began, and returns the bytes after the stream.
    pub fn finish(&self) -> Result<&'a [u8]> {
        require(self.at <= self.bytes.len(), "an rANS stream is cut short")?;
        let is_home = |(steps, first): (&[[u8; MOST_LANES]; STEPS], u8)| {
            steps.iter().all(|step| step[..self.rounds.lanes()].iter().all(|&byte| byte == first))
        };
        let home = self.states.iter().zip(FIRST_STATE).all(is_home);
        require(home, "an rANS stream ends in the wrong state").map(|()| &self.bytes[self.at..])
    }
}

pub(super) struct Window<'a> {
    bytes: &'a [u8; WINDOW],
    pub used: usize,
}

impl Window<'_> {
    /// Refills the states that a pop has left under 256.
    #[inline(always)]
    pub fn top_up<B: ByteSimd>(&mut self, b: B, state: &mut State<B>) {
        *state = self.refill(b, b.eq(state.high, b.splat(0)), state.low, state.high);
    }

    /// Removes `bits` raw bits, at most [`TAKE_BITS`], from each state, and returns them.
    #[inline(always)]
    pub fn take<B: ByteSimd>(&mut self, b: B, state: &mut State<B>, bits: B::V) -> B::V {
        let mask = b.swizzle(&LOW_BITS, bits);
        // This need not wait for the shift.
        let (raw, is_short) = (b.and(state.low, mask), b.at_most(state.high, mask));
        let (low, high) = b.shift_right(state.low, state.high, bits);
        *state = self.refill(b, is_short, low, high);
        raw
    }

    #[inline(always)]
    fn refill<B: ByteSimd>(&mut self, b: B, is_short: B::Mask, low: B::V, high: B::V) -> State<B> {
        let next = self.bytes[self.used..].first_chunk().expect("a round stays in its window");
        let (dealt, count) = b.deal(is_short, low, next);
        self.used += count;
        State { low: dealt, high: b.select(is_short, low, high) }
    }
}
