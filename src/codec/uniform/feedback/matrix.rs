//! Small dense matrices, and the one product that feedback needs.
//!
//! A library's product would choose its order of additions, and whether to fuse them, by the CPU.
//! This one gives the same bits everywhere, and so the same archive.

use bytemuck::{cast_slice, cast_slice_mut};
use wide::f32x16;

use crate::simd::{self, Kernel, LANES, Simd};

/// Rows of a product that are summed at a time.
const TILE: usize = 4;

/// Rows lie [`Self::stride`] values apart, and are padded with zeros.
pub(super) struct Matrix {
    rows: usize,
    /// The vectors of a row that are in use.
    width: usize,
    vectors: Vec<f32x16>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let width = columns.div_ceil(LANES);
        Self { rows, width, vectors: vec![f32x16::ZERO; rows.next_multiple_of(TILE) * (width | 1)] }
    }

    /// An odd number of cache lines, so that a column's do not compete for one set of the cache.
    pub fn stride(&self) -> usize {
        (self.width | 1) * LANES
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        cast_slice_mut(&mut self.vectors)
    }

    pub fn row(&self, row: usize) -> &[f32x16] {
        &self.vectors[row * (self.width | 1)..][..self.width]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f32x16] {
        &mut self.vectors[row * (self.width | 1)..][..self.width]
    }

    /// Adds `factor` times row `from` to row `to`.
    pub fn add_row(&mut self, to: usize, factor: f32, from: usize) {
        let [to, from] = [to, from].map(|row| row * (self.width | 1));
        for vector in 0..self.width {
            let term = self.vectors[from + vector] * factor;
            self.vectors[to + vector] += term;
        }
    }

    /// Adds aᵀb.
    pub fn add_product(&mut self, a: &Self, b: &Self) {
        debug_assert!(a.rows == b.rows && self.width == b.width);
        simd::run(AddProduct { out: self, a, b });
    }

    /// aᵀb, where `a` has `rows` columns.
    pub fn product(rows: usize, a: &Self, b: &Self) -> Self {
        let mut product = Self::zeros(rows, b.width * LANES);
        product.add_product(a, b);
        product
    }
}

pub(super) fn dot(a: &[f32x16], b: &[f32x16]) -> f32 {
    a.iter().zip(b).fold(f32x16::ZERO, |sum, (&a, &b)| sum + a * b).to_array().iter().sum()
}

struct AddProduct<'a> {
    out: &'a mut Matrix,
    a: &'a Matrix,
    b: &'a Matrix,
}

impl Kernel for AddProduct<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, s: S) {
        // Two vectors at a time halve the loads, but only AVX-512 has the registers for them.
        let pairs = if align_of::<S::F32>() == size_of::<S::F32>() { self.b.width / 2 } else { 0 };
        for pair in 0..pairs {
            self.add_vectors::<S, 2>(s, 2 * pair);
        }
        for vector in 2 * pairs..self.b.width {
            self.add_vectors::<S, 1>(s, vector);
        }
    }
}

impl AddProduct<'_> {
    /// Adds `N` vectors of each row, from number `first` on.
    #[inline(always)]
    fn add_vectors<S: Simd, const N: usize>(&mut self, s: S, first: usize) {
        let Self { out, a, b } = self;
        let (stride, tiles) = (b.width | 1, out.rows.div_ceil(TILE));
        let (a_stride, a) = (a.stride() / TILE, cast_slice::<_, [f32; TILE]>(&a.vectors));
        let b = &cast_slice::<_, [f32; LANES]>(&b.vectors)[..b.rows * stride];
        let out = cast_slice_mut::<_, [f32; LANES]>(&mut out.vectors);
        assert!(first + N <= stride && tiles <= a_stride);
        for (tile, out) in (0..tiles).zip(out.chunks_exact_mut(TILE * stride)) {
            let mut sums = [[s.splat(0.0); N]; TILE];
            for (a, b) in a.chunks_exact(a_stride).zip(b.chunks_exact(stride)) {
                let b = &b[first..first + N];
                for (sums, &a) in sums.iter_mut().zip(&a[tile]) {
                    for (sum, b) in sums.iter_mut().zip(b) {
                        *sum = s.add(*sum, s.mul(s.splat(a), s.load(b)));
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (out, &sum) in out[row * stride + first..][..N].iter_mut().zip(sums) {
                    *out = s.lanes(s.add(s.load(out), sum));
                }
            }
        }
    }
}
