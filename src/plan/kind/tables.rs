//! Finding the structure that a computed table has and a learned weight has not.
//!
//! Each test looks at a few places, and stops at the first that speaks against it. So a weight costs
//! a few dozen short reads.

use std::ops::Range;

use super::{names, values};
use crate::Result;
use crate::codec::Input;
use crate::tensor::convert::widen;
use crate::tensor::manifest::Part;

/// A wave is looked for in windows of this many lines, each of this many values.
const WAVE_LINES: u64 = 8;
const WAVE_LEN: u64 = 16;
/// In a wave, two values predict the next up to this share of its energy, even in bf16.
const UNPREDICTED: f64 = 1e-3;
/// Pairs of mirrored values that must agree, and to within what share of their size.
const MIRRORED_PAIRS: u64 = 16;
const ASYMMETRY: f32 = 0.02;
/// Lines of which each must be orthogonal to the next. Unrelated ones pass once in 25 times.
const ORTHOGONAL_LINES: u64 = 9;
const OF_CHANCE_PRODUCT: f64 = 0.05;
/// Longer lines than this are not searched for structure.
const LONGEST_LINE: u64 = 8192;
/// A column is one of labels if it is whole in this many rows.
const LABEL_ROWS: u64 = 64;

/// Whether the values are those of a computed table, or of a table of data.
pub(super) fn is_table(part: &Part, input: &Input<'_>) -> Result<bool> {
    let matrix = Matrix::new(input, input.layout.row_len);
    // Columns are dear to read, so those of a named layer are not.
    Ok(is_wave(&part.shape, input)?
        || matrix.is_mirrored()?
        || matrix.has_orthogonal_rows()?
        || !names::is_layer(part.usual_name())
            && (matrix.has_orthogonal_columns()? || matrix.has_labels()?))
}

/// Whether the values follow sines along some dimension, as positions and Fourier bases do.
fn is_wave(shape: &[u64], input: &Input<'_>) -> Result<bool> {
    let mut stride = 1;
    for &size in shape.iter().rev() {
        let (across, along) = (Matrix::new(input, stride), Matrix::new(input, size));
        let is_wave_at = |quarter: u64| -> Result<bool> {
            // A window lies within one run of this dimension, and the runs are spread out.
            let run = input.layout.len / (size * stride) * quarter / 4;
            let first = (size - WAVE_LEN) * quarter / 4;
            let lines = if stride == 1 {
                let rows = run..along.rows.min(run + WAVE_LINES);
                along.rows(rows, first..first + WAVE_LEN)?
            } else {
                let (width, row) = (stride.min(WAVE_LINES), run * size + first);
                let column = (stride - width) * quarter / 4;
                across.columns(row..row + WAVE_LEN, column..column + width)?
            };
            let lines = lines.as_chunks().0;
            Ok(2 * lines.iter().filter(|line| is_predictable(line)).count() > lines.len())
        };
        let fits = size >= WAVE_LEN && size * stride <= input.layout.len;
        if fits && is_wave_at(1)? && is_wave_at(2)? && is_wave_at(3)? {
            return Ok(true);
        }
        stride *= size;
    }
    Ok(false)
}

/// In a sine, the sum of a value's two neighbours is a fixed multiple of the value. That stays nearly
/// so under a window that changes slowly.
fn is_predictable(line: &[f32; WAVE_LEN as usize]) -> bool {
    let middle = &line[1..line.len() - 1];
    let around: [_; WAVE_LEN as usize - 2] = std::array::from_fn(|at| line[at] + line[at + 2]);
    let (energy, shared) = (product(middle, middle), product(middle, &around));
    product(&around, &around) - shared * shared / energy < UNPREDICTED * energy
}

fn product(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// Whether the products of their values cancel far better than those of unrelated lines do.
fn are_orthogonal(lines: &[f32], len: u64) -> bool {
    let lines = lines.chunks(len as usize);
    lines.clone().zip(lines.skip(1)).all(|(first, second)| {
        let terms = first.iter().zip(second).map(|(&a, &b)| f64::from(a) * f64::from(b));
        let by_chance = terms.map(|term| term * term).sum::<f64>().sqrt();
        product(first, second).abs() < OF_CHANCE_PRODUCT * by_chance
    })
}

/// A tensor's values, cut into rows of any length.
struct Matrix<'a> {
    input: &'a Input<'a>,
    rows: u64,
    columns: u64,
}

impl<'a> Matrix<'a> {
    fn new(input: &'a Input<'a>, columns: u64) -> Self {
        Self { input, rows: input.layout.len / columns, columns }
    }

    /// The rows of a window, one after the other.
    fn rows(&self, rows: impl Iterator<Item = u64>, columns: Range<u64>) -> Result<Vec<f32>> {
        let mut bytes = Vec::new();
        for start in rows.map(|row| row * self.columns) {
            bytes.extend_from_slice(&self.input.read(start + columns.start..start + columns.end)?);
        }
        Ok(widen(self.input.layout.dtype, &bytes))
    }

    /// The columns of a window, likewise.
    fn columns(&self, rows: impl Iterator<Item = u64>, columns: Range<u64>) -> Result<Vec<f32>> {
        let (rows, width) = (self.rows(rows, columns.clone())?, columns.count());
        let height = rows.len() / width;
        Ok((0..rows.len()).map(|at| rows[at % height * width + at / height]).collect())
    }

    /// Whether it starts with a square that is symmetric or triangular, as a covariance and its
    /// factors are.
    fn is_mirrored(&self) -> Result<bool> {
        let side = self.columns;
        if !self.rows.is_multiple_of(side) || side <= 2 * MIRRORED_PAIRS {
            return Ok(false);
        }
        // Next to the diagonal, where even a banded matrix has values.
        let (middle, others) = (side / 2..side / 2 + 1, side / 2 - MIRRORED_PAIRS..side / 2);
        let below = self.rows(middle.clone(), others.clone())?;
        let above = self.rows(others, middle)?;
        let size = below.iter().chain(&above).fold(0.0, |size, value| value.abs().max(size));
        let is_symmetric = below.iter().zip(&above).all(|(a, b)| (a - b).abs() < ASYMMETRY * size);
        let zeros = |values: &[f32]| values.iter().filter(|&&value| value == 0.0).count() as u64;
        // Removing one whole row or column of a weight leaves the same zeros, but on the diagonal too.
        let is_triangular = zeros(&below).abs_diff(zeros(&above)) == MIRRORED_PAIRS
            && zeros(&self.rows(side / 2..side / 2 + 1, side / 2..side / 2 + 1)?) == 0;
        Ok(is_symmetric && zeros(&below) < MIRRORED_PAIRS / 2 || is_triangular)
    }

    /// As a rotation has, or a whitening by principal components.
    fn has_orthogonal_rows(&self) -> Result<bool> {
        let first =
            |count| Ok(are_orthogonal(&self.rows(0..count, 0..self.columns)?, self.columns));
        let fits = self.rows >= ORTHOGONAL_LINES && self.columns <= LONGEST_LINE;
        if fits && first(2)? { first(ORTHOGONAL_LINES) } else { Ok(false) }
    }

    fn has_orthogonal_columns(&self) -> Result<bool> {
        let fits =
            self.columns >= ORTHOGONAL_LINES && (self.columns..=LONGEST_LINE).contains(&self.rows);
        Ok(fits && are_orthogonal(&self.columns(0..self.rows, 0..ORTHOGONAL_LINES)?, self.rows))
    }

    /// Whether a column holds whole numbers, as the labels in a table of data are.
    fn has_labels(&self) -> Result<bool> {
        if self.rows < LABEL_ROWS || self.columns > LONGEST_LINE {
            return Ok(false);
        }
        let rows =
            self.rows((0..LABEL_ROWS).map(|row| row * self.rows / LABEL_ROWS), 0..self.columns)?;
        let column = |at: usize| rows[at..].iter().step_by(self.columns as usize);
        Ok((0..self.columns as usize)
            .any(|at| values::are_whole(column(at), self.input.layout.dtype)))
    }
}
