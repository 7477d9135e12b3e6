//! What a sample says about each column.

use super::sample::Sample;
use crate::codec::EncodeError;
use crate::codec::uniform::classes::activity;
use crate::codec::uniform::head::Head;
use crate::codec::uniform::rows::{self, Segments};
use crate::codec::uniform::transform::Transform;
use crate::common::scratch::Scratch;
use crate::entropy::INDEX_LIMIT;
use crate::simd::{self, Kernel, LANES, Simd};

/// The values of each batch on which its activity is judged.
const ACTIVITY_SAMPLE: usize = 32;
/// Rows whose mean magnitude is under this many steps round to zero, and say little of the others.
const FAINT_ROW: f32 = 0.5;

/// Sums over a sample's rows, in steps. A row's *weight* is about 1 over its mean magnitude.
pub(super) struct ColumnSums {
    /// For each column, of its magnitudes times their rows' weights.
    pub magnitudes: Vec<f32>,
    /// For each column, of its values times the squares of those weights.
    pub values: Vec<f32>,
    /// The sum of those squares.
    pub precision: f64,
    /// The [`activity`] of all values, times the rows.
    pub active_rows: f64,
    /// The rows that are not all zeros.
    pub live_rows: usize,
}

impl ColumnSums {
    pub fn new(sample: &Sample<'_>, head: &Head) -> Result<Self, EncodeError> {
        let layout = sample.layout;
        let (transform, columns) = (Transform::new(head, layout), layout.row_len as usize);
        let zeros = vec![0.0; columns + LANES];
        let mut totals = Self {
            magnitudes: zeros.clone(),
            values: zeros,
            precision: 0.0,
            active_rows: 0.0,
            live_rows: 0,
        };
        let mut values = Scratch::new(sample.batch_len() + LANES);
        for (start, bytes) in sample.batches() {
            transform.forward(start, bytes, &mut values);
            let len = bytes.len() / layout.dtype.size();
            let sums = rows::sums(Segments::new(layout.row_len, start, len), &values, None);
            if !sums.iter().all(|sum| *sum < INDEX_LIMIT as f32 * columns as f32) {
                return Err(EncodeError::Unfit);
            }
            totals.live_rows += sums.iter().filter(|&&sum| sum > 0.0).count();
            totals.active_rows += sums.len() as f64 * activity(&values[..len], ACTIVITY_SAMPLE);
            simd::run(AddRows { totals: &mut totals, values: &values, sums: &sums, columns });
        }
        totals.magnitudes.truncate(columns);
        totals.values.truncate(columns);
        Ok(totals)
    }
}

struct AddRows<'a> {
    totals: &'a mut ColumnSums,
    values: &'a [f32],
    /// Each row's sum of magnitudes.
    sums: &'a [f32],
    columns: usize,
}

impl Kernel for AddRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { totals, values, sums, columns } = self;
        for (row, sum) in sums.iter().enumerate() {
            let magnitude = sum / columns as f32;
            let weight = magnitude / (magnitude * magnitude + FAINT_ROW * FAINT_ROW);
            totals.precision += f64::from(weight * weight);
            for at in (0..columns).step_by(LANES) {
                let value = s.mul(s.read(values, row * columns + at), s.splat(weight));
                let magnitudes = s.add(s.read(&totals.magnitudes, at), s.abs(value));
                s.write(magnitudes, &mut totals.magnitudes, at);
                let sum = s.add(s.read(&totals.values, at), s.mul(value, s.splat(weight)));
                s.write(sum, &mut totals.values, at);
            }
        }
    }
}
