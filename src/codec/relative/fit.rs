//! The mean logarithm of each row and column, in one pass.

use std::ops::AddAssign;

use super::encode::{RelativeEncoder, logarithm, nearest};
use super::head::{Head, SPANS, TERM, pieces};
use super::{OCTAVE, Settings};
use crate::codec::input::pick;
use crate::codec::{EncodeError, Input};
use crate::tensor::convert::floats;
use crate::{Result, simd};

/// Where the tensor's rows are too short or too long, so many values share a term.
const OTHER_SPAN: u64 = 256;
/// With fewer rows, a column's term costs more than it saves.
const FEWEST_ROWS: u64 = 8;
/// Logarithms are summed in this many units, so that a chunk's row or column fits 32 bits.
const COARSE: i32 = OCTAVE / 64;

/// The logarithms of the values that are not zero.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: i64,
    count: i64,
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        *self = Self { total: self.total + other.total, count: self.count + other.count };
    }
}

impl Sum {
    fn new(total: i32, count: i32) -> Self {
        Self { total: total.into(), count: count.into() }
    }

    fn mean(self) -> Option<f32> {
        (self.count > 0).then(|| (self.total as f64 / self.count as f64) as f32 * COARSE as f32)
    }
}

pub(crate) fn fit(input: &Input<'_>, settings: Settings) -> Result<RelativeEncoder, EncodeError> {
    let layout = input.layout;
    let has_rows = SPANS.contains(&layout.row_len);
    let span = if has_rows { layout.row_len } else { OTHER_SPAN };
    let mut rows = vec![Sum::default(); layout.len.div_ceil(span) as usize];
    let (mut columns, mut all) = (vec![Sum::default(); span as usize], Sum::default());
    input.scan(
        |start, values| {
            let values = floats(layout.dtype, values);
            let sums = simd::vectorized(
                #[inline(always)]
                || add_up(start, &values, span as usize),
            );
            ((start / span) as usize, sums)
        },
        |(first_row, (row_sums, [totals, counts]))| {
            for (row, sum) in rows[first_row..].iter_mut().zip(row_sums) {
                *row += sum;
                all += sum;
            }
            for (column, (total, count)) in columns.iter_mut().zip(totals.into_iter().zip(counts)) {
                *column += Sum::new(total, count);
            }
        },
    )?;
    if !has_rows || (rows.len() as u64) < FEWEST_ROWS {
        columns.fill(Sum::default());
    }
    let mean = all.mean().unwrap_or(0.0);
    let term = |sum: Sum| sum.mean().map_or(0, |own| nearest((own - mean) / TERM as f32));
    let [rows, columns] = [rows, columns].map(|sums| sums.into_iter().map(term).collect());
    let head = Head { step: settings.step, offset: nearest(mean), rows, columns };
    Ok(RelativeEncoder { head, dtype: layout.dtype })
}

/// A chunk's sum for each row, and its totals and counts for the columns.
#[inline(always)]
fn add_up(start: u64, values: &[f32], span: usize) -> (Vec<Sum>, [Vec<i32>; 2]) {
    let (mut rows, mut totals, mut counts) = (Vec::new(), vec![0_i32; span], vec![0_i32; span]);
    for piece in pieces(start, values.len(), span) {
        let columns = totals[piece.columns.clone()].iter_mut().zip(&mut counts[piece.columns]);
        let (mut total, mut count) = (0_i32, 0_i32);
        for (&value, (column_total, column_count)) in values[piece.values].iter().zip(columns) {
            let is_live = i32::from(value != 0.0);
            let coarse = nearest(logarithm(value) / COARSE as f32) & is_live.wrapping_neg();
            (total, *column_total) =
                (total.wrapping_add(coarse), column_total.wrapping_add(coarse));
            (count, *column_count) =
                (count.wrapping_add(is_live), column_count.wrapping_add(is_live));
        }
        rows.push(Sum::new(total, count));
    }
    (rows, [totals, counts])
}

/// How far a sample of the logarithms is from what rows and columns predict. Of two inputs, the
/// less rough one takes fewer bits.
pub(crate) fn roughness(input: &Input<'_>) -> Result<f64> {
    const PATCHES: u64 = 16;
    const WIDTH: u64 = 32;
    let layout = input.layout;
    let below = if layout.row_len < layout.len { layout.row_len } else { 0 };
    let width = WIDTH.min(layout.len - below);
    let places = layout.len - below - width + 1;
    let (patches, mut total) = (PATCHES.min(places) as usize, 0.0);
    for patch in 0..patches {
        let start = pick(patch, patches, places);
        let read =
            |start: u64| input.read(start..start + width).map(|it| floats(layout.dtype, &it));
        let (upper, lower) = (read(start)?, read(start + below)?);
        let pairs = upper.iter().zip(lower.iter()).filter(|&(&a, &b)| a != 0.0 && b != 0.0);
        // The difference between two rows has no column's term, and its changes have no row's.
        let differences: Vec<_> = pairs
            .map(|(&a, &b)| logarithm(a) - if below > 0 { logarithm(b) } else { 0.0 })
            .collect();
        total +=
            differences.windows(2).map(|pair| f64::from((pair[0] - pair[1]).abs())).sum::<f64>();
    }
    Ok(total)
}
