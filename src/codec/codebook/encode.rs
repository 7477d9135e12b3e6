//! Weights to the indices of their nearest centres.

use super::Settings;
use super::fit::{Grid, Survey, blocks};
use super::head::{Head, narrow, widen};
use crate::Dtype;
use crate::codec::{Distortion, EncodeError, Encoder, Input};
use crate::scratch::Scratch;

pub(crate) struct CodebookEncoder {
    head: Head,
    dtype: Dtype,
    grid: Grid,
    /// For each bin, the first cell that reaches into it.
    first_cell: Vec<u16>,
    cells: Vec<Cell>,
}

/// The weights that are nearest to one centre.
#[derive(Clone, Copy)]
struct Cell {
    centre: f32,
    /// The largest of them.
    top: f32,
}

pub(crate) fn fit(input: &Input<'_>, settings: &Settings) -> Result<CodebookEncoder, EncodeError> {
    settings.check()?;
    let dtype = input.layout.dtype;
    let survey = Survey::new(input, settings.clusters)?;
    let grid = survey.grid;
    let centres = match survey.distinct {
        Some(distinct) => distinct,
        None => survey.centres(input, settings)?,
    };
    // Weights must go to the nearest of the centres as they will be restored.
    let mut centres = widen(&narrow(&centres, dtype), dtype);
    centres.dedup();

    let tops = centres.windows(2).map(|pair| halfway(pair[0], pair[1])).chain([f32::INFINITY]);
    let cells: Vec<Cell> =
        centres.iter().zip(tops).map(|(&centre, top)| Cell { centre, top }).collect();
    let mut first_cell = Vec::with_capacity(grid.bins());
    for (index, cell) in cells.iter().enumerate() {
        first_cell.resize(grid.bin(grid.key(cell.top)) + 1, index as u16);
    }
    let origin = cells.partition_point(|cell| f64::from(cell.top) < grid.middle());
    let head = Head { coder: settings.entropy, origin, centres: narrow(&centres, dtype) };
    Ok(CodebookEncoder { head, dtype, grid, first_cell, cells })
}

/// The largest f32 that is no nearer to `above` than to `below`.
fn halfway(below: f32, above: f32) -> f32 {
    let exact = f64::from(below).midpoint(above.into());
    let rounded = exact as f32;
    if f64::from(rounded) > exact { rounded.next_down() } else { rounded }
}

impl Encoder for CodebookEncoder {
    fn head(&self) -> Vec<u8> {
        self.head.write()
    }

    fn encode(&self, _: u64, values: &[u8], out: &mut Vec<u8>) -> Result<Distortion, EncodeError> {
        let mut indices = Scratch::<i32>::new(values.len() / self.dtype.size());
        let mut unwritten = &mut indices[..];
        let mut distortion = Distortion::default();
        blocks(self.dtype, values, |values| {
            let (grid, cells, first_cell) = (self.grid, &self.cells[..], &self.first_cell[..]);
            let (origin, mut sums) = (self.head.origin as i32, Distortion::default());
            let (keys, indices) = (grid.keys(values), unwritten.split_off_mut(..values.len()));
            for ((&value, &key), index) in
                values.iter().zip(&keys).zip(indices.expect("one a value"))
            {
                let mut cell = usize::from(first_cell[grid.bin(key)]);
                // A bin often straddles two cells, and hardly ever more.
                cell += usize::from(value > cells[cell].top);
                if value > cells[cell].top {
                    cell = cells.partition_point(|cell| value > cell.top);
                }
                *index = cell as i32 - origin;
                let value = f64::from(value);
                let error = value - f64::from(cells[cell].centre);
                sums += Distortion { signal: value * value, noise: error * error };
            }
            distortion += sums;
        });
        self.head.coder.encode(&indices, out);
        Ok(distortion)
    }
}
