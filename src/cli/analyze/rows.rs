//! The SQNR of each row of one tensor at the reference variance: the paper's figure 11.

use std::ops::Range;

use bytemuck::cast_slice;
use serde::Serialize;

use super::select::Selected;
use super::tally::block_deviation;
use super::values::{Normalized, RoundTrip, noise, sum};
use crate::cli::text;
use crate::codec::{EncodeError, Input, dual};
use crate::common::source::Memory;
use crate::tensor::Layout;
use crate::tensor::statistics::energy;
use crate::theory::{Design, Scheme};

/// A tensor with more rows has this many measured, evenly spaced.
const MOST_ROWS: u64 = 1024;
/// A longer row is judged by its beginning.
const LONGEST_ROW: u64 = 1 << 15;

#[derive(Serialize)]
pub struct Rows {
    pub tensor: String,
    /// The rows measured.
    pub index: Vec<u64>,
    pub schemes: Vec<RowSqnr>,
}

#[derive(Serialize)]
pub struct RowSqnr {
    pub scheme: Scheme,
    /// Not finite for a row of zeros.
    pub sqnr_db: Vec<f64>,
}

impl Rows {
    pub fn measure(tensor: &Selected<'_>, design: &Design) -> Result<Self, EncodeError> {
        let values = Normalized::new(tensor.input())?;
        let input = values.input();
        let Layout { len, row_len, .. } = input.layout;
        // In an array of one dimension, or with one row, each block counts as a row.
        let row_len = if row_len == len { design.dual.block as u64 } else { row_len };
        let count = len.div_ceil(row_len);
        let measured = count.min(MOST_ROWS);
        let index: Vec<u64> = (0..measured).map(|row| row * count / measured).collect();

        let mut schemes = Scheme::ALL.map(|scheme| RowSqnr { scheme, sqnr_db: Vec::new() });
        for start in index.iter().map(|row| row * row_len) {
            let row = start..len.min(start + row_len.min(LONGEST_ROW));
            let sqnrs = row_sqnr(&input, row, design)?;
            schemes.iter_mut().zip(sqnrs).for_each(|(scheme, sqnr)| scheme.sqnr_db.push(sqnr));
        }
        Ok(Self { tensor: tensor.name.clone(), index, schemes: schemes.into() })
    }

    pub fn describe(&self) -> String {
        let spread = |row: &RowSqnr| {
            let mut sorted: Vec<_> = row.sqnr_db.iter().filter(|sqnr| sqnr.is_finite()).collect();
            sorted.sort_by(|a, b| a.total_cmp(b));
            let quartile = |quarters: usize| {
                let sqnr = sorted.get(sorted.len().saturating_sub(1) * quarters / 4);
                sqnr.map_or("-".into(), |sqnr| format!("{sqnr:.2}"))
            };
            [row.scheme.label().into()].into_iter().chain((0..=4).map(quartile)).collect()
        };
        let header = ["quantizer", "lowest", "25%", "median", "75%", "highest"];
        format!(
            "SQNR (dB) of {} of {}, at the reference variance:\n\n{}",
            text::count(self.index.len(), "row"),
            text::printable(&self.tensor),
            text::table(&header, 1, self.schemes.iter().map(spread)),
        )
    }
}

/// Blocks run on across the ends of rows, so a row is quantized with all the blocks it touches.
fn row_sqnr(tensor: &Input<'_>, row: Range<u64>, design: &Design) -> Result<Vec<f64>, EncodeError> {
    let (block, reference) = (design.dual.block, design.reference_deviation);
    let start = row.start / block as u64 * block as u64;
    let len = row.end.next_multiple_of(block as u64).min(tensor.layout.len) - start;
    let row = (row.start - start) as usize..(row.end - start) as usize;
    let bytes = tensor.read(start..start + len)?;
    let values: &[f32] = cast_slice(&bytes);

    let layout = Layout { len, row_len: len, ..tensor.layout };
    let blocks = Input { layout, source: &Memory(&*bytes), ..*tensor };
    let settings = dual::Settings::given(design.dual.scaled(1.0 / reference))?;
    let decoded = RoundTrip::new(&blocks, settings)?.run(0, values)?;

    let baseline_noise = |scheme: Scheme| {
        let of_block = |(first, values): (usize, &[f32])| {
            let deviation = block_deviation(values) * reference;
            let quantizer = scheme.quantizer(design, deviation).scaled(1.0 / reference);
            let within = row.start.saturating_sub(first)..values.len().min(row.end - first);
            sum(&values[within], |x| quantizer.squared_error(x))
        };
        (0..).step_by(block).zip(values.chunks(block)).map(of_block).sum()
    };
    let signal = energy(&values[row.clone()]);
    let noises = Scheme::ALL.map(|scheme| match scheme {
        Scheme::Dual => noise(&values[row.clone()], &decoded[row.clone()]),
        _ => baseline_noise(scheme),
    });
    Ok(noises.map(|noise| 10.0 * (signal / noise).log10()).into())
}
