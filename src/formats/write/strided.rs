//! The values of an array that lie at strides in a source, in row-major order.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::common::source::{Bytes, Source};
use crate::formats::pieces::windows;

/// No more than this of the source is held at a time.
pub(crate) const MOST_HELD: u64 = 64 << 20;
/// Rows are copied in squares of this side, so that a transposition stays in the cache.
const TILE: usize = 32;

/// A dimension's size, and the values from one of its indices to the next.
pub(crate) type Axis = (u64, u64);

pub(crate) struct Strided<'a> {
    /// It starts with the first value, and holds all of them.
    pub source: Arc<dyn Source + 'a>,
    /// Bytes a value: 1, 2, 4, 8 or 16.
    pub width: u64,
    /// There is at least one, and none is empty.
    pub axes: Vec<Axis>,
}

/// Values that follow each other in the output, and are the last axis's stride apart in the source.
struct Row {
    to: usize,
    from: usize,
    len: usize,
}

impl Strided<'_> {
    /// Copies those of `values` that lie in `held`, a range of the source's values, from `bytes`.
    fn gather(&self, values: &Range<u64>, held: Range<u64>, bytes: &[u8], out: &mut [u8]) {
        let (&(len, stride), outer) = self.axes.split_last().expect("there is an axis");
        let (first, mut rest, mut start) = (values.start / len, values.start / len, 0);
        let mut indices = vec![0; outer.len()];
        for (index, &(size, stride)) in indices.iter_mut().zip(outer).rev() {
            (*index, rest) = (rest % size, rest / size);
            start += *index * stride;
        }
        let mut rows = Vec::with_capacity(TILE);
        for row in first..values.end.div_ceil(len) {
            // The first column that lies at or beyond a place in the source.
            let column = |place: u64| match place.saturating_sub(start) {
                0 => 0,
                ahead if ahead > (len - 1) * stride => len,
                ahead => ahead.div_ceil(stride),
            };
            let from = column(held.start).max(values.start.saturating_sub(row * len));
            let to = column(held.end).min(values.end - row * len);
            if from < to {
                rows.push(Row {
                    to: (row * len + from - values.start) as usize,
                    from: (start + from * stride - held.start) as usize,
                    len: (to - from) as usize,
                });
            }
            if rows.len() == TILE {
                self.copy(&mut rows, stride as usize, bytes, out);
            }
            for (index, &(size, stride)) in indices.iter_mut().zip(outer).rev() {
                if *index + 1 < size {
                    (*index, start) = (*index + 1, start + stride);
                    break;
                }
                (*index, start) = (0, start - *index * stride);
            }
        }
        self.copy(&mut rows, stride as usize, bytes, out);
    }

    /// Empties `rows`.
    fn copy(&self, rows: &mut Vec<Row>, stride: usize, bytes: &[u8], out: &mut [u8]) {
        fn copy<const WIDTH: usize>(rows: &[Row], stride: usize, bytes: &[u8], out: &mut [u8]) {
            let (values, out) = (bytes.as_chunks::<WIDTH>().0, out.as_chunks_mut::<WIDTH>().0);
            for tile in (0..rows.iter().map(|row| row.len).max().unwrap_or(0)).step_by(TILE) {
                for row in rows {
                    for column in tile..row.len.min(tile + TILE) {
                        out[row.to + column] = values[row.from + column * stride];
                    }
                }
            }
        }
        let copy = [copy::<1>, copy::<2>, copy::<4>, copy::<8>, copy::<16>];
        copy[self.width.ilog2() as usize](rows, stride, bytes, out);
        rows.clear();
    }
}

impl Source for Strided<'_> {
    fn len(&self) -> u64 {
        self.axes.iter().map(|&(size, _)| size).product::<u64>() * self.width
    }

    /// The range holds whole values.
    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let values = range.start / self.width..range.end / self.width;
        // Only the first axis narrows what has to be read.
        let (inner, stride) = (&self.axes[1..], self.axes[0].1);
        let slab: u64 = inner.iter().map(|&(size, _)| size).product();
        let first = values.start / slab * stride;
        let end = values.end.saturating_sub(1) / slab * stride + extent(inner);
        Bytes::compute(range.end - range.start, |out| {
            for held in windows(end.saturating_sub(first), MOST_HELD / self.width) {
                let held = first + held.start..first + held.end;
                let bytes = self.source.read(held.start * self.width..held.end * self.width)?;
                self.gather(&values, held, &bytes, out);
            }
            Ok(())
        })
    }
}

/// The values from an array's first to its last. It saturates.
pub(crate) fn extent(axes: &[Axis]) -> u64 {
    let reach = |&(size, stride): &Axis| size.saturating_sub(1).saturating_mul(stride);
    axes.iter().map(reach).fold(1, u64::saturating_add)
}

/// The axes of an array in row-major order.
pub(crate) fn row_major(shape: &[u64]) -> Vec<Axis> {
    let stride = |axis: usize| shape[axis + 1..].iter().product();
    shape.iter().enumerate().map(|(axis, &size)| (size, stride(axis))).collect()
}
