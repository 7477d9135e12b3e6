//! Bit fields and Rice codes, for short lists of numbers.

use crate::Result;
use crate::common::error::require;
use crate::common::wire::{Reader, little_endian};

/// A Rice code with this many leading zeros escapes to a number of any size.
const LONGEST_RUN: u32 = 12;
/// Bits in the field that gives a list's Rice parameter.
const PARAMETER_BITS: u32 = 4;
/// A word that is loaded from a whole byte has this many bits after any place in that byte.
const PEEKED_BITS: u32 = 57;

fn fold(value: i32) -> u32 {
    (value << 1 ^ value >> 31) as u32
}

fn unfold(value: u32) -> i32 {
    (value >> 1) as i32 ^ -(value as i32 & 1)
}

/// The length of [`BitWriter::list`].
pub(crate) fn list_len(values: &[i32]) -> u64 {
    u64::from(PARAMETER_BITS) + rice_parameter(values.iter().copied().map(fold)).0
}

/// The length of the shortest Rice coding of `values`, and its parameter.
fn rice_parameter(values: impl Iterator<Item = u32> + Clone) -> (u64, u32) {
    let len = |parameter: u32| {
        let each = values.clone().map(|value| match value >> parameter {
            run @ ..LONGEST_RUN => run + 1 + parameter,
            run => LONGEST_RUN + 2 * (run - LONGEST_RUN + 1).ilog2() + 1 + parameter,
        });
        (each.map(u64::from).sum::<u64>(), parameter)
    };
    // The length is least near the logarithm of the mean, or below it if outliers raise the mean.
    let (count, sum) =
        values.clone().fold((0, 0), |(count, sum), value| (count + 1, sum + u64::from(value)));
    let guess = (sum / u64::max(count, 1)).checked_ilog2().map_or(0, |log| log + 1);
    let mut best = len(guess.min((1 << PARAMETER_BITS) - 1));
    for parameter in (0..best.1).rev() {
        match len(parameter) {
            next if next.0 <= best.0 => best = next,
            _ => break,
        }
    }
    best
}

/// Appends bits to bytes, lowest first. The last byte is padded with zeros.
pub(crate) struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// The bytes of `out` that are complete.
    full: usize,
    /// The bits after them, and their number.
    pending: u64,
    count: u32,
}

impl<'a> BitWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { full: out.len(), out, pending: 0, count: 0 }
    }

    /// The low `count` bits of `value`, 56 at most.
    #[inline(always)]
    pub fn bits(&mut self, value: impl Into<u64>, count: u32) {
        self.pending |= (value.into() % (1 << count)) << self.count;
        self.count += count;
        // Storing a whole word needs no loop.
        self.out.truncate(self.full);
        self.out.extend_from_slice(&self.pending.to_le_bytes());
        self.out.truncate(self.full + self.count.div_ceil(8) as usize);
        self.full += self.count as usize / 8;
        self.pending >>= self.count & !7;
        self.count %= 8;
    }

    pub fn flag(&mut self, value: bool) {
        self.bits(value, 1);
    }

    /// Exp-Golomb, for a value under 2³¹.
    pub fn unsigned(&mut self, value: u32) {
        let width = (value + 1).ilog2();
        self.bits(1_u32 << width, width + 1);
        self.bits(value + 1, width);
    }

    /// For a magnitude under 2³⁰.
    pub fn signed(&mut self, value: i32) {
        self.unsigned(fold(value));
    }

    /// Values that cluster around zero, of magnitudes under 2³⁰. Their number is not stored.
    pub fn list(&mut self, values: &[i32]) {
        self.naturals(values.iter().copied().map(fold));
    }

    /// As [`Self::list`], for values under 2³¹ that have no sign.
    pub fn naturals(&mut self, values: impl Iterator<Item = u32> + Clone) {
        let parameter = rice_parameter(values.clone()).1;
        self.bits(parameter, PARAMETER_BITS);
        for value in values {
            let run = value >> parameter;
            if run < LONGEST_RUN {
                self.bits((value << 1 | 1) << run, run + 1 + parameter);
            } else {
                self.bits(0_u32, LONGEST_RUN);
                self.unsigned(run - LONGEST_RUN);
                self.bits(value, parameter);
            }
        }
    }
}

/// The counterpart of [`BitWriter`], over untrusted bytes.
pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    /// In bits.
    at: usize,
}

impl<'a> BitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// The next [`PEEKED_BITS`] or more, with zeros past the end.
    #[inline]
    pub fn peek(&self) -> u64 {
        let rest = &self.bytes[self.at / 8..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => little_endian(rest),
        };
        word >> (self.at % 8)
    }

    #[inline]
    pub fn skip(&mut self, count: u32) -> Result<()> {
        require(count as usize <= self.left(), "a field runs past the end of its data")?;
        self.at += count as usize;
        Ok(())
    }

    fn left(&self) -> usize {
        8 * self.bytes.len() - self.at
    }

    #[inline]
    pub fn bits(&mut self, count: u32) -> Result<u32> {
        let value = self.peek() % (1 << count);
        self.skip(count).map(|()| value as u32)
    }

    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.bits(1)? == 1)
    }

    pub fn unsigned(&mut self) -> Result<u32> {
        let width = self.peek().trailing_zeros();
        require(width < 32, "a number overflows 32 bits")?;
        self.skip(width + 1)?;
        Ok((1 << width | self.bits(width)?) - 1)
    }

    pub fn signed(&mut self) -> Result<i32> {
        self.unsigned().map(unfold)
    }

    /// `len` values, none of a magnitude above `limit`.
    pub fn list(&mut self, len: u64, limit: u32) -> Result<Vec<i32>> {
        Ok(self.naturals(len, 2 * limit)?.into_iter().map(unfold).collect())
    }

    /// `len` values, none above `limit`.
    pub fn naturals(&mut self, len: u64, limit: u32) -> Result<Vec<u32>> {
        require(len <= self.left() as u64, "a count exceeds the data that follows it")?;
        let parameter = self.bits(PARAMETER_BITS)?;
        let mut values = vec![0; len as usize];
        let (mut slots, mut largest) = (values.iter_mut(), 0);
        while slots.len() > 0 {
            // Short codes are taken from one word, so that each does not wait for a load.
            let (mut next, mut used) = (self.peek(), 0);
            while used <= PEEKED_BITS - LONGEST_RUN - parameter
                && let run @ ..LONGEST_RUN = next.trailing_zeros()
                && let Some(value) = slots.next()
            {
                *value = run << parameter | (next >> (run + 1)) as u32 & ((1 << parameter) - 1);
                largest = largest.max(u64::from(*value));
                (next, used) = (next >> (run + 1 + parameter), used + run + 1 + parameter);
            }
            self.skip(used)?;
            if used == 0
                && let Some(value) = slots.next()
            {
                self.skip(LONGEST_RUN)?;
                let run = u64::from(self.unsigned()?) + u64::from(LONGEST_RUN);
                let natural = run << parameter | u64::from(self.bits(parameter)?);
                (*value, largest) = (natural as u32, largest.max(natural));
            }
        }
        require(largest <= u64::from(limit), "a listed number is out of range")?;
        Ok(values)
    }

    /// The bytes after the last one that was read from.
    pub fn rest(self) -> Reader<'a> {
        Reader(&self.bytes[self.at.div_ceil(8)..])
    }
}
