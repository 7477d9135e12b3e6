//! Exact storage. Each chunk takes the smallest of a few forms, and cheap looks at the values
//! decide which forms are worth trying.

mod blocks;
mod grid;
mod palette;
mod plane;
mod planes;
mod released;
mod rice;
mod rows;
#[cfg(test)]
mod tests;

use super::distinct::Distinct;
use super::{Decoder, Distortion, EncodeError, Encoder, Input, Output};
use crate::common::error::require;
use crate::common::wire::{Reader, little_endian};
use crate::entropy::math::log2;
use crate::tensor::Layout;
use crate::{Dtype, Error, Result};

// A chunk's first byte, unless the chunk is as long as its values and simply holds them.
const CONSTANT: u8 = 0;
const PLANES: u8 = 1;
const RICE: u8 = 2;
/// It is only read.
const RELEASED_PALETTE: u8 = 3;
const ZSTD: u8 = 4;
const PALETTE: u8 = 5;
const ROWS: u8 = 6;
const GRID: u8 = 16;
const BLOCKS: u8 = 17;

/// Up to this many words, rANS tables and states cost more than they save over a Rice code.
const SHORT: usize = 4096;
/// The words that are looked at for repeats.
const REPEATS_SAMPLE: usize = 512;

/// Both directions.
pub(crate) struct Lossless {
    dtype: Dtype,
    /// The dtype, or the type of its parts if it is complex.
    word: Dtype,
    grid: Option<grid::Grid>,
    blocks: Option<&'static blocks::Type>,
    /// The bytes in a row of the tensor, if that is known.
    row_bytes: usize,
}

impl Lossless {
    pub fn new(dtype: Dtype) -> Self {
        let word = match dtype {
            Dtype::C64 => Dtype::F32,
            Dtype::C128 => Dtype::F64,
            other => other,
        };
        Self { dtype, word, grid: None, blocks: None, row_bytes: usize::MAX }
    }

    /// With the grid that the values are on, or the blocks that they make up, if there are any.
    pub fn fit(input: &Input<'_>) -> Result<Self> {
        let grid = grid::find(input)?.map(|found| found.grid);
        let Layout { dtype, row_len, .. } = input.layout;
        let row_bytes = usize::try_from(row_len * dtype.size() as u64).unwrap_or(usize::MAX);
        Ok(Self { grid, blocks: blocks::find(input)?, row_bytes, ..Self::new(dtype) })
    }

    pub fn from_head(head: &[u8], layout: Layout) -> Result<Self> {
        require(head.is_empty(), "a lossless stream has a head").map(|()| Self::new(layout.dtype))
    }

    fn compress(&self, first: u64, values: &[u8], out: &mut Vec<u8>) {
        let (size, word) = (self.dtype.size(), self.word);
        if values[size..] == values[..values.len() - size] {
            out.push(CONSTANT);
            return out.extend(&values[..size]);
        }
        let start = out.len();
        out.push(GRID);
        match self.grid.and_then(|grid| grid.encode(self.dtype, first, values, out)) {
            Some(()) if out.len() - start < values.len() => return,
            _ => out.truncate(start),
        }
        // Each form is appended after the best so far, and takes its place if it is smaller.
        let mut attempt = |form: u8, write: &dyn Fn(&mut Vec<u8>) -> Option<()>| {
            let best = out.len() - start;
            out.push(form);
            let len = write(out).map_or(usize::MAX, |()| out.len() - start - best);
            if len < if best == 0 { values.len() } else { best } {
                out.drain(start..start + best);
            } else {
                out.truncate(start + best);
            }
        };
        let repeats = is_repetitive(values, word.size());
        if let Some(kind) = self.blocks {
            attempt(BLOCKS, &|out| blocks::encode(kind, first, values, out));
        }
        // Other unsigned bytes may be text or any other file's contents.
        let plain_bytes = word == Dtype::U8 && self.blocks.is_none();
        if repeats || plain_bytes {
            attempt(ZSTD, &|out| {
                zstd::bulk::compress(values, 1).ok().map(|frame| out.extend(frame))
            });
        }
        if repeats && word.size() > 1 {
            attempt(PALETTE, &|out| palette::encode(word, values, out));
        }
        if values.len() <= SHORT * word.size() {
            attempt(RICE, &|out| rice::encode(word, values, out));
        } else if repeats || word != Dtype::U8 {
            attempt(PLANES, &|out| planes::encode(word, values, out));
            if rows::are_alike(word, self.row_bytes, values) {
                attempt(ROWS, &|out| rows::encode(word, self.row_bytes, values, out));
            }
        }
        if out.len() == start {
            out.extend_from_slice(values);
        }
    }
}

/// About the bits a value that a tensor takes, if it is on a grid. It looks at a sample.
pub(crate) fn grid_bits(input: &Input<'_>) -> Result<Option<f64>> {
    Ok(grid::find(input)?.and_then(|found| found.bits()))
}

/// About the fewest bits a value that this codec can take, judged on a sample without coding it.
///
/// How often values coincide gives an entropy that is below Shannon's, which only zstd can beat.
pub(crate) fn least_bits(dtype: Dtype, sample: &[u8]) -> f64 {
    const MOST: usize = 256;
    // With no more than it looks at, it is as easily convinced as on a whole chunk.
    if is_repetitive(
        &sample[..sample.len().min(REPEATS_SAMPLE * dtype.size().max(4))],
        dtype.size(),
    ) {
        return 0.0;
    }
    let values = sample.chunks(dtype.size()).step_by(sample.len().div_ceil(MOST * dtype.size()));
    let (mut distinct, mut counts, mut coincidences) = (Distinct::new(MOST), [0; MOST], 0);
    let pairs = values.len() * (values.len() - 1) / 2;
    for position in values.filter_map(|value| distinct.add(little_endian(value))) {
        coincidences += counts[position];
        counts[position] += 1;
    }
    // The few more allow for chance.
    log2((pairs + 1) as f64 / f64::from(coincidences + 4))
}

/// Whether most of a sample of words, or of groups of four bytes, are repeats.
fn is_repetitive(values: &[u8], word_size: usize) -> bool {
    let size = word_size.max(4);
    let groups = values.len() / size;
    // The stride is odd so that it does not keep to one column.
    let sample =
        values.chunks_exact(size).step_by((groups / REPEATS_SAMPLE) | 1).take(REPEATS_SAMPLE);
    let mut distinct = Distinct::new(sample.len() / 2);
    groups >= 16 && sample.map(little_endian).all(|group| distinct.add(group).is_some())
}

/// Calls `$function` with the size of `$word` as its const parameter.
macro_rules! by_size {
    ($word:expr, $function:ident($($argument:expr),*)) => {
        match $word.size() {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            _ => $function::<8>($($argument),*),
        }
    };
}
use by_size;

impl Encoder for Lossless {
    fn head(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode(
        &self,
        start: u64,
        values: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Distortion, EncodeError> {
        if values.len() <= 1 + self.dtype.size() {
            out.extend_from_slice(values);
        } else {
            self.compress(start, values, out);
        }
        Ok(Distortion::default())
    }
}

impl Decoder for Lossless {
    fn decode(&self, _: u64, chunk: &[u8], out: Output<'_>) -> Result<()> {
        if chunk.len() == out.bytes.len() {
            out.bytes.copy_from_slice(chunk);
            return Ok(());
        }
        let mut reader = Reader(chunk);
        match reader.fixed()? {
            CONSTANT => {
                repeat(reader.take(self.dtype.size())?, out.bytes);
                reader.finish()
            }
            PLANES => planes::decode(self.word, reader, out.bytes),
            GRID => grid::decode(self.dtype, reader, out.bytes),
            ROWS => rows::decode(self.word, reader, out.bytes),
            BLOCKS => blocks::decode(reader, out.bytes),
            RICE => rice::decode(self.word, reader, out.bytes),
            form @ (PALETTE | RELEASED_PALETTE) => {
                palette::decode(self.word, form == RELEASED_PALETTE, reader, out.bytes)
            }
            ZSTD => {
                let len = zstd::bulk::decompress_to_buffer(reader.0, out.bytes).ok();
                require(
                    len == Some(out.bytes.len()),
                    "a zstd frame is invalid or of the wrong length",
                )
            }
            _ => Err(Error::Damaged("a lossless chunk has an unknown form")),
        }
    }
}

fn repeat(value: &[u8], out: &mut [u8]) {
    let pattern: [u8; 256] = std::array::from_fn(|at| value[at & (value.len() - 1)]);
    let (whole, rest) = out.as_chunks_mut();
    whole.fill(pattern);
    rest.copy_from_slice(&pattern[..rest.len()]);
}
