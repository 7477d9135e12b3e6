//! The coder itself: each lane's state, and the words that keep it between 2¹⁶ and 2³².

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Result;
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::entropy::lanes::{Lanes, MOST_LANES};
use crate::simd::{LANES, Simd};

pub(super) type States = [i32; MOST_LANES];

/// Where an encoder starts, and so where a decoder must end.
pub(super) const FIRST_STATES: States = [1 << 16; MOST_LANES];

/// Takes symbols last to first, and so fills its buffer from the end.
pub(super) struct Writer<'a, S: Simd> {
    words: &'a mut [u16],
    start: usize,
    /// All ones in each lane that is not in use.
    idle: S::I32,
}

/// Room for a [`Writer`] that is given `len` symbols.
pub(super) fn room(len: usize) -> Scratch<u16> {
    Scratch::new(len + LANES)
}

impl<'a, S: Simd> Writer<'a, S> {
    #[inline(always)]
    pub fn new(s: S, lanes: Lanes, words: &'a mut [u16]) -> Self {
        let idle = s.sub_i(s.load_i(&lanes.in_use()), s.splat_i(1));
        Self { start: words.len(), words, idle }
    }

    /// Writes a word from each lane whose upper word is `limit` or more.
    #[inline(always)]
    pub fn make_room(&mut self, s: S, state: S::I32, limit: S::I32) -> S::I32 {
        let upper = s.shr(state, 16);
        let full = s.gt_i(s.or(upper, self.idle), s.sub_i(limit, s.splat_i(1)));
        let words = self.words[..self.start].last_chunk_mut().expect("there is room");
        self.start -= s.collect_words(full, state, words);
        s.select_i(full, upper, state)
    }

    /// Appends the states and then the words to `out`.
    #[inline(always)]
    pub fn finish(self, states: &[i32], out: &mut Vec<u8>) {
        out.extend_from_slice(cast_slice(states));
        out.extend_from_slice(cast_slice(&self.words[self.start..]));
    }
}

/// Adds the symbol that owns `frequency` slots from `start` on. `state` is below
/// `frequency << (32 − precision)`, and `precision` is at least 11.
#[inline(always)]
pub(super) fn push<S: Simd>(
    s: S,
    state: S::I32,
    (start, frequency): (S::I32, S::I32),
    precision: u32,
) -> S::I32 {
    // The quotient is under 2²¹, so a float's estimate of it is off by one at most.
    let twice_inverse = s.div(s.splat(2.0), s.to_f32(frequency));
    let estimate = s.round(s.mul(s.to_f32(s.shr(state, 1)), twice_inverse));
    let remainder = s.sub_i(state, s.mul_i(estimate, frequency));
    let others = s.sub_i(s.splat_i(1 << precision), frequency);
    let too_large = s.and(s.sar(remainder, 31), others);
    let not_too_small = s.and(s.sar(s.sub_i(remainder, frequency), 31), others);
    let guess = s.add_i(s.add_i(s.shl(estimate, precision), s.add_i(start, others)), remainder);
    s.sub_i(guess, s.add_i(too_large, not_too_small))
}

/// Removes the symbol that has `frequency` slots, `offset` of them before the state's.
#[inline(always)]
pub(super) fn pop<S: Simd>(
    s: S,
    state: S::I32,
    (offset, frequency): (S::I32, S::I32),
    precision: u32,
) -> S::I32 {
    s.add_i(s.mul_i(s.shr(state, precision), frequency), offset)
}

/// The untrusted words of a stream. It reads zeros past their end, which `finish` reports.
#[derive(Clone, Copy)]
pub(super) struct Words<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Words<'a> {
    /// Splits a stream into its states and its words.
    pub fn open(
        mut stream: crate::common::wire::Reader<'a>,
        lanes: Lanes,
    ) -> Result<(States, Self)> {
        let mut states = FIRST_STATES;
        cast_slice_mut(&mut states[..lanes.count]).copy_from_slice(stream.take(4 * lanes.count)?);
        require(states.iter().all(|state| state >> 16 != 0), "an rANS state is out of range")?;
        Ok((states, Self { bytes: stream.0, at: 0 }))
    }

    /// Reads a word into each lane that has fallen below 2¹⁶. `in_use` is [`Lanes::in_use`].
    #[inline(always)]
    pub fn refill<S: Simd>(&mut self, s: S, state: S::I32, in_use: S::I32) -> S::I32 {
        let low = s.gt_i(in_use, s.shr(state, 16));
        let padded;
        let words = match self.bytes.get(self.at..).and_then(<[u8]>::first_chunk) {
            Some(words) => words,
            None => {
                padded = last_words(self.bytes, self.at);
                &padded
            }
        };
        let (state, count) = s.deal_words(low, state, words);
        self.at += 2 * count;
        state
    }

    /// Checks that the lanes are back where they began, and returns the bytes after the stream.
    pub fn finish(self, states: &States, lanes: Lanes) -> Result<&'a [u8]> {
        require(self.at <= self.bytes.len(), "an rANS stream is cut short")?;
        let home = states[..lanes.count] == FIRST_STATES[..lanes.count];
        require(home, "an rANS stream ends in the wrong state")?;
        Ok(&self.bytes[self.at..])
    }
}

#[cold]
fn last_words(bytes: &[u8], at: usize) -> [u8; 2 * LANES] {
    let (mut padded, rest) = ([0; 2 * LANES], bytes.get(at..).unwrap_or_default());
    padded[..rest.len()].copy_from_slice(rest);
    padded
}

/// Fills a decoder's table: each of a symbol's slots gets its `entry`, plus its offset among them.
#[inline(always)]
pub(super) fn fill_slots<S: Simd>(s: S, slots: &mut [i32], frequency: usize, entry: i32) {
    let mut entries = s.add_i(s.splat_i(entry), s.load_i(&std::array::from_fn(|lane| lane as i32)));
    // Whole vectors overrun into the next symbol's slots, which are filled later.
    for at in (0..frequency).step_by(LANES) {
        s.write(entries, slots, at);
        entries = s.add_i(entries, s.splat_i(LANES as i32));
    }
}
