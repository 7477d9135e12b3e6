//! Sums and medians of samples, the same on every CPU.

use std::cmp::Ordering;

use crate::simd::{self, LANES};

/// The sum of squares, in f64 so that it neither overflows nor underflows.
pub(crate) fn energy(values: &[f32]) -> f64 {
    simd::vectorized(
        #[inline(always)]
        move || {
            let square = |&value: &f32| f64::from(value) * f64::from(value);
            let (groups, rest) = values.as_chunks::<LANES>();
            let mut sums = [0.0; LANES];
            for group in groups {
                sums.iter_mut().zip(group).for_each(|(sum, value)| *sum += square(value));
            }
            sums.into_iter().chain(rest.iter().map(square)).sum()
        },
    )
}

/// The upper median, if there are any values. It reorders them.
pub(crate) fn median<T: Copy>(values: &mut [T], order: impl Fn(&T, &T) -> Ordering) -> Option<T> {
    quantile(values, 0.5, order)
}

/// The value that a `share`, under 1, of them come before, if there are any. It reorders them.
pub(crate) fn quantile<T: Copy>(
    values: &mut [T],
    share: f64,
    order: impl Fn(&T, &T) -> Ordering,
) -> Option<T> {
    let place = (share * values.len() as f64) as usize;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(place, order).1)
}
