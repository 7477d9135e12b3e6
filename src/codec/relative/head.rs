//! What is stored once for a tensor: its step, and the terms that predict each logarithm.

use std::ops::Range;

use super::OCTAVE;
use crate::Result;
use crate::common::error::require;
use crate::common::wire::{Put, Reader};
use crate::entropy::bits::{BitReader, BitWriter};

/// The unit of the rows' and columns' terms.
pub(super) const TERM: i32 = OCTAVE / 8;
/// No two floats are this many octaves apart.
const RANGE: i32 = 512;
/// The lengths that a row may have.
pub(super) const SPANS: Range<u64> = 8..(1 << 16) + 1;

pub(super) struct Head {
    pub step: i32,
    /// What all the logarithms share.
    pub offset: i32,
    pub rows: Vec<i32>,
    /// A term for each place in a row. These rows need not be the tensor's.
    pub columns: Vec<i32>,
}

/// The part of a chunk that lies in one row.
pub(super) struct Piece {
    pub row: usize,
    pub columns: Range<usize>,
    /// Within the chunk.
    pub values: Range<usize>,
}

/// The pieces of the `len` values from number `start` on, for rows of `span`.
#[inline(always)]
pub(super) fn pieces(start: u64, len: usize, span: usize) -> impl Iterator<Item = Piece> {
    let (first_row, skipped) = ((start / span as u64) as usize, (start % span as u64) as usize);
    (0..(skipped + len).div_ceil(span)).map(move |row| {
        let (from, to) = ((row * span).max(skipped), ((row + 1) * span).min(skipped + len));
        Piece {
            row: first_row + row,
            columns: from - row * span..to - row * span,
            values: from - skipped..to - skipped,
        }
    })
}

impl Head {
    /// The logarithm that is predicted in a row, but for the columns' terms.
    #[inline(always)]
    pub fn of_row(&self, row: usize) -> i32 {
        self.offset + TERM * self.rows[row]
    }

    pub fn write(&self) -> Vec<u8> {
        let mut out = vec![(self.step - 1) as u8];
        out.put_varint(self.columns.len() as u64);
        let mut bits = BitWriter::new(&mut out);
        bits.signed(self.offset);
        bits.list(&self.rows);
        let has_columns = self.columns.iter().any(|&term| term != 0);
        bits.flag(has_columns);
        if has_columns {
            bits.list(&self.columns);
        }
        out
    }

    /// The head of a stream of `len` values.
    pub fn read(bytes: &[u8], len: u64) -> Result<Self> {
        let mut reader = Reader(bytes);
        let (step, span) = (reader.fixed::<u8>()?, reader.varint()?);
        require(SPANS.contains(&span), "a row's length is out of range")?;
        let (mut bits, largest) = (BitReader::new(reader.0), (RANGE * OCTAVE / TERM) as u32);
        let offset = bits.signed()?;
        require(offset.unsigned_abs() <= (RANGE * OCTAVE) as u32, "a scale is out of range")?;
        let rows = bits.list(len.div_ceil(span), largest)?;
        let columns = if bits.flag()? { bits.list(span, largest)? } else { vec![0; span as usize] };
        let step = i32::from(step) + 1;
        bits.rest().finish().map(|()| Self { step, offset, rows, columns })
    }
}
