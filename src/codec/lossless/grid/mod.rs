//! Floats that were once quantized: a scale for each block, times a small integer or a table's entry.
//!
//! A chunk holds the inferred grid, and the bits in which each value differs from its point on it.
//! So it is exact whatever was inferred, and those bits cost nothing where that was right.

mod fit;
mod points;
mod survey;

pub(super) use survey::find;

use self::fit::Model;
use self::points::{Formula, Points, TABLE_LEN};
use super::Lossless;
use crate::codec::{Decoder, Encoder, Output};
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Put, Reader};
use crate::{Dtype, Error, Result, simd};

/// It bounds the share of a chunk that scales can take.
const SHORTEST_BLOCK: usize = 16;
const ROUNDINGS: [Dtype; 3] = [Dtype::F32, Dtype::F16, Dtype::BF16];

/// How a tensor was quantized.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    /// Values that share a scale. Blocks start at multiples of it.
    block: usize,
    /// What the points were rounded to, which may be narrower than the tensor's type.
    rounding: Dtype,
    model: Model,
}

impl Grid {
    /// Appends the chunk whose first value is number `start`, unless much of it is off the grid.
    pub(super) fn encode(
        self,
        dtype: Dtype,
        start: u64,
        values: &[u8],
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let points = fit::points(self, dtype, start, values)?;
        out.extend([points.formula as u8, points.rounding as u8]);
        out.put_varint(points.block as u64);
        out.put_varint(points.skipped as u64);
        if points.formula == Formula::Table {
            out.put_fixed(points.table);
        }
        let mut put = |dtype: Dtype, values: &[u8]| {
            let mut coded = Vec::new();
            Lossless::new(dtype).encode(0, values, &mut coded).ok().map(|_| out.put_counted(&coded))
        };
        put(Dtype::F32, bytemuck::cast_slice(&points.scales))?;
        put(Dtype::F32, bytemuck::cast_slice(&points.offsets))?;
        put(Dtype::I8, &points.symbols)?;
        put(unsigned(dtype), points.misses(dtype, values).as_deref().unwrap_or_default())
    }
}

pub(super) fn decode(dtype: Dtype, mut reader: Reader<'_>, out: &mut [u8]) -> Result<()> {
    let [formula, rounding] = reader.fixed::<[u8; 2]>()?.map(usize::from);
    let (formula, rounding) = (Formula::ALL.get(formula), ROUNDINGS.get(rounding));
    let (&formula, &rounding) =
        formula.zip(rounding).ok_or(Error::Damaged("a grid has an unknown form"))?;
    let suits = ROUNDINGS.contains(&dtype) && (rounding == dtype || dtype == Dtype::F32);
    require(suits, "a grid does not suit its dtype")?;
    let (block, skipped) = (reader.varint()?, reader.varint()?);
    require(
        (SHORTEST_BLOCK as u64..1 << 31).contains(&block) && skipped < block,
        "a grid's block is out of range",
    )?;
    let mut points = Points::new(
        formula,
        rounding,
        (block as usize, skipped as usize),
        out.len() / dtype.size(),
    );
    if formula == Formula::Table {
        points.table = reader.fixed::<[f32; TABLE_LEN]>()?;
    }
    take(Dtype::F32, reader.counted()?, bytemuck::cast_slice_mut(&mut points.scales))?;
    take(Dtype::F32, reader.counted()?, bytemuck::cast_slice_mut(&mut points.offsets))?;
    take(Dtype::I8, reader.counted()?, &mut points.symbols)?;
    let numbers = points.scales.iter().chain(&points.offsets).chain(&points.table);
    require(
        numbers.fold(true, |finite, number| finite & number.is_finite()),
        "a grid's scale is not finite",
    )?;
    points.write(dtype, out);
    let misses = reader.counted()?;
    if !misses.is_empty() {
        let mut bits = Scratch::new(out.len());
        take(unsigned(dtype), misses, &mut bits)?;
        flip(out, &bits);
    }
    reader.finish()
}

/// Decodes one of a grid's lists. None is a grid itself, so that decoding cannot go ever deeper.
fn take(dtype: Dtype, coded: &[u8], out: &mut [u8]) -> Result<()> {
    let is_plain =
        coded.len() == out.len() || !out.is_empty() && coded.first() != Some(&super::GRID);
    require(is_plain, "a grid holds another grid, or a list that it has no use for")?;
    Lossless::new(dtype).decode(0, coded, Output::cached(out))
}

fn unsigned(dtype: Dtype) -> Dtype {
    if dtype == Dtype::F32 { Dtype::U32 } else { Dtype::U16 }
}

fn flip(bytes: &mut [u8], bits: &[u8]) {
    simd::vectorized(
        #[inline(always)]
        || bytes.iter_mut().zip(bits).for_each(|(byte, bits)| *byte ^= bits),
    );
}
