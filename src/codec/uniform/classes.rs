//! Sorting a chunk's values into classes by the scale of their row and column, so that each class
//! can have probability tables of its own.

use super::head::{Head, has_columns};
use super::levels::{Levels, MISMATCH, SCALE_RANGE};
use super::rows::{self, Segment, Segments};
use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter};
use crate::entropy::math::log2;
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
/// A row's level plus a column's lies within this of zero.
const RANGE: i32 = 2 * SCALE_RANGE;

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
    /// In eighths of an octave, and followed by a [`STRIP`] of zeros.
    levels: Option<Vec<i16>>,
}

impl Columns {
    pub fn new(head: &Head, layout: Layout) -> Self {
        let padded =
            |levels: &Levels| levels.iter().map(|level| level as i16).chain([0; STRIP]).collect();
        let levels = head.column_scales.as_ref().map(padded);
        let row_len = if has_columns(layout) { layout.row_len } else { RUN };
        let learns_rows = head.coder == Coder::Cabac && row_len >= 64;
        Self { row_len, trellis: head.trellis, learns_rows, levels }
    }
}

/// One chunk's classes. A value's is its level less `lowest`, over `1 << shift`, and clamped.
pub(super) struct Classes<'a> {
    columns: &'a Columns,
    start: u64,
    rows: Option<Levels>,
    count: usize,
    lowest: i32,
    shift: u32,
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
        let level = |(row, sum): (Segment, f32)| {
            8.0 * log2(f64::from(sum) / row.values.len() as f64 + NEGLIGIBLE)
        };
        let active = activity(&values[..len], 512);
        let weights = (active * columns.row_len as f64) as u64;
        let (typical, rows) = Levels::scales(segments.zip(sums).map(level).collect(), weights, 0.0);
        let rows = rows.filter(|_| !columns.learns_rows);
        let mut classes = Self { columns, start, rows, count: 1, lowest: 0, shift: 1 };
        if classes.rows.is_some() || columns.levels.is_some() {
            classes.divide(len, active);
        }
        let middle = classes.lowest + (1 << classes.shift) / 2 - 1;
        (classes, (typical + f64::from(middle)) / 8.0)
    }

    /// Chooses the classes that save the most bits once their tables are paid for.
    fn divide(&mut self, len: usize, active: f64) {
        let rows = shares(self.rows.iter().flat_map(Levels::iter));
        let columns = self.columns.levels.iter().flat_map(|levels| &levels[..levels.len() - STRIP]);
        let columns = shares(columns.map(|&level| level.into()));
        let mut values = [0.0; 2 * RANGE as usize + 1];
        for (row, row_share) in rows {
            for (column, share) in &columns {
                values[(row + column + RANGE) as usize] += len as f64 * row_share * share;
            }
        }
        // A table is charged for its bits, and for the time it takes to fit and to keep in cache.
        // Speed is the reason to do without the trellis, so time counts for more then.
        let price = if self.columns.trellis {
            44.0 + len as f64 / 1000.0
        } else {
            22.0 + len as f64 / 300.0
        };
        let mut least = f64::MAX;
        for shift in 1..=4 {
            let sizes: Vec<f64> = values.chunks(1 << shift).map(|part| part.iter().sum()).collect();
            let mismatch = active * MISMATCH * f64::from(1 << (2 * shift));
            let (kept, lost) = trim(&sizes, mismatch, price);
            let tables = sizes[kept.clone()].iter().filter(|&&size| size > 0.0).count();
            let bits = lost + price * tables as f64 + len as f64 * mismatch / 12.0;
            if bits < least {
                least = bits;
                (self.count, self.shift) = (kept.len(), shift);
                self.lowest = ((kept.start as i32) << shift) - RANGE;
            }
        }
    }

    pub fn contexts(&self) -> Contexts {
        Contexts { classes: self.count, spacing: 1 << self.shift, trellis: self.columns.trellis }
    }

    /// Writes the classes of the chunk's values from number `at` on.
    pub fn fill(&self, at: usize, out: &mut [u8]) {
        match self.count {
            1 => out.fill(0),
            _ => simd::vectorized(
                #[inline(always)]
                || fill(self, at, out),
            ),
        }
    }

    pub fn write(&self, out: &mut BitWriter<'_>) {
        out.unsigned(self.count as u32 - 1);
        if self.count > 1 {
            out.bits(self.shift - 1, 2);
            out.signed(self.lowest);
            Levels::write(self.rows.as_ref(), out);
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
        let mut classes = Self { columns, start, rows: None, count: more + 1, lowest: 0, shift: 1 };
        if more > 0 {
            (classes.shift, classes.lowest) = (bits.bits(2)? + 1, bits.signed()?);
            require((-RANGE..=RANGE).contains(&classes.lowest), "a scale is out of range")?;
            let rows = Segments::new(columns.row_len, start, len).total();
            classes.rows = Levels::read(bits, rows, SCALE_RANGE)?;
        }
        Ok(classes)
    }
}

/// Each level that occurs, with its share. No levels stand for all zeros.
fn shares(levels: impl Iterator<Item = i32>) -> Vec<(i32, f64)> {
    let mut counts = [0_u32; 2 * SCALE_RANGE as usize + 1];
    levels.for_each(|level| counts[(level + SCALE_RANGE) as usize] += 1);
    let total = match counts.iter().sum() {
        0 => return vec![(0, 1.0)],
        total => f64::from(total),
    };
    let seen = (-SCALE_RANGE..).zip(counts).filter(|(_, count)| *count > 0);
    seen.map(|(level, count)| (level, f64::from(count) / total)).collect()
}

/// Merges the outermost of classes of these `sizes` inwards while that loses fewer bits than a
/// table's `price`, or there are too many. Returns those that are left, and the bits lost.
fn trim(sizes: &[f64], mismatch: f64, price: f64) -> (std::ops::Range<usize>, f64) {
    let (mut ends, mut lost) = ([0, sizes.len() - 1], 0.0);
    // For each end, the values merged into it, and the sum of their distances from it.
    let (mut merged, mut distances) = ([0.0; 2], [0.0; 2]);
    while ends[0] < ends[1] {
        let moved = [0, 1].map(|end| merged[end] + sizes[ends[end]]);
        let losses = [0, 1].map(|end| mismatch * (moved[end] + 2.0 * distances[end]));
        let end = usize::from(losses[1] < losses[0]);
        if losses[end] > price && ends[1] - ends[0] < MOST_CLASSES {
            break;
        }
        lost += losses[end];
        (merged[end], distances[end]) = (moved[end], distances[end] + moved[end]);
        ends[end] = if end == 0 { ends[0] + 1 } else { ends[1] - 1 };
    }
    (ends[0]..ends[1] + 1, lost)
}

#[inline(always)]
fn fill(classes: &Classes<'_>, at: usize, out: &mut [u8]) {
    let (row_len, columns) = (classes.columns.row_len, classes.columns.levels.as_deref());
    let (first_row, last) = (classes.start / row_len, classes.count as i16 - 1);
    for Segment { row, column, values } in
        Segments::new(row_len, classes.start + at as u64, out.len())
    {
        let row = classes.rows.as_ref().map_or(0, |rows| rows.get((row - first_row) as usize));
        let (row, shift) = ((row - classes.lowest) as i16, classes.shift % 8);
        let class = |column: i16| (((row + column) >> shift).max(0).min(last)) as u8;
        let Some(columns) = columns else {
            out[values].fill(class(0));
            continue;
        };
        // Whole strips need no remainder loop. The next segment overwrites what runs into it.
        let len = values.len().next_multiple_of(STRIP).min(out.len() - values.start);
        let (strips, rest) = out[values.start..][..len].as_chunks_mut::<STRIP>();
        let (levels, last_levels) = columns[column..][..len].as_chunks::<STRIP>();
        for (strip, levels) in strips.iter_mut().zip(levels) {
            for (out, &column) in strip.iter_mut().zip(levels) {
                *out = class(column);
            }
        }
        rest.iter_mut().zip(last_levels).for_each(|(out, &column)| *out = class(column));
    }
}
