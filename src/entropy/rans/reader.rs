//! The decoding side of the coders: their states, and the bytes that keep each at 256 or more.
//!
//! Each step of a round has a *supply* of bytes to itself. With one for all, a step could not even
//! load its bytes until the step before had counted its own.

use super::rounds::{PerRegister, Rounds, STEPS, each_register};
use crate::Result;
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::Reader;
use crate::entropy::BLOCK;
use crate::entropy::lanes::MOST_LANES;
use crate::simd::{ByteSimd, ROW, WIDEST};

/// The most raw bits that a state gives between two refills.
pub(super) const TAKE_BITS: u8 = 8;
/// For each count of bits, the low byte of the mask that keeps them.
pub(super) const LOW_BITS: [u8; ROW] =
    [0, 1, 3, 7, 15, 31, 63, 127, 255, 255, 255, 255, 255, 255, 255, 255];
/// Where the encoder starts, and so where the decoder must end.
pub(super) const FIRST_STATE: [u8; 2] = [0, 1];

/// A block takes less than this from each supply, since a value refills its coder three times at most.
const REACH: usize = (3 * BLOCK / STEPS + 1).next_power_of_two();
const WINDOW: usize = REACH + WIDEST;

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
    tail: Scratch,
    /// Where in `bytes` each supply starts, and how far it has been read.
    starts: [usize; STEPS],
    at: [usize; STEPS],
}

impl<'a> Stream<'a> {
    pub fn open(mut reader: Reader<'a>, rounds: Rounds) -> Result<Self> {
        let mut states = FIRST_STATE.map(|byte| [[byte; MOST_LANES]; STEPS]);
        for step in states.as_flattened_mut() {
            step[..rounds.lanes()].copy_from_slice(reader.take(rounds.lanes())?);
        }
        require(!states[1].as_flattened().contains(&0), "an rANS state is out of range")?;
        let mut starts = [0; STEPS];
        for step in 1..STEPS {
            let len = reader.varint()?;
            require(len <= reader.0.len() as u64, "an rANS stream is cut short")?;
            starts[step] = starts[step - 1] + len as usize;
        }
        let (bytes, mut tail) = (reader.0, Scratch::new(2 * WINDOW));
        let last = &bytes[bytes.len().saturating_sub(WINDOW)..];
        tail[WINDOW - last.len()..WINDOW].copy_from_slice(last);
        tail[WINDOW..].fill(0);
        Ok(Self { rounds, states, bytes, tail, starts, at: starts })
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

    /// Keeps the states after a block, which `used` so many bytes of each window.
    #[inline(always)]
    pub fn store<B: ByteSimd>(
        &mut self,
        b: B,
        rounds: Rounds,
        states: &PerRegister<State<B>>,
        used: [usize; STEPS],
    ) {
        each_register!(forwards: step, register in rounds => {
            b.write(states[register][step].low, &mut self.states[0][step], register * B::WIDTH);
            b.write(states[register][step].high, &mut self.states[1][step], register * B::WIDTH);
        });
        self.at.iter_mut().zip(used).for_each(|(at, used)| *at += used);
    }

    /// Each step's bytes for the next [`BLOCK`] values.
    #[inline(always)]
    pub fn windows(&self) -> [Window<'_>; STEPS] {
        self.at.map(|at| {
            let bytes = match self.bytes.len().saturating_sub(at) {
                WINDOW.. => &self.bytes[at..],
                left => &self.tail[WINDOW - left..],
            };
            Window { bytes: bytes.first_chunk().expect("either is long enough"), used: 0 }
        })
    }

    /// A place that moves through what follows the stream as fast as the stream is read. That is
    /// usually the next chunk, whose checksum would wait on memory unless it is prefetched.
    #[inline(always)]
    pub fn ahead(&self) -> (&'a [u8], usize) {
        (self.bytes, self.bytes.len() + STEPS * self.at[0])
    }

    /// Checks that the coders are back where they began, and returns the bytes after the stream.
    pub fn finish(&self) -> Result<&'a [u8]> {
        let (end, ends) = self.at.split_last().expect("there are steps");
        require(*end <= self.bytes.len(), "an rANS stream is cut short")?;
        require(*ends == self.starts[1..], "an rANS supply has the wrong length")?;
        let is_home = |(steps, first): (&[[u8; MOST_LANES]; STEPS], u8)| {
            steps.iter().all(|step| step[..self.rounds.lanes()].iter().all(|&byte| byte == first))
        };
        let home = self.states.iter().zip(FIRST_STATE).all(is_home);
        require(home, "an rANS stream ends in the wrong state").map(|()| &self.bytes[*end..])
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
        // The remainder changes nothing, but spares a check.
        let next = self.bytes[self.used % REACH..].first_chunk().expect("the window is that long");
        let (dealt, count) = b.deal(is_short, low, next);
        self.used += count;
        State { low: dealt, high: b.select(is_short, low, high) }
    }
}
