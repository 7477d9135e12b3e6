//! Small dense matrices, and the one product that feedback needs.
//!
//! A library's product would choose its order of additions, and whether to fuse them, by the CPU.
//! This one gives the same bits everywhere, and so the same archive.

use bytemuck::{cast_slice, cast_slice_mut};
use wide::f32x16;

use crate::simd::{self, Kernel, LANES, Simd};

/// Rows of a product that are summed at a time. With AVX2 they fill half the registers.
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

    pub fn from_fn(rows: usize, columns: usize, value: impl Fn(usize, usize) -> f32) -> Self {
        let mut matrix = Self::zeros(rows, columns);
        let stride = matrix.stride();
        for (row, out) in matrix.values_mut().chunks_mut(stride).take(rows).enumerate() {
            (0..columns).zip(out).for_each(|(column, out)| *out = value(row, column));
        }
        matrix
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

    pub fn at(&self, row: usize, column: usize) -> f32 {
        cast_slice(self.row(row))[column]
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
    fn run<S: Simd>(self, s: S) {
        let Self { out, a, b } = self;
        let (stride, tiles) = (b.width | 1, out.rows.div_ceil(TILE));
        let a_rows = cast_slice::<_, [f32; TILE]>(&a.vectors).chunks_exact(a.stride() / TILE);
        let b_rows = cast_slice::<_, [f32; LANES]>(&b.vectors).chunks_exact(stride).take(b.rows);
        let out = cast_slice_mut::<_, [f32; LANES]>(&mut out.vectors);
        for vector in 0..b.width {
            for (tile, out) in out.chunks_exact_mut(TILE * stride).take(tiles).enumerate() {
                let mut sums = [s.splat(0.0); TILE];
                for (a, b) in a_rows.clone().zip(b_rows.clone()) {
                    let b = s.load(&b[vector]);
                    for (sum, &a) in sums.iter_mut().zip(&a[tile]) {
                        *sum = s.add(*sum, s.mul(s.splat(a), b));
                    }
                }
                for (row, sum) in sums.into_iter().enumerate() {
                    let out = &mut out[row * stride + vector];
                    *out = s.lanes(s.add(s.load(out), sum));
                }
            }
        }
    }
}
