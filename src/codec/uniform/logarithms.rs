//! A list of logarithms, one for each row or column: step factors, or expected magnitudes.

use crate::Result;
use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter, list_len};
use crate::entropy::math::{exp2_eighths, nearest};
use crate::tensor::statistics::median;

/// Step factors are within this many eighths of an octave of 1.
pub(super) const FACTOR_RANGE: i32 = 8 * 40;
/// Likewise for the magnitudes of a row or column, against the typical one.
pub(super) const SCALE_RANGE: i32 = 8 * 12;

/// The bits that a weight loses to a scale that is wrong by an eighth of an octave. The loss
/// grows as the square; this lies between the Laplacian's and the Gaussian's.
pub(super) const MISMATCH: f64 = 0.009;
/// About what the tables of a second class cost.
const FIRST_TABLES: f64 = 40.0;
/// Bits in the field that gives the shift.
const SHIFT_BITS: u32 = 2;
/// A logarithm that serves 2 to this power weights is worth storing to an eighth of an octave. For
/// a quarter as many, a unit twice as large will do.
const FINEST_AT: u32 = 10;
/// The typical value is the median of about this many.
const TYPICAL_SAMPLE: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Logarithms {
    /// The base-2 logarithm of the unit, in eighths of an octave.
    shift: u32,
    centre: i32,
    /// From the centre, in units.
    offsets: Vec<i32>,
}

fn typical(values: &[f64]) -> f64 {
    let mut some: Vec<_> =
        values.iter().copied().step_by(values.len() / TYPICAL_SAMPLE + 1).collect();
    median(&mut some, f64::total_cmp).unwrap_or_default()
}

impl Logarithms {
    /// Rounds `eighths`, each of which serves `weights` weights, to the unit at which a finer one
    /// would cost more bits than it saves.
    fn rounded(eighths: &[f64], centre: i32, weights: u64, finest: u32, range: i32) -> Self {
        let shift = FINEST_AT.saturating_sub(weights.max(1).ilog2()) / 2;
        let shift = shift.clamp(finest, (1 << SHIFT_BITS) - 1);
        let (low, high) = (-((range + centre) >> shift), (range - centre) >> shift);
        let per_unit = 1.0 / f64::from(1 << shift);
        let offset =
            |logarithm: &f64| nearest((logarithm - f64::from(centre)) * per_unit).clamp(low, high);
        Self { shift, centre, offsets: eighths.iter().map(offset).collect() }
    }

    pub fn factors(eighths: &[f64], weights: u64) -> Self {
        let centre = nearest(typical(eighths)).clamp(-FACTOR_RANGE, FACTOR_RANGE);
        Self::rounded(eighths, centre, weights, 0, FACTOR_RANGE)
    }

    /// The typical one of `eighths`, and the logarithms relative to it if they save more than they
    /// cost. `noise` is their variance due to sampling.
    pub fn scales(mut eighths: Vec<f64>, weights: u64, noise: f64) -> (f64, Option<Self>) {
        let typical = typical(&eighths);
        eighths.iter_mut().for_each(|logarithm| *logarithm -= typical);
        let logarithms = Self::rounded(&eighths, 0, weights, 1, SCALE_RANGE);
        let closer = |(&ideal, logarithm): (&f64, i32)| {
            let off = ideal - f64::from(logarithm);
            ideal * ideal - off * off - 2.0 * noise
        };
        let saved = MISMATCH
            * weights as f64
            * eighths.iter().zip(logarithms.iter()).map(closer).sum::<f64>();
        (typical, (saved > FIRST_TABLES + logarithms.stored_bits() as f64).then_some(logarithms))
    }

    /// In eighths of an octave.
    #[inline(always)]
    pub fn get(&self, index: usize) -> i32 {
        self.centre + (self.offsets[index] << self.shift)
    }

    pub fn iter(&self) -> impl Iterator<Item = i32> {
        self.offsets.iter().map(|offset| self.centre + (offset << self.shift))
    }

    /// `convert` of 2 to the power of each logarithm.
    pub fn powers(&self, convert: impl Fn(f64) -> f32) -> impl Iterator<Item = f32> {
        // Few logarithms differ, and each power takes three square roots.
        let mut known = [0.0; 2 * FACTOR_RANGE as usize + 1];
        self.iter().map(move |logarithm| {
            let power = &mut known[(logarithm + FACTOR_RANGE) as usize];
            if *power == 0.0 {
                *power = convert(exp2_eighths(logarithm));
            }
            *power
        })
    }

    pub fn stored_bits(&self) -> u64 {
        u64::from(1 + SHIFT_BITS) + list_len(&self.offsets)
    }

    pub fn write(logarithms: Option<&Self>, out: &mut BitWriter<'_>) {
        out.flag(logarithms.is_some());
        if let Some(logarithms) = logarithms {
            out.bits(logarithms.shift, SHIFT_BITS);
            out.signed(logarithms.centre);
            out.list(&logarithms.offsets);
        }
    }

    pub fn read(bits: &mut BitReader<'_>, len: u64, range: i32) -> Result<Option<Self>> {
        if !bits.flag()? {
            return Ok(None);
        }
        let (shift, centre) = (bits.bits(SHIFT_BITS)?, bits.signed()?);
        let logarithms = Self { shift, centre, offsets: bits.list(len, 2 * range as u32)? };
        let valid = |logarithm| (-range..=range).contains(&logarithm);
        require(
            valid(centre) && logarithms.iter().fold(true, |all, each| all & valid(each)),
            "a scale is out of range",
        )?;
        Ok(Some(logarithms))
    }
}
