//! Telling from a sample whether a tensor is on a grid, and on which.

use super::fit::{self, Fitter, MODELS};
use super::points::Points;
use super::{Grid, ROUNDINGS, SHORTEST_BLOCK};
use crate::codec::Input;
use crate::codec::input::pick;
use crate::entropy::math::log2;
use crate::tensor::convert::{convert, floats};
use crate::{Dtype, Result, simd};

/// In a shorter tensor, a grid would save little.
const SHORTEST: u64 = 4096;
/// The usual sizes of a block, beside a whole row, and the longest row that is tried as one.
const BLOCKS: [usize; 6] = [512, 256, 128, 64, 32, SHORTEST_BLOCK];
const LONGEST_ROW: u64 = 1 << 15;
/// Short runs are looked at until this many are off any grid, or one is on one.
const GLANCES: usize = 32;
const MISSES: usize = 2;
/// A run with fewer values that are not zero fits too easily to tell anything.
const TELLING: usize = 8;
/// Grids are compared on this many windows, each of whole blocks and at least this long.
const WINDOWS: usize = 6;
const WINDOW: usize = 512;
/// No tensor that is all on a grid takes more bits a weight than this.
const MOST_BITS: f64 = 9.5;
/// One that is mostly on a grid still gains from it below this share of its size.
const WORTHWHILE: f64 = 0.6;

#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub grid: Grid,
    bits: f64,
}

impl Found {
    /// About the bits a weight, unless much of the tensor is off the grid.
    pub fn bits(self) -> Option<f64> {
        (self.bits < MOST_BITS).then_some(self.bits)
    }
}

/// The grid that a tensor is on, if any. Ordinary weights are told within a few dozen values.
pub(crate) fn find(input: &Input<'_>) -> Result<Option<Found>> {
    let layout = input.layout;
    if layout.len < SHORTEST || !ROUNDINGS.contains(&layout.dtype) || !glance(input)? {
        return Ok(None);
    }
    let row = (SHORTEST_BLOCK as u64..=LONGEST_ROW)
        .contains(&layout.row_len)
        .then_some(layout.row_len as usize);
    let mut best: Option<Found> = None;
    for block in row.filter(|row| !BLOCKS.contains(row)).into_iter().chain(BLOCKS) {
        let len = WINDOW.next_multiple_of(block) as u64;
        let count = WINDOWS.min((layout.len / len) as usize);
        let starts = (0..count).map(|window| pick(window, count, layout.len / len) * len);
        let windows =
            starts.map(|start| input.read(start..start + len).map(|bytes| bytes.to_vec()));
        let sample = windows.collect::<Result<Vec<_>>>()?.concat();
        let rounding = narrowest(layout.dtype, &sample);
        // A type that holds the values may still be narrower than the one they were rounded to.
        for rounding in ROUNDINGS.into_iter().filter(|&it| it == rounding || it == layout.dtype) {
            for model in MODELS {
                let grid = Grid { block, rounding, model };
                let points = fit::points(grid, layout.dtype, 0, &sample);
                let bits =
                    points.map_or(f64::INFINITY, |points| bits(&points, layout.dtype, &sample));
                if bits < best.map_or(WORTHWHILE * layout.dtype.bits() as f64, |best| best.bits) {
                    best = Some(Found { grid, bits });
                }
            }
        }
    }
    Ok(best)
}

/// Whether short runs are on some grid, as any part of a block is.
fn glance(input: &Input<'_>) -> Result<bool> {
    let (dtype, len, mut misses) = (input.layout.dtype, SHORTEST_BLOCK as u64, 0);
    // From the middle outwards, since the first rows are often unlike the others.
    for run in (0..GLANCES).map(|turn| (GLANCES / 2 + 13 * turn) % GLANCES) {
        let start = pick(run, GLANCES, input.layout.len / len) * len;
        let bytes = input.read(start..start + len)?;
        let (values, rounding) = (floats(dtype, &bytes), narrowest(dtype, &bytes));
        if values.iter().filter(|&&value| value != 0.0).count() < TELLING {
            continue;
        }
        let fits = simd::vectorized(
            #[inline(always)]
            || {
                let mut fits = false;
                for model in MODELS {
                    fits |= Fitter::new(model, rounding)
                        .fit(&values, &mut [0.0; SHORTEST_BLOCK])
                        .is_some();
                }
                fits
            },
        );
        // Part of a block may lack the ends that a table is found from, but it repeats its values.
        let repeats =
            (1..values.len()).filter(|&at| values[at] != 0.0 && values[..at].contains(&values[at]));
        if fits || repeats.count() >= TELLING / 2 {
            return Ok(true);
        }
        misses += 1;
        if misses == MISSES {
            break;
        }
    }
    Ok(false)
}

/// The type of fewest bits that holds all of `values`.
fn narrowest(dtype: Dtype, values: &[u8]) -> Dtype {
    let holds = |&narrow: &Dtype| {
        let (mut rounded, mut back) = (vec![0; values.len() / 2], vec![0; values.len()]);
        convert(dtype, values, narrow, &mut rounded);
        convert(narrow, &rounded, dtype, &mut back);
        back == values
    };
    [Dtype::BF16, Dtype::F16]
        .into_iter()
        .filter(|_| dtype == Dtype::F32)
        .find(holds)
        .unwrap_or(dtype)
}

/// About the bits a weight that a sample takes as these points.
fn bits(points: &Points, dtype: Dtype, values: &[u8]) -> f64 {
    /// What a scale's sign and exponent take, and a miss's place and length.
    const BEYOND_DIGITS: u32 = 3;
    let (mut counts, len) = ([0_u32; 256], points.symbols.len() as f64);
    points.symbols.iter().for_each(|&symbol| counts[usize::from(symbol)] += 1);
    let counts = counts.into_iter().filter(|&count| count > 0).map(f64::from);
    let symbols: f64 = counts.map(|count| count * log2(len / count)).sum();

    let digits =
        |number: &f32| f32::MANTISSA_DIGITS.saturating_sub(number.to_bits().trailing_zeros() + 1);
    let numbers =
        points.scales.iter().chain(&points.offsets).map(|number| digits(number) + BEYOND_DIGITS);
    let misses = points.misses(dtype, values);
    let missed = misses.as_deref().unwrap_or_default().iter().filter(|&&byte| byte != 0);
    let missed = missed.map(|byte| byte.ilog2() + 1 + BEYOND_DIGITS);
    (symbols + f64::from(numbers.chain(missed).sum::<u32>())) / len
}
