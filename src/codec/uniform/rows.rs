//! Chunks are not aligned to rows, so work that depends on the row goes a segment at a time.

use std::ops::Range;

use crate::simd::{self, Kernel, LANES, Simd};

/// The part of one row that lies in a range of values.
pub(super) struct Segment {
    pub row: u64,
    pub column: usize,
    /// Counted from the start of the range.
    pub values: Range<usize>,
}

/// The segments of the `len` values from number `start` on.
#[derive(Clone)]
pub(super) struct Segments {
    row_len: u64,
    row: u64,
    column: u64,
    left: Range<usize>,
}

impl Segments {
    pub fn new(row_len: u64, start: u64, len: usize) -> Self {
        Self { row_len, row: start / row_len, column: start % row_len, left: 0..len }
    }

    /// How many there are, of a range that is not empty.
    pub fn total(&self) -> u64 {
        (self.column + self.left.len() as u64).div_ceil(self.row_len)
    }
}

impl Iterator for Segments {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        let len = (self.row_len - self.column).min(self.left.len() as u64) as usize;
        let values = self.left.start..self.left.start + len;
        let segment = Segment { row: self.row, column: self.column as usize, values };
        (self.row, self.column, self.left.start) = (self.row + 1, 0, segment.values.end);
        (len > 0).then_some(segment)
    }
}

/// One number a column, and a vector more, so that loops can run past the end of a row.
pub(super) fn by_column<T: Copy + Default>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.chain([T::default(); LANES]).collect()
}

/// The vectors that cover `len` of `values` from `start` on. The last may run past them.
#[inline(always)]
pub(super) fn vectors<T>(values: &[T], start: usize, len: usize) -> &[[T; LANES]] {
    &values[start..].as_chunks().0[..len.div_ceil(LANES)]
}

/// `values` with the lanes from number `count` on cleared.
#[inline(always)]
pub(super) fn first<S: Simd>(s: S, count: usize, values: S::F32) -> S::F32 {
    const MASKS: &[i32] = [[-1; LANES], [0; LANES]].as_flattened();
    s.with_bits(s.and(s.bits(values), s.read(MASKS, LANES.saturating_sub(count))))
}

/// Each segment's sum of magnitudes, weighted [`by_column`]. `values` is padded by a vector.
pub(super) fn sums(segments: Segments, values: &[f32], weights: Option<&[f32]>) -> Vec<f32> {
    simd::run(Sums { segments, values, weights })
}

struct Sums<'a> {
    segments: Segments,
    values: &'a [f32],
    weights: Option<&'a [f32]>,
}

impl Kernel for Sums<'_> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Vec<f32> {
        let mut sums = Vec::with_capacity(self.segments.total() as usize);
        for Segment { column, values, .. } in self.segments {
            let len = values.len();
            let terms = vectors(self.values, values.start, len);
            let weights = self.weights.map(|weights| vectors(weights, column, len));
            // Each term is added a turn late, so that the last can be cut to the segment's end.
            let (mut sum, mut term) = (s.splat(0.0), s.splat(0.0));
            for (number, next) in terms.iter().enumerate() {
                (sum, term) = (s.add(sum, term), s.abs(s.load(next)));
                if let Some(weights) = weights {
                    term = s.mul(term, s.load(&weights[number]));
                }
            }
            sums.push(s.sum(s.add(sum, first(s, (len - 1) % LANES + 1, term))));
        }
        sums
    }
}
