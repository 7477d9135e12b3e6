//! Sorting a chunk's values into classes by the scale of their row and column, so that each class
//! can have probability tables of its own.

mod division;

use division::Division;

use super::head::{Head, has_columns};
use super::logarithms::{Logarithms, SCALE_RANGE};
use super::rows::{self, Segment, Segments};
use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter};
use crate::entropy::math::{EIGHTHS, log2};
use crate::entropy::{Contexts, MOST_CLASSES};
use crate::simd;
use crate::tensor::Layout;
use crate::{Coder, Result};

/// Stands in for the length of rows that are too short or too long to have a scale.
const RUN: u64 = 512;
/// Magnitudes far below this many steps are all the same to a table.
pub(super) const NEGLIGIBLE: f64 = 0.03;
/// Classes that are worked out at a time.
const STRIP: usize = 64;
/// A value's scale is its row's plus its column's, and so lies within this of zero.
const RANGE: i32 = 2 * SCALE_RANGE;
/// Bits in the field that gives a chunk's shift, less 1.
const SHIFT_BITS: u32 = 2;
/// The values of a chunk on which its activity is judged.
const ACTIVITY_SAMPLE: usize = 512;
/// An adaptive coder learns the scale of a row by itself if the row is this long.
const LEARNED_ROW: u64 = 64;

/// About the share of `values` whose cost depends on their scale, which zeros' does not. It is
/// judged on `count` of them.
pub(super) fn activity(values: &[f32], count: usize) -> f64 {
    let some = values.iter().step_by((values.len() / count) | 1);
    let len = some.len() as f64;
    f64::from(some.map(|value| value.abs().min(1.0)).sum::<f32>()) / len
}

/// The part that is the same for all chunks.
pub(super) struct Columns {
    row_len: u64,
    trellis: bool,
    /// The coder learns the scale of a row as it goes, and rows are long enough for that.
    learns_rows: bool,
    /// In eighths of an octave above −[`SCALE_RANGE`], and followed by a [`STRIP`] of zeros.
    scales: Option<Vec<u8>>,
}

impl Columns {
    pub fn new(head: &Head, layout: Layout) -> Self {
        let padded = |all: &Logarithms| {
            all.iter().map(|scale| (scale + SCALE_RANGE) as u8).chain([0; STRIP]).collect()
        };
        let scales = head.column_scales.as_ref().map(padded);
        let row_len = if has_columns(layout) { layout.row_len } else { RUN };
        let learns_rows = head.coder == Coder::Cabac && row_len >= LEARNED_ROW;
        Self { row_len, trellis: head.trellis, learns_rows, scales }
    }
}

/// One chunk's classes.
pub(super) struct Classes<'a> {
    columns: &'a Columns,
    start: u64,
    rows: Option<Logarithms>,
    division: Division,
}

impl<'a> Classes<'a> {
    /// For the `len` values from number `start` on, which are in steps. `inverses` undoes the
    /// columns' scales. Also returns the mean magnitude of the first class, as a logarithm.
    pub fn fit(
        columns: &'a Columns,
        inverses: Option<&[f32]>,
        (start, len): (u64, usize),
        values: &[f32],
    ) -> (Self, f64) {
        let segments = Segments::new(columns.row_len, start, len);
        let sums = rows::sums(segments.clone(), values, inverses);
        let scale = |(row, sum): (Segment, f32)| {
            EIGHTHS * log2(f64::from(sum) / row.values.len() as f64 + NEGLIGIBLE)
        };
        let active = activity(&values[..len], ACTIVITY_SAMPLE);
        let weights = (active * columns.row_len as f64) as u64;
        let (typical, rows) =
            Logarithms::scales(segments.zip(sums).map(scale).collect(), weights, 0.0);
        let rows = rows.filter(|_| !columns.learns_rows);
        let division = match (&rows, &columns.scales) {
            (None, None) => Division::NONE,
            (rows, scales) => {
                let scales = scales.iter().flat_map(|scales| &scales[..scales.len() - STRIP]);
                let (rows, scales) = (
                    rows.iter().flat_map(Logarithms::iter),
                    scales.map(|&scale| i32::from(scale) - SCALE_RANGE),
                );
                Division::cheapest(rows, scales, len, active, columns.trellis)
            }
        };
        let middle = division.lowest + division.width() / 2 - 1;
        (Self { columns, start, rows, division }, (typical + f64::from(middle)) / EIGHTHS)
    }

    pub fn contexts(&self) -> Contexts {
        Contexts {
            classes: self.division.count,
            spacing: self.division.width(),
            trellis: self.columns.trellis,
        }
    }

    /// Writes the classes of the chunk's values from number `at` on.
    pub fn fill(&self, at: usize, out: &mut [u8]) {
        match self.division.count {
            1 => out.fill(0),
            _ => simd::vectorized(
                #[inline(always)]
                || fill(self, at, out),
            ),
        }
    }

    pub fn write(&self, out: &mut BitWriter<'_>) {
        let Division { count, lowest, shift } = self.division;
        out.unsigned(count as u32 - 1);
        if count > 1 {
            out.bits(shift - 1, SHIFT_BITS);
            out.signed(lowest);
            Logarithms::write(self.rows.as_ref(), out);
        }
    }

    pub fn read(
        columns: &'a Columns,
        start: u64,
        len: usize,
        bits: &mut BitReader<'_>,
    ) -> Result<Self> {
        let more = bits.unsigned()? as usize;
        require(more < MOST_CLASSES, "a chunk has too many classes")?;
        let mut classes = Self { columns, start, rows: None, division: Division::NONE };
        if more > 0 {
            let (shift, lowest) = (bits.bits(SHIFT_BITS)? + 1, bits.signed()?);
            require((-RANGE..=RANGE).contains(&lowest), "a scale is out of range")?;
            classes.division = Division { count: more + 1, lowest, shift };
            let rows = Segments::new(columns.row_len, start, len).total();
            classes.rows = Logarithms::read(bits, rows, SCALE_RANGE)?;
        }
        Ok(classes)
    }
}

#[inline(always)]
fn fill(classes: &Classes<'_>, at: usize, out: &mut [u8]) {
    let (row_len, columns) = (classes.columns.row_len, classes.columns.scales.as_deref());
    let Division { count, lowest, shift } = classes.division;
    // The remainder changes nothing, but tells the compiler that the shift fits a byte.
    let shift = shift % 8;
    let (first_row, last) = (classes.start / row_len, count as u8 - 1);
    for Segment { row, column, values } in
        Segments::new(row_len, classes.start + at as u64, out.len())
    {
        let row = classes.rows.as_ref().map_or(0, |rows| rows.get((row - first_row) as usize));
        // The row's whole classes are added after the shift, so that every sum fits a byte.
        let row = row - lowest - SCALE_RANGE;
        let (whole, part) = (row >> shift, (row & ((1 << shift) - 1)) as u8);
        let [up, down] = [whole, -whole].map(|classes| classes.clamp(0, u8::MAX.into()) as u8);
        let class = |column: u8| {
            (column.wrapping_add(part) >> shift).saturating_add(up).saturating_sub(down).min(last)
        };
        let Some(columns) = columns else {
            out[values].fill(class(SCALE_RANGE as u8));
            continue;
        };
        // Whole strips need no remainder loop. The next segment overwrites what runs into it.
        let len = values.len().next_multiple_of(STRIP).min(out.len() - values.start);
        let (strips, rest) = out[values.start..][..len].as_chunks_mut::<STRIP>();
        let (scales, last_scales) = columns[column..][..len].as_chunks::<STRIP>();
        for (strip, scales) in strips.iter_mut().zip(scales) {
            for (out, &column) in strip.iter_mut().zip(scales) {
                *out = class(column);
            }
        }
        rest.iter_mut().zip(last_scales).for_each(|(out, &column)| *out = class(column));
    }
}
