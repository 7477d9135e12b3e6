//! From weights to multiples of their steps, and back.

use std::marker::PhantomData;

use super::head::Head;
use super::kernels;
use super::rows::{self, Segment, Segments, by_column, vectors};
use crate::Dtype;
use crate::simd::{self, Float, Kernel, LANES, Simd, with_float};
use crate::tensor::Layout;

/// How far ahead of the loads memory is requested, in bytes.
const PREFETCH: usize = 4096;

type Vectors<'a> = Option<&'a [[f32; LANES]]>;

pub(super) struct Transform {
    dtype: Dtype,
    /// The whole tensor counts as one row if nothing differs by row or column.
    row_len: u64,
    /// One for each row, or one for all.
    steps: Vec<f32>,
    factors: Option<Vec<f32>>,
    means: Option<Vec<f32>>,
    /// The largest magnitude that a point of 16 bits can have in its column, in steps.
    reach: f32,
    pub kernels: bool,
}

impl Transform {
    pub fn new(head: &Head, layout: Layout) -> Self {
        let step =
            |factor| ((f64::from(head.step) * factor) as f32).clamp(f32::from_bits(1), f32::MAX);
        let plain =
            head.row_factors.is_none() && head.column_factors.is_none() && head.means.is_none();
        let factors = head.column_factors.as_ref().map(|all| by_column(all.powers(|f| f as f32)));
        let means = head.means.as_ref().map(|means| by_column(means.iter()));
        let largest = |all: &Option<Vec<f32>>| {
            let bits = all.iter().flatten().map(|value| value.abs().to_bits());
            f32::from_bits(bits.fold(1_f32.to_bits(), u32::max))
        };
        Self {
            dtype: layout.dtype,
            row_len: if plain { layout.len } else { layout.row_len },
            steps: head
                .row_factors
                .as_ref()
                .map_or(vec![head.step], |rows| rows.powers(step).collect()),
            reach: (largest(&means) - f32::from(i16::MIN)) * largest(&factors),
            factors,
            means,
            kernels: head.kernels,
        }
    }

    pub fn segments(&self, start: u64, len: usize) -> Segments {
        Segments::new(self.row_len, start, len)
    }

    #[inline(always)]
    pub fn step(&self, row: u64) -> f32 {
        *self.steps.get(row as usize).unwrap_or(&self.steps[0])
    }

    /// The factors on the step, [`by_column`].
    pub fn factors(&self) -> Option<&[f32]> {
        self.factors.as_deref()
    }

    /// The factors and the means of `len` columns from `first` on.
    #[inline(always)]
    fn columns(&self, first: usize, len: usize) -> (Vectors<'_>, Vectors<'_>) {
        let part = |all| vectors(all, first, len);
        (self.factors().map(part), self.means.as_deref().map(part))
    }

    /// Measures the weights from number `start` on in steps, and returns their sum of squares.
    /// `out` is longer by a vector, which is left unspecified.
    pub fn forward(&self, start: u64, weights: &[u8], out: &mut [f32]) -> f64 {
        let energy = with_float!(self.dtype, T => {
            simd::run(Forward::<T> { transform: self, start, weights, out, float: PhantomData })
        });
        if self.kernels {
            let whole = kernels::whole(start, weights.len() / self.dtype.size());
            kernels::transform(&mut out[whole], false);
        }
        energy
    }

    /// Undoes [`Self::forward`] but for the kernels. `values` is longer than `out` by a vector.
    pub fn backward<P: Point>(&self, start: u64, values: &[P], out: &mut [u8]) {
        with_float!(self.dtype, T => {
            simd::run(Backward::<T, P> { transform: self, start, values, out, float: PhantomData });
        });
    }
}

struct Forward<'a, T> {
    transform: &'a Transform,
    start: u64,
    weights: &'a [u8],
    out: &'a mut [f32],
    float: PhantomData<T>,
}

impl<T: Float> Kernel for Forward<'_, T> {
    type Output = f64;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> f64 {
        let Self { transform, start, weights, out, .. } = self;
        let mut energy = 0.0;
        for Segment { row, column, values } in transform.segments(start, weights.len() / T::SIZE) {
            let (step, len) = (transform.step(row), values.len());
            let (factors, means) = transform.columns(column, len);
            // The last vector runs into the next segment, which then overwrites it.
            let out = &mut out[values.start..].as_chunks_mut().0[..len.div_ceil(LANES)];
            let weights = &weights[values.start * T::SIZE..];
            let (mut squares, mut square) = (s.splat(0.0), s.splat(0.0));
            for (number, out) in out.iter_mut().enumerate() {
                simd::prefetch(weights, number * T::VECTOR + PREFETCH);
                let weight = match number < weights.len() / T::VECTOR {
                    true => T::load(s, weights, number),
                    false => T::load_partial(s, &weights[number * T::VECTOR..]),
                };
                // A subnormal step has no inverse to multiply by.
                let mut value = s.div(weight, s.splat(step));
                (squares, square) = (s.add(squares, square), s.mul(value, value));
                if let Some(factors) = factors {
                    value = s.div(value, s.load(&factors[number]));
                }
                if let Some(means) = means {
                    value = s.sub(value, s.load(&means[number]));
                }
                *out = s.lanes(value);
            }
            let squares = s.add(squares, rows::first(s, (len - 1) % LANES + 1, square));
            let squares = s.sum(squares);
            energy += f64::from(squares) * f64::from(step) * f64::from(step);
            // Zeros are listed wherever there are means, so a row of them need not cancel its means.
            let is_blank = || weights[..len * T::SIZE].iter().all(|&byte| byte == 0);
            if means.is_some() && squares == 0.0 && is_blank() {
                out.fill([0.0; LANES]);
            }
        }
        energy
    }
}

/// A type in which an entropy coder hands over points.
pub(super) trait Point: Sized {
    const IS_SHORT: bool;

    fn load<S: Simd>(s: S, points: &[Self; LANES]) -> S::F32;
}

impl Point for f32 {
    const IS_SHORT: bool = false;

    #[inline(always)]
    fn load<S: Simd>(s: S, points: &[f32; LANES]) -> S::F32 {
        s.load(points)
    }
}

impl Point for i16 {
    const IS_SHORT: bool = true;

    #[inline(always)]
    fn load<S: Simd>(s: S, points: &[i16; LANES]) -> S::F32 {
        s.to_f32(s.widen_i16(*points))
    }
}

struct Backward<'a, T, P> {
    transform: &'a Transform,
    start: u64,
    values: &'a [P],
    out: &'a mut [u8],
    float: PhantomData<T>,
}

impl<T: Float, P: Point> Kernel for Backward<'_, T, P> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { transform, start, values: all, out, .. } = self;
        for Segment { row, column, values } in transform.segments(start, out.len() / T::SIZE) {
            let step = s.splat(transform.step(row));
            let (factors, means) = transform.columns(column, values.len());
            // The last vector runs into the next segment, which then overwrites it.
            let out = &mut out[values.start * T::SIZE..];
            let points = vectors(all, values.start, values.len());
            macro_rules! weights {
                ($number:expr, $means:expr, $factors:expr) => {{
                    let mut value = P::load(s, &points[$number]);
                    if let Some(means) = $means {
                        value = s.add(value, s.load(&means[$number]));
                    }
                    if let Some(factors) = $factors {
                        value = s.mul(value, s.load(&factors[$number]));
                    }
                    s.mul(value, step)
                }};
            }
            let whole = points.len().min(out.len() / T::VECTOR);
            let outs = (0..whole).zip(out.chunks_exact_mut(T::VECTOR));
            let is_usual =
                P::IS_SHORT && means.is_none() && transform.reach * transform.step(row) < T::MAX;
            // The usual cases have loops of their own, with no branch and nothing to saturate.
            const NONE: Vectors<'_> = None;
            match factors {
                None if is_usual => {
                    for (at, out) in outs {
                        T::store(s, weights!(at, NONE, NONE), out, 0);
                    }
                }
                Some(factors) if is_usual => {
                    for (at, out) in outs {
                        T::store(s, weights!(at, NONE, Some(factors)), out, 0);
                    }
                }
                _ => {
                    for (at, out) in outs {
                        T::store(s, T::saturate(s, weights!(at, means, factors)), out, 0);
                    }
                }
            }
            if whole < points.len() {
                let last = T::saturate(s, weights!(whole, means, factors));
                T::store_partial(s, last, &mut out[whole * T::VECTOR..]);
            }
        }
    }
}
