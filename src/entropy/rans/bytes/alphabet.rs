//! Which bytes each symbol stands for.

use crate::Result;
use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter};
use crate::entropy::rans::table::SYMBOLS;

/// In place of a symbol, for a byte that can only be a stray.
pub(super) const NO_SYMBOL: u8 = SYMBOLS as u8;

/// Each byte's symbol.
pub(super) struct Alphabet(pub [u8; 256]);

/// The buckets of an alphabet, laid end to end. A byte's *rank* is its place among them.
pub(super) struct Buckets {
    /// Each symbol's first rank.
    pub first: [u8; SYMBOLS],
    /// Each symbol's raw bits.
    pub bits: [u8; SYMBOLS],
    pub by_rank: [u8; 256],
    /// Each byte's rank less its symbol's first.
    pub raw: [u8; 256],
}

impl Alphabet {
    pub fn buckets(&self) -> Buckets {
        let (mut sizes, mut raw) = ([0_usize; SYMBOLS + 1], [0; 256]);
        for (raw, &symbol) in
            raw.iter_mut().zip(&self.0).filter(|(_, symbol)| **symbol != NO_SYMBOL)
        {
            *raw = sizes[usize::from(symbol)] as u8;
            sizes[usize::from(symbol)] += 1;
        }
        let first: [u8; SYMBOLS] =
            std::array::from_fn(|symbol| sizes[..symbol].iter().sum::<usize>() as u8);
        let mut by_rank = [0; 256];
        for (byte, &symbol) in
            (0..=u8::MAX).zip(&self.0).filter(|(_, symbol)| **symbol != NO_SYMBOL)
        {
            by_rank[usize::from(first[usize::from(symbol)] + raw[usize::from(byte)])] = byte;
        }
        let bits = std::array::from_fn(|symbol| sizes[symbol].next_power_of_two().ilog2() as u8);
        Buckets { first, bits, by_rank, raw }
    }

    /// Neighbouring bytes are mostly alike, so each symbol is stored as its change from the last.
    pub fn write(&self, out: &mut BitWriter<'_>) {
        let first = self.0.iter().position(|&symbol| symbol != NO_SYMBOL).unwrap_or(0);
        let last = self.0.iter().rposition(|&symbol| symbol != NO_SYMBOL).unwrap_or(0);
        out.bits(first as u32, u8::BITS);
        out.bits((last - first) as u32, u8::BITS);
        let mut before = NO_SYMBOL;
        let change =
            |&symbol: &u8| i32::from(symbol) - i32::from(std::mem::replace(&mut before, symbol));
        out.list(&self.0[first..=last].iter().map(change).collect::<Vec<_>>());
    }

    pub fn read(bits: &mut BitReader<'_>) -> Result<Self> {
        let (first, len) = (bits.bits(u8::BITS)? as usize, bits.bits(u8::BITS)? as usize + 1);
        let (mut symbols, mut symbol) = ([NO_SYMBOL; 256], i32::from(NO_SYMBOL));
        require(first + len <= symbols.len(), "an alphabet runs past the last byte")?;
        for (out, change) in
            symbols[first..].iter_mut().zip(bits.list(len as u64, NO_SYMBOL.into())?)
        {
            symbol += change;
            require((0..=NO_SYMBOL.into()).contains(&symbol), "a byte has an unknown symbol")?;
            *out = symbol as u8;
        }
        Ok(Self(symbols))
    }
}

impl Buckets {
    /// One more than the highest rank that any symbol and raw bits give, before it wraps.
    pub fn ranks(&self) -> usize {
        let end = |(&first, &bits): (&u8, &u8)| usize::from(first) + (1 << bits);
        self.first.iter().zip(&self.bits).map(end).max().unwrap_or(0)
    }
}
