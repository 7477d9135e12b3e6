//! Files of no known format, such as Keras and Flax weights: finding their runs of floats.
//!
//! In an array of weights, the byte that holds each exponent keeps to a narrow range, and the other
//! bytes do not. That shows the floats' width and alignment. A wrong guess only costs some size.

use std::ops::Range;

use crate::common::source::Source;
use crate::formats::Piece;
use crate::formats::pieces::{plain, slice, windows};
use crate::formats::read::Input;
use crate::tensor::manifest::Part;
use crate::threads::parallel;
use crate::{Dtype, Result};

/// One sample is judged for each block, and blocks are read in batches.
const BLOCK: usize = 4096;
const BATCH: u64 = 256 * BLOCK as u64;
/// A file is searched if one of so many blocks, spread over it, holds floats.
const PROBES: u64 = 256;
/// A sample has this many rows of eight bytes.
const ROWS: usize = 32;
/// Fewer blocks gain less than their entry in the index costs.
const SHORTEST_RUN: usize = 4;
/// Without its sign, the highest byte of nearly every weight lies here, in all four types.
const EXPONENTS: Range<u8> = 0x08..0x48;
/// Of a sample's rows, so many must have such a byte. Random bytes reach that once in a million.
const ENOUGH: usize = 29;
/// The highest bytes of bf16 weights lie above this, and those of f16 weights mostly below.
const BF16_EXPONENTS: u8 = 0x38;

/// Floats of one type, whose offsets leave this remainder when divided by their size.
type Floats = (Dtype, u64);

/// The whole file, as parts that are no tensors.
pub(crate) fn pieces(input: &Input<'_>) -> Result<Vec<Piece<'static>>> {
    let whole = &input.source;
    let is_searched = input.purpose().is_compressed() && has_floats(&**whole)?;
    let searched = if is_searched { whole.len() } else { 0 };
    let blocks = parallel::map(windows(searched, BATCH).collect(), |batch| {
        input.progress().check()?;
        Ok(whole.read(batch)?.chunks_exact(BLOCK).map(judge).collect::<Vec<_>>())
    })?;
    let mut blocks = blocks.concat();
    // A bias or a name between two tensors does not end their run.
    for at in 2..blocks.len() {
        if blocks[at].is_some() && blocks[at] == blocks[at - 2] {
            blocks[at - 1] = blocks[at];
        }
    }
    let (mut pieces, mut end, mut next) = (Vec::new(), 0, 0);
    for run in blocks.chunk_by(|a, b| a == b) {
        let start = next;
        next += (run.len() * BLOCK) as u64;
        if let Some((dtype, phase)) = run[0].filter(|_| run.len() >= SHORTEST_RUN) {
            if start + phase > end {
                pieces.push(plain(slice(whole, end..start + phase)));
            }
            let part = Part::values(dtype, (next - start - phase) / dtype.size() as u64);
            end = start + phase + part.size();
            pieces.push((part, slice(whole, start + phase..end)));
        }
    }
    pieces.push(plain(slice(whole, end..whole.len())));
    Ok(pieces)
}

/// A large file of other things is not read twice.
fn has_floats(whole: &dyn Source) -> Result<bool> {
    let (blocks, block) = (whole.len() / BLOCK as u64, BLOCK as u64);
    for at in (0..blocks).step_by(SHORTEST_RUN.max((blocks / PROBES) as usize)) {
        if judge(&whole.read(at * block..(at + 1) * block)?).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn judge(block: &[u8]) -> Option<Floats> {
    let rows = &block[BLOCK / 2..].as_chunks::<8>().0[..ROWS];
    let count = |lane: usize, range: Range<u8>| {
        rows.iter().filter(|row| range.contains(&(row[lane] & 0x7f))).count()
    };
    let lanes =
        (0..8).fold(0_u8, |lanes, lane| lanes | u8::from(count(lane, EXPONENTS) >= ENOUGH) << lane);
    let last = lanes.checked_ilog2()? as usize;
    // The second highest byte of an f64 holds the rest of its exponent, and may look like one.
    let highest = if lanes == 0b1000_0001 { 0 } else { last };
    let dtype = match lanes.rotate_left(7 - highest as u32) {
        0b1000_0000 | 0b1100_0000 => Dtype::F64,
        0b1000_1000 => Dtype::F32,
        0b1010_1010 if count(last, BF16_EXPONENTS..EXPONENTS.end) >= ENOUGH => Dtype::BF16,
        0b1010_1010 => Dtype::F16,
        _ => return None,
    };
    Some((dtype, ((highest + 1) % dtype.size()) as u64))
}
