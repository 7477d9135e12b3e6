//! The coder itself: each lane's state, and the words that keep it between 2¹⁶ and 2³².

use bytemuck::cast_slice_mut;

use crate::Result;
use crate::common::error::require;
use crate::entropy::lanes::{Lanes, MOST_LANES};
use crate::simd::{LANES, Simd};

pub(super) type States = [i32; MOST_LANES];

/// Where the encoder started, and so where a decoder must end.
const FIRST_STATES: States = [1 << 16; MOST_LANES];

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
