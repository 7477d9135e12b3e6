//! The binary arithmetic coder, and the plain bits that bypass it.
//!
//! Decisions grow from the front of a chunk and plain bits from its back, so neither needs a
//! stored length.

use std::hint::select_unpredictable;

use super::model::Probability;

/// The range is topped up by a word whenever it falls below this.
const LOW_RANGE: u64 = 1 << 32;

/// The part of `range` that stands for "yes". It is the lower part, so that a run of yeses
/// changes nothing but the range.
#[inline(always)]
fn yes_part(range: u64, probability: Probability) -> u64 {
    (range >> 16) * probability.of_yes()
}

pub(super) struct Writer<'a> {
    low: u64,
    range: u64,
    /// Whether `low` has wrapped since the last word was written. It can do so only once.
    carry: bool,
    words: &'a mut Vec<u32>,
    pending: u64,
    pending_bits: u32,
    plain: &'a mut Vec<u8>,
}

impl<'a> Writer<'a> {
    /// The buffers are borrowed so that the coder's own state can stay in registers.
    pub fn new(words: &'a mut Vec<u32>, plain: &'a mut Vec<u8>) -> Self {
        Self { low: 0, range: u64::MAX, carry: false, words, pending: 0, pending_bits: 0, plain }
    }

    #[inline(always)]
    pub fn decision(&mut self, probability: &mut Probability, yes: bool) {
        let part = yes_part(self.range, *probability);
        let (low, carry) = self.low.overflowing_add(select_unpredictable(yes, 0, part));
        self.low = low;
        self.carry |= carry;
        self.range = select_unpredictable(yes, part, self.range - part);
        probability.learn(yes);
        if self.range < LOW_RANGE {
            push_word(self.words, self.low, self.carry);
            self.carry = false;
            self.low <<= 32;
            self.range <<= 32;
        }
    }

    /// Writes `value`, which must fit in `count` bits, 32 at most.
    #[inline(always)]
    pub fn bits(&mut self, value: u32, count: u32) {
        self.pending |= u64::from(value) << self.pending_bits;
        self.pending_bits += count;
        if self.pending_bits >= 32 {
            self.plain.extend((self.pending as u32).to_le_bytes());
            self.pending >>= 32;
            self.pending_bits -= 32;
        }
    }

    #[inline(always)]
    pub fn finish(self, out: &mut Vec<u8>) {
        push_word(self.words, self.low, self.carry);
        self.words.push(self.low as u32);
        out.extend(self.words.iter().flat_map(|word| word.to_be_bytes()));
        self.plain.extend(&self.pending.to_le_bytes()[..self.pending_bits.div_ceil(8) as usize]);
        out.extend(self.plain.iter().rev());
    }
}

fn push_word(words: &mut Vec<u32>, low: u64, mut carry: bool) {
    for word in words.iter_mut().rev() {
        (*word, carry) = word.overflowing_add(u32::from(carry));
        if !carry {
            break;
        }
    }
    words.push((low >> 32) as u32);
}

/// Reads zeros past either end of its bytes; `is_exhausted` then tells.
pub(super) struct Reader<'a> {
    /// The coded number, less the lower end of the range.
    offset: u64,
    range: u64,
    bytes: &'a [u8],
    front: usize,
    back_bits: usize,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let offset = word_at(bytes, 0) << 32 | word_at(bytes, 4);
        Self { offset, range: u64::MAX, bytes, front: 8, back_bits: 0 }
    }

    /// A decision that the caller branches on.
    #[inline(always)]
    pub fn decision(&mut self, probability: &mut Probability) -> bool {
        let part = yes_part(self.range, *probability);
        if self.offset < part {
            self.range = part;
            probability.learn(true);
            self.top_up();
            true
        } else {
            self.offset -= part;
            self.range -= part;
            probability.learn(false);
            self.top_up();
            false
        }
    }

    /// The same for a toss-up, without a branch for the processor to mispredict.
    #[inline(always)]
    pub fn toss_up(&mut self, probability: &mut Probability) -> bool {
        let part = yes_part(self.range, *probability);
        let yes = self.offset < part;
        self.offset -= select_unpredictable(yes, 0, part);
        self.range = select_unpredictable(yes, part, self.range - part);
        probability.learn(yes);
        self.top_up();
        yes
    }

    #[inline(always)]
    fn top_up(&mut self) {
        if self.range < LOW_RANGE {
            self.offset = self.offset << 32 | word_at(self.bytes, self.front);
            self.range <<= 32;
            self.front += 4;
        }
    }

    /// Reads `count` plain bits, 32 at most.
    #[inline(always)]
    pub fn bits(&mut self, count: u32) -> u32 {
        let unread = &self.bytes[..self.bytes.len().saturating_sub(self.back_bits / 8)];
        // The first eight bytes are always decisions, so a sound chunk has eight left here.
        let window = unread.last_chunk().map_or(0, |&last| u64::from_be_bytes(last));
        let value = window >> (self.back_bits % 8) & ((1 << count) - 1);
        self.back_bits += count as usize;
        value as u32
    }

    /// Whether the two streams met exactly, and the coded number is the one a writer leaves.
    #[inline(always)]
    pub fn is_exhausted(&self) -> bool {
        self.front + self.back_bits.div_ceil(8) == self.bytes.len() && self.offset == 0
    }
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    let word = bytes.get(at..).and_then(<[u8]>::first_chunk);
    word.map_or(0, |&word| u32::from_be_bytes(word).into())
}
