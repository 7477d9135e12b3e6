//! Inferring each block's scale and levels from its values.
//!
//! The ends of a block are on the grid, so the number of steps between them gives every level.
//! Rounding leaves a range of scales that fit, and the one of fewest bits is the likeliest.

mod bounds;
mod minimum;
mod product;

use self::bounds::Precision;
use super::Grid;
use super::points::{Formula, MINUS_ZERO, Points, TABLE_LEN};
use crate::simd::LANES;
use crate::tensor::convert::floats;
use crate::{Dtype, simd};

/// A run is off the grid if more than one block in this many is.
const MISFITS: usize = 4;
const MOST_STEPS: usize = 255;
/// A number of steps is tried in full only if this many values are near its points.
const SCREENED: usize = 16;

/// The quantiles of a Gaussian that QLoRA uses, and the levels of ggml's IQ4_NL.
#[rustfmt::skip]
pub(super) const TABLES: [[f32; TABLE_LEN]; 2] = [
    [
        -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
        0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
    ],
    [-127.0, -104.0, -83.0, -65.0, -49.0, -35.0, -22.0, -10.0, 1.0, 13.0, 25.0, 38.0, 53.0, 69.0, 89.0, 113.0],
];

/// A family of quantizers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Model {
    /// A scale times an integer, which covers those with a zero point.
    Integers,
    Table(&'static [f32; TABLE_LEN]),
    /// A scale times an integer, plus a minimum, rounded once.
    Minimum,
    /// The same, worked out in the rounded type.
    RoundedMinimum,
}

pub(super) const MODELS: [Model; 5] = [
    Model::Integers,
    Model::Table(&TABLES[0]),
    Model::Table(&TABLES[1]),
    Model::Minimum,
    Model::RoundedMinimum,
];

/// A block's place on the grid. Its levels are written apart.
#[derive(Clone, Copy, Default)]
pub(super) struct Fit {
    scale: f32,
    offset: f32,
}

/// Fits one block after another, and learns how many steps they usually span.
pub(super) struct Fitter {
    model: Model,
    precision: Precision,
    /// How many blocks spanned each number of steps.
    counts: [u32; MOST_STEPS + 1],
    usual: usize,
}

impl Fitter {
    pub fn new(model: Model, rounding: Dtype) -> Self {
        Self { model, precision: Precision::of(rounding), counts: [0; _], usual: 0 }
    }

    /// Fills `levels`, with indices for a table. `None` if the block is off the grid.
    #[inline(always)]
    pub fn fit(&mut self, values: &[f32], levels: &mut [f32]) -> Option<Fit> {
        match self.model {
            _ if values.iter().fold(false, |any, value| any | !value.is_finite()) => None,
            Model::Integers => product::integers(self, values, levels),
            Model::Table(table) => product::entries(self.precision, table, values, levels),
            Model::Minimum | Model::RoundedMinimum => minimum::fit(self, values, levels),
        }
    }

    /// The first number of steps that `fits`: the usual one, then each of `range` at which the
    /// `shares` of the block's span, each with its error, all lie near whole steps.
    #[inline(always)]
    fn search(
        &mut self,
        range: std::ops::RangeInclusive<usize>,
        shares: impl Iterator<Item = (f64, f64)> + Clone,
        mut fits: impl FnMut(usize) -> Option<Fit>,
    ) -> Option<Fit> {
        let (mut untried, mut screen) = (*range.start(), None);
        let mut steps = if self.usual > 0 { Some(self.usual) } else { None };
        loop {
            if let Some(steps) = steps
                && let Some(fit) = fits(steps)
            {
                self.counts[steps] += 1;
                if self.counts[steps] > self.counts[self.usual] {
                    self.usual = steps;
                }
                return Some(fit);
            }
            let screen = screen.get_or_insert_with(|| Screen::new(shares.clone()));
            let next = screen.first_near(untried..=*range.end())?;
            (steps, untried) = ((next != self.usual).then_some(next), next + 1);
        }
    }
}

/// The first few shares of a block's span, each with its error. The rest are zeros.
struct Screen([(f64, f64); SCREENED]);

impl Screen {
    fn new(mut shares: impl Iterator<Item = (f64, f64)>) -> Self {
        Self(std::array::from_fn(|_| shares.next().unwrap_or_default()))
    }

    /// The first number of steps at which all lie near whole steps. Ordinary weights pass each test
    /// by chance, so testing many numbers at once is faster than stopping at a failure.
    #[inline(always)]
    fn first_near(&self, range: std::ops::RangeInclusive<usize>) -> Option<usize> {
        /// Adding this rounds to a whole number.
        const ROUNDER: f64 = (1_u64 << (f64::MANTISSA_DIGITS - 1)) as f64;
        for first in range.clone().step_by(LANES) {
            let steps: [f64; LANES] = std::array::from_fn(|lane| first as f64 + lane as f64);
            let mut excess = [0.0; LANES];
            for shares in self.0.as_chunks::<8>().0 {
                for &(share, error) in shares {
                    for (excess, steps) in excess.iter_mut().zip(steps) {
                        let level = share * steps;
                        let off = (level - (level + ROUNDER - ROUNDER)).abs();
                        *excess = bounds::greater(*excess, off - error * steps);
                    }
                }
                if excess.iter().fold(true, |all, &excess| all & (excess > 0.0)) {
                    break;
                }
            }
            if let Some(lane) = excess.iter().position(|&excess| excess == 0.0) {
                return Some(first + lane).filter(|steps| range.contains(steps));
            }
        }
        None
    }
}

/// The points for `values`, the first of which is number `start`, unless too many blocks have none.
pub(super) fn points(grid: Grid, dtype: Dtype, start: u64, values: &[u8]) -> Option<Points> {
    let formula = match grid.model {
        Model::Integers => Formula::ZeroPoint,
        Model::Table(_) => Formula::Table,
        Model::Minimum => Formula::Minimum,
        Model::RoundedMinimum => Formula::RoundedMinimum,
    };
    let (mut levels, skipped) = (floats(dtype, values), (start % grid.block as u64) as usize);
    let mut points = Points::new(formula, grid.rounding, (grid.block, skipped), levels.len());
    if let Model::Table(table) = grid.model {
        points.table = *table;
    }
    let (mut fitter, mut block) = (Fitter::new(grid.model, grid.rounding), Vec::new());
    simd::vectorized(
        #[inline(always)]
        || {
            let mut misfits = 0;
            for (index, range) in points.blocks(0..levels.len()) {
                levels[range.clone()].clone_into(&mut block);
                let fit = fitter.fit(&block, &mut levels[range.clone()]).unwrap_or_else(|| {
                    // Points of zero leave the values as they are.
                    levels[range].fill(0.0);
                    misfits += 1;
                    Fit::default()
                });
                // It gives up early, but not for a few blocks at the start.
                if misfits * MISFITS > points.scales.len().min(index + 64) {
                    return None;
                }
                points.scales[index] = fit.scale;
                if let Some(offset) = points.offsets.get_mut(index) {
                    *offset = fit.offset;
                }
            }
            if grid.model == Model::Integers {
                choose_formula(&mut points, &mut levels);
            }
            let has_minus_zero = points.formula == Formula::SignedZeros;
            for (symbol, level) in points.symbols.iter_mut().zip(&*levels) {
                let is_minus_zero = has_minus_zero & (level.to_bits() == (-0.0_f32).to_bits());
                *symbol = if is_minus_zero { MINUS_ZERO } else { low_byte(*level) };
            }
            Some(points)
        },
    )
}

/// Signed symbols if the levels fit them, which costs no more than a zero point for each block.
#[inline(always)]
fn choose_formula(points: &mut Points, levels: &mut [f32]) {
    let (least, most) = bounds::ends(levels);
    if least >= i8::MIN.into() && most <= i8::MAX.into() {
        let minus_zero =
            levels.iter().fold(false, |any, level| any | (level.to_bits() == (-0.0_f32).to_bits()));
        points.formula = if minus_zero && least > i8::MIN.into() {
            Formula::SignedZeros
        } else {
            Formula::Signed
        };
        return points.offsets.clear();
    }
    for (index, range) in points.blocks(0..levels.len()) {
        let least = bounds::ends(&levels[range.clone()]).0;
        levels[range].iter_mut().for_each(|level| *level -= least);
        points.offsets[index] = least;
    }
}

/// Of a small whole number. Adding 1.5 · 2²³ moves it to the low bits, faster than a cast would.
#[inline(always)]
fn low_byte(level: f32) -> u8 {
    (level + 12_582_912.0).to_bits() as u8
}
