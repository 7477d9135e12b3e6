//! What is stored once for a tensor.

use std::ops::RangeInclusive;

use super::kernels::KERNEL;
use super::logarithms::{FACTOR_RANGE, Logarithms, SCALE_RANGE};
use crate::common::error::require;
use crate::common::wire::{Put, Reader};
use crate::entropy::bits::{BitReader, BitWriter};
use crate::entropy::math::exp2_eighths;
use crate::entropy::{Bitstream, INDEX_LIMIT};
use crate::tensor::Layout;
use crate::{Coder, Result};

/// The unit of the means is within this many eighths of an octave of a step.
pub(super) const MEAN_UNIT_RANGE: i32 = 8 * 21;

/// Bits in the field that names the entropy coder.
const CODER_BITS: u32 = 2;
/// The row lengths at which rows and columns can each have a scale.
const REGULAR_ROWS: RangeInclusive<u64> = 8..=1 << 16;

/// What is taken off each column before quantizing, in steps.
#[derive(Clone)]
pub(super) struct Means {
    /// In eighths of an octave.
    pub unit: i32,
    pub multiples: Vec<i32>,
}

impl Means {
    pub fn iter(&self) -> impl Iterator<Item = f32> {
        let unit = exp2_eighths(self.unit) as f32;
        self.multiples.iter().map(move |&multiple| multiple as f32 * unit)
    }
}

#[derive(Clone)]
pub(super) struct Head {
    pub step: f32,
    pub coder: Coder,
    pub trellis: bool,
    /// Whether each run of nine weights is transformed as a 3×3 kernel.
    pub kernels: bool,
    pub row_factors: Option<Logarithms>,
    pub column_factors: Option<Logarithms>,
    pub column_scales: Option<Logarithms>,
    pub means: Option<Means>,
}

/// Whether there are several rows, of a length at which each column can have a scale.
pub(super) fn has_columns(layout: Layout) -> bool {
    REGULAR_ROWS.contains(&layout.row_len) && layout.row_len < layout.len
}

impl Head {
    /// Whether a weight of zero can differ from zero on the grid.
    pub fn moves_zeros(&self) -> bool {
        self.kernels || self.means.is_some()
    }

    pub fn write(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_fixed(self.step);
        let mut bits = BitWriter::new(&mut out);
        bits.bits(self.coder.bitstream() as u32, CODER_BITS);
        bits.flag(self.trellis);
        bits.flag(self.kernels);
        for logarithms in [&self.row_factors, &self.column_factors, &self.column_scales] {
            Logarithms::write(logarithms.as_ref(), &mut bits);
        }
        bits.flag(self.means.is_some());
        if let Some(means) = &self.means {
            bits.signed(means.unit);
            bits.list(&means.multiples);
        }
        out
    }

    pub fn read(bytes: &[u8], layout: Layout) -> Result<(Self, Bitstream)> {
        let mut reader = Reader(bytes);
        let step: f32 = reader.fixed()?;
        require(step > 0.0 && step.is_finite(), "a step is not positive and finite")?;
        let (rows, columns) = (layout.len / layout.row_len, layout.row_len);
        let mut bits = BitReader::new(reader.0);
        let bitstream = Bitstream::from_code(bits.bits(CODER_BITS)? as u8)?;
        let mut head = Self {
            step,
            coder: bitstream.coder(),
            trellis: bits.flag()?,
            kernels: bits.flag()?,
            row_factors: Logarithms::read(&mut bits, rows, FACTOR_RANGE)?,
            column_factors: Logarithms::read(&mut bits, columns, FACTOR_RANGE)?,
            column_scales: Logarithms::read(&mut bits, columns, SCALE_RANGE)?,
            means: None,
        };
        if bits.flag()? {
            let unit = bits.signed()?;
            require(unit.unsigned_abs() <= MEAN_UNIT_RANGE as u32, "a scale is out of range")?;
            head.means = Some(Means { unit, multiples: bits.list(columns, INDEX_LIMIT as u32)? });
        }
        let fits = (head.column_scales.is_none() || has_columns(layout))
            && (!head.kernels || columns.is_multiple_of(KERNEL as u64));
        require(fits, "a tensor's coding does not fit its shape")?;
        bits.rest().finish().map(|()| (head, bitstream))
    }
}
