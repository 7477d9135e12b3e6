//! Choosing indices by rounding. Like the trellis, it takes values in steps and leaves their
//! squared errors in their place.

use crate::entropy::INDEX_LIMIT;
use crate::simd::{self, Kernel, Simd};

/// Whether every one of `values`, a whole number of vectors, is finite and has an index.
pub(super) fn in_range(values: &[f32]) -> bool {
    simd::run(Largest(values)) < ((INDEX_LIMIT - 1) as f32).to_bits() as i32
}

/// Rounds any number of `values`, and leaves each index less its value in their place.
pub(super) fn signed(values: &mut [f32], indices: &mut [i32]) {
    simd::vectorized(
        #[inline(always)]
        || {
            for (value, index) in values.iter_mut().zip(indices) {
                let point = value.round_ties_even();
                (*value, *index) = (point - *value, point as i32);
            }
        },
    );
}

struct Largest<'a>(&'a [f32]);

impl Kernel for Largest<'_> {
    type Output = i32;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> i32 {
        let mut largest = s.splat_i(0);
        for values in self.0.as_chunks().0 {
            largest = s.max_i(largest, s.bits(s.abs(s.load(values))));
        }
        s.lanes_i(largest).into_iter().fold(0, i32::max)
    }
}

pub(super) struct Round<'a> {
    pub values: &'a mut [f32],
    pub indices: &'a mut [i32],
}

impl Kernel for Round<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        for (values, indices) in
            self.values.as_chunks_mut().0.iter_mut().zip(self.indices.as_chunks_mut().0)
        {
            let index = s.round(s.load(values));
            let error = s.sub(s.load(values), s.to_f32(index));
            (*values, *indices) = (s.lanes(s.mul(error, error)), s.lanes_i(index));
        }
    }
}
