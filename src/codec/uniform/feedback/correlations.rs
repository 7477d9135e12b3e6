//! How errors in different columns of a row cancel, and the order in which columns are quantized.
//!
//! Let x be a row's errors, each times its column's deviation. They do the damage xᵀ(D + LLᵀ)x,
//! where D is diagonal and L has a row for each column. What earlier columns leave for later ones to
//! cancel is then the short vector z = Lᵀx. If the later columns do their best, zᵀMz of damage
//! remains, where M⁻¹ = I + Σ lⱼlⱼᵀ/dⱼ over those columns. M is built up from the last column
//! backwards, as a Kalman filter's covariance is.

use bytemuck::cast_slice_mut;

use super::matrix::{Matrix, dot};
use crate::codec::uniform::head::has_columns;
use crate::codec::uniform::kernels::{self, KERNEL};
use crate::entropy::lanes::Lanes;
use crate::tensor::{CHUNK_LEN, Layout};

/// No column is trusted to be explained by the others but for less than this share of its variance.
/// It also keeps M within the precision of an f32.
const LEAST_OWN_VARIANCE: f32 = 0.01;
/// Columns that are taken into M at a time.
const BLOCK: usize = 16;

#[derive(Debug, PartialEq)]
pub(crate) struct Correlations {
    /// The root of each column's sensitivity, in any one unit.
    deviations: Vec<f32>,
    /// L, by rows.
    factor: Vec<f32>,
    rank: usize,
    /// The diagonal of D.
    own_variances: Vec<f32>,
    /// The number of [`Sets`] in a whole chunk.
    sets: usize,
    /// Whether the weights are 3×3 kernels, which may be transformed before they are quantized.
    pub(in crate::codec::uniform) of_kernels: bool,
}

impl Correlations {
    /// `factor` has a row for each of the `deviations`. `None` if the shape allows no feedback.
    pub fn new(
        shape: &[u64],
        layout: Layout,
        deviations: Vec<f32>,
        mut factor: Vec<f32>,
    ) -> Option<Self> {
        let rank = factor.len() / deviations.len();
        let sets = Sets::of(deviations.len(), layout.len.min(CHUNK_LEN as u64) as usize).count;
        if rank == 0 || sets == 1 || !has_columns(layout) {
            return None;
        }
        let own_variance = |row: &mut [f32]| {
            let shared: f32 = row.iter().map(|value| value * value).sum();
            let shrink = ((1.0 - LEAST_OWN_VARIANCE) / shared).sqrt().min(1.0);
            row.iter_mut().for_each(|value| *value *= shrink);
            (1.0 - shared).max(LEAST_OWN_VARIANCE)
        };
        let own_variances = factor.chunks_mut(rank).map(own_variance).collect();
        let of_kernels = shape.ends_with(&[3, 3]) && deviations.len().is_multiple_of(KERNEL);
        Some(Self { deviations, factor, rank, own_variances, sets, of_kernels })
    }

    /// The share of each column's sensitivity that remains once later columns have cancelled what
    /// they can of its error.
    pub fn remaining(&self) -> Vec<f32> {
        let sets = Sets { count: self.sets, row_len: self.deviations.len() };
        let (mut remaining, mut left) = (self.own_variances.clone(), self.identity());
        for set in sets.in_order().rev() {
            let columns = sets.columns(set);
            let (rows, products) = (self.rows(&columns), self.products(&columns, &left));
            for (at, &column) in columns.iter().enumerate() {
                remaining[column] += dot(rows.row(at), products.row(at)).max(0.0);
            }
            self.take_in(&columns, &mut left);
        }
        if self.of_kernels {
            // The transform gathers less energy where the steps differ within a kernel.
            even_out(&mut remaining);
        }
        remaining
    }

    /// The same for the values as the encoder has them: in steps that have these `factors` by
    /// column, and perhaps with their `kernels` transformed. Their deviations are then all 1.
    pub(super) fn in_steps(&self, factors: Option<&[f32]>, kernels: bool) -> Self {
        let (mut factor, mut own_variances) = (self.factor.clone(), self.own_variances.clone());
        for (column, row) in factor.chunks_mut(self.rank).enumerate() {
            let weight = self.deviations[column] * factors.map_or(1.0, |factors| factors[column]);
            row.iter_mut().for_each(|value| *value *= weight);
            own_variances[column] *= weight * weight;
        }
        if kernels {
            for axis in 0..self.rank {
                let mut values: Vec<_> =
                    factor[axis..].iter().step_by(self.rank).copied().collect();
                kernels::transform(&mut values, false);
                let places = factor[axis..].iter_mut().step_by(self.rank);
                places.zip(values).for_each(|(place, value)| *place = value);
            }
            // A diagonal stays one only if it is even, which it nearly is.
            even_out(&mut own_variances);
        }
        Self { deviations: vec![1.0; own_variances.len()], factor, own_variances, ..*self }
    }

    /// Each set's matrices, in order. The correlations must be [`Self::in_steps`].
    pub(super) fn gains(&self, sets: Sets) -> Vec<Gains> {
        let mut left = self.identity();
        let of_set = |set| {
            let columns = sets.columns(set);
            self.take_in(&columns, &mut left);
            let scale = |column: usize| -1.0 / self.own_variances[column];
            let shifts = Matrix::product(self.rank, &left, &self.transposed(&columns, scale));
            Gains { set, shifts, effects: self.rows(&columns) }
        };
        let mut gains: Vec<_> = sets.in_order().rev().map(of_set).collect();
        gains.reverse();
        gains
    }

    pub(super) fn rank(&self) -> usize {
        self.rank
    }

    /// Turns M for the columns after `columns` into M with them.
    fn take_in(&self, columns: &[usize], left: &mut Matrix) {
        for block in columns.chunks(BLOCK) {
            let (rows, mut products) = (self.rows(block), self.products(block, left));
            let mut scales = [0.0; BLOCK];
            for (at, &column) in block.iter().enumerate() {
                let shared = dot(rows.row(at), products.row(at)).max(0.0);
                scales[at] = -1.0 / (self.own_variances[column] + shared);
                for later in at + 1..block.len() {
                    let overlap = dot(rows.row(later), products.row(at));
                    products.add_row(later, overlap * scales[at], at);
                }
            }
            let mut scaled = Matrix::zeros(block.len(), self.rank);
            for (at, &scale) in scales[..block.len()].iter().enumerate() {
                let row = scaled.row_mut(at).iter_mut().zip(products.row(at));
                row.for_each(|(out, &value)| *out = value * scale);
            }
            left.add_product(&scaled, &products);
        }
    }

    fn identity(&self) -> Matrix {
        let mut identity = Matrix::zeros(self.rank, self.rank);
        let diagonal = identity.stride() + 1;
        identity
            .values_mut()
            .iter_mut()
            .step_by(diagonal)
            .take(self.rank)
            .for_each(|one| *one = 1.0);
        identity
    }

    /// The rows of LM for `columns`.
    fn products(&self, columns: &[usize], left: &Matrix) -> Matrix {
        Matrix::product(columns.len(), &self.transposed(columns, |_| 1.0), left)
    }

    /// The rows of L for `columns`.
    fn rows(&self, columns: &[usize]) -> Matrix {
        let mut rows = Matrix::zeros(columns.len(), self.rank);
        for (at, &column) in columns.iter().enumerate() {
            cast_slice_mut(rows.row_mut(at))[..self.rank].copy_from_slice(self.row(column));
        }
        rows
    }

    /// The same as columns, each times its `scale`.
    fn transposed(&self, columns: &[usize], scale: impl Fn(usize) -> f32) -> Matrix {
        let mut transposed = Matrix::zeros(self.rank, columns.len());
        let (stride, values) = (transposed.stride(), transposed.values_mut());
        for (at, &column) in columns.iter().enumerate() {
            let (rows, scale) = (values.chunks_exact_mut(stride), scale(column));
            rows.zip(self.row(column)).for_each(|(row, value)| row[at] = value * scale);
        }
        transposed
    }

    fn row(&self, column: usize) -> &[f32] {
        &self.factor[column * self.rank..][..self.rank]
    }
}

/// Gives each kernel's columns their mean.
fn even_out(columns: &mut [f32]) {
    for kernel in columns.as_chunks_mut::<KERNEL>().0 {
        *kernel = [kernel.iter().sum::<f32>() / KERNEL as f32; KERNEL];
    }
}

/// What feedback needs for one set of columns.
pub(super) struct Gains {
    pub set: usize,
    /// Its transpose turns z into the shift of each column's value.
    pub shifts: Matrix,
    /// Its transpose turns the columns' errors into their part of z.
    pub effects: Matrix,
}

/// Columns that are quantized together. A trellis runs along a lane, and must see all of it. So
/// columns that share a lane share a set: set `g` has columns `g`, `g + count`, and so on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sets {
    /// A power of two that divides both the lanes and the row's length.
    pub count: usize,
    pub row_len: usize,
}

impl Sets {
    /// For a chunk of `len` values.
    pub fn of(row_len: usize, len: usize) -> Self {
        Self { count: Lanes::of(len).count.min(1 << row_len.trailing_zeros()), row_len }
    }

    /// With their numbers' bits reversed. A short last chunk has fewer sets, each the union of some
    /// that follow each other in this order, so that the same steps suit it.
    fn in_order(self) -> impl DoubleEndedIterator<Item = usize> {
        let unused = usize::BITS - self.count.ilog2();
        (0..self.count).map(move |turn| turn.reverse_bits().unbounded_shr(unused))
    }

    fn columns(self, set: usize) -> Vec<usize> {
        (set..self.row_len).step_by(self.count).collect()
    }
}
