//! From a grid's symbols and scales to its points.

use std::ops::Range;

use crate::common::scratch::Scratch;
use crate::tensor::convert::{convert, to_f32};
use crate::{Dtype, simd};

pub(super) const TABLE_LEN: usize = 16;
/// The symbol for −0, which rounding leaves in weights that were trained on a grid.
pub(super) const MINUS_ZERO: u8 = 0x80;
/// Values that are worked on together, so that they stay in the nearest cache.
const STRIP: usize = 4096;

/// What a symbol stands for. The discriminants are the format's codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Formula {
    /// scale × signed symbol.
    Signed = 0,
    /// The same, with [`MINUS_ZERO`].
    SignedZeros = 1,
    /// scale × table\[symbol\].
    Table = 2,
    /// scale × (symbol + offset).
    ZeroPoint = 3,
    /// scale × symbol + offset.
    Minimum = 4,
    /// The same, with the product rounded too.
    RoundedMinimum = 5,
}

impl Formula {
    pub const ALL: [Self; 6] = [
        Self::Signed,
        Self::SignedZeros,
        Self::Table,
        Self::ZeroPoint,
        Self::Minimum,
        Self::RoundedMinimum,
    ];

    fn has_offsets(self) -> bool {
        matches!(self, Self::ZeroPoint | Self::Minimum | Self::RoundedMinimum)
    }
}

/// A run of values on a grid.
pub(super) struct Points {
    pub formula: Formula,
    pub rounding: Dtype,
    pub block: usize,
    /// The values of the first block that come before the run.
    pub skipped: usize,
    pub table: [f32; TABLE_LEN],
    /// One for each block. There are no offsets unless the formula has them.
    pub scales: Vec<f32>,
    pub offsets: Vec<f32>,
    pub symbols: Scratch,
}

impl Points {
    /// Room for `len` values.
    pub fn new(
        formula: Formula,
        rounding: Dtype,
        (block, skipped): (usize, usize),
        len: usize,
    ) -> Self {
        let scales = vec![0.0; (skipped + len).div_ceil(block)];
        let offsets = if formula.has_offsets() { scales.clone() } else { Vec::new() };
        Self {
            formula,
            rounding,
            block,
            skipped,
            table: [0.0; _],
            scales,
            offsets,
            symbols: Scratch::new(len),
        }
    }

    /// The number of each block that has some of `values`, and where they are among them.
    #[inline(always)]
    pub fn blocks(
        &self,
        values: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let (block, start, end) =
            (self.block, self.skipped + values.start, self.skipped + values.end);
        let within = move |place: usize| place.clamp(start, end) - start;
        (start / block..end.div_ceil(block))
            .map(move |index| (index, within(index * block)..within((index + 1) * block)))
    }

    /// The points, as `dtype`.
    pub fn write(&self, dtype: Dtype, out: &mut [u8]) {
        let (mut floats, mut narrow) =
            (Scratch::<f32>::new(STRIP), Scratch::new(STRIP * self.rounding.size()));
        let mut round = |floats: &mut [f32]| {
            let narrow = &mut narrow[..floats.len() * self.rounding.size()];
            convert(Dtype::F32, bytemuck::cast_slice(floats), self.rounding, narrow);
            to_f32(self.rounding, narrow, floats);
        };
        for (start, out) in (0..).step_by(STRIP).zip(out.chunks_mut(STRIP * dtype.size())) {
            let floats = &mut floats[..out.len() / dtype.size()];
            self.levels(start, floats);
            if self.formula == Formula::ZeroPoint {
                self.combine(start, floats, &self.offsets, |level, offset| level + offset);
            }
            self.combine(start, floats, &self.scales, |level, scale| level * scale);
            if self.formula == Formula::RoundedMinimum {
                round(floats);
            }
            if matches!(self.formula, Formula::Minimum | Formula::RoundedMinimum) {
                self.combine(start, floats, &self.offsets, |product, offset| product + offset);
            }
            if self.rounding != dtype {
                round(floats);
            }
            convert(Dtype::F32, bytemuck::cast_slice(floats), dtype, out);
        }
    }

    /// The bits in which `values` differ from the points, if there are any.
    pub fn misses(&self, dtype: Dtype, values: &[u8]) -> Option<Scratch> {
        let mut bits = Scratch::new(values.len());
        self.write(dtype, &mut bits);
        (*bits != *values).then(|| {
            super::flip(&mut bits, values);
            bits
        })
    }

    fn levels(&self, start: usize, out: &mut [f32]) {
        let pairs = out.iter_mut().zip(&self.symbols[start..]);
        let signed = |symbol: u8| f32::from(symbol as i8);
        simd::vectorized(
            #[inline(always)]
            || match self.formula {
                Formula::Signed => pairs.for_each(|(out, &symbol)| *out = signed(symbol)),
                Formula::SignedZeros => pairs.for_each(|(out, &symbol)| {
                    *out = if symbol == MINUS_ZERO { -0.0 } else { signed(symbol) }
                }),
                Formula::Table => pairs
                    .for_each(|(out, &symbol)| *out = self.table[usize::from(symbol) % TABLE_LEN]),
                _ => pairs.for_each(|(out, &symbol)| *out = symbol.into()),
            },
        );
    }

    /// Combines each of the values from number `start` on with its block's number.
    fn combine(
        &self,
        start: usize,
        values: &mut [f32],
        numbers: &[f32],
        f: impl Fn(f32, f32) -> f32,
    ) {
        simd::vectorized(
            #[inline(always)]
            || {
                for (index, block) in self.blocks(start..start + values.len()) {
                    // Blocks are often shorter than the compiler's own unrolling.
                    let (number, (vectors, rest)) =
                        (numbers[index], values[block].as_chunks_mut::<{ simd::LANES }>());
                    for vector in vectors {
                        vector.iter_mut().for_each(|value| *value = f(*value, number));
                    }
                    rest.iter_mut().for_each(|value| *value = f(*value, number));
                }
            },
        );
    }
}
