//! Summing the differences between two tensors' values.

use super::Difference;
use crate::codec::{Distortion, Input};
use crate::common::scratch::Scratch;
use crate::common::source::Source;
use crate::simd::{self, LANES};
use crate::tensor::Layout;
use crate::tensor::bulk::Bulk;
use crate::tensor::convert::convert;
use crate::tensor::manifest::Part;
use crate::threads::parallel;
use crate::{Dtype, Element, Progress, Result};

#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub bulk: Distortion,
    distortion: Distortion,
    max_error: f64,
    mismatches: u64,
}

impl Sums {
    pub fn total<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        all.fold(Self::default(), |mut total, sums| {
            total.distortion += sums.distortion;
            total.bulk += sums.bulk;
            Self {
                max_error: total.max_error.max(sums.max_error),
                mismatches: total.mismatches + sums.mismatches,
                ..total
            }
        })
    }

    pub fn difference(&self) -> Difference {
        let Self { distortion, max_error, mismatches, .. } = *self;
        Difference {
            identical: max_error == 0.0 && mismatches == 0,
            sqnr_db: distortion.sqnr(),
            max_error,
            mismatches,
        }
    }
}

pub(super) fn measure(pair: [(&Part, &dyn Source); 2], progress: &Progress) -> Result<Sums> {
    let Some(layout) = pair[0].0.layout() else { return Ok(Sums::default()) };
    let dtypes = pair.map(|(part, _)| part.dtype.storage());
    let reference = Input { layout, source: pair[0].1, progress };
    let sample = if layout.dtype.is_float() { reference.sample(16, 64)? } else { Vec::new() };
    let bulk = Bulk::of(pair[0].0, sample.into_iter());
    let chunks = parallel::map((0..layout.chunk_count()).collect(), |chunk| {
        let read = |side: usize| {
            pair[side].1.read(Layout { dtype: dtypes[side], ..layout }.bytes(layout.chunk(chunk)))
        };
        let (a, b) = (read(0)?, read(1)?);
        progress.advance(a.len() as u64)?;
        if layout.dtype.is_float() {
            return Ok(simd::vectorized(
                #[inline(always)]
                || Measure { dtypes, bulk, values: [&a, &b] }.run(),
            ));
        }
        let size = layout.dtype.size();
        let mismatches = if *a == *b {
            0
        } else {
            a.chunks(size).zip(b.chunks(size)).filter(|(a, b)| a != b).count()
        };
        Ok(Sums { mismatches: mismatches as u64, ..Sums::default() })
    })?;
    Ok(Sums::total(chunks.iter()))
}

/// Sums in f64, which no square of an f32 overflows.
struct Measure<'a> {
    dtypes: [Dtype; 2],
    bulk: Bulk,
    values: [&'a [u8]; 2],
}

impl Measure<'_> {
    #[inline(always)]
    fn run(self) -> Sums {
        if !self.dtypes.contains(&Dtype::F64) {
            let sums = self.sums::<f32, false>();
            if sums.distortion.noise.is_finite() {
                return sums;
            }
        }
        self.sums::<f64, true>()
    }

    /// Converts a strip at a time to `T`. Only if `CAREFUL` are NaN and infinity kept out of sums.
    #[inline(always)]
    fn sums<T: Element + Into<f64>, const CAREFUL: bool>(&self) -> Sums {
        const STRIP: usize = 2048;
        let mut wide = [Scratch::<T>::new(STRIP), Scratch::new(STRIP)];
        let [mut signal, mut noise, mut largest, mut mismatches] = [[0.0; LANES]; 4];
        let [mut bulk_signal, mut bulk_noise] = [[0.0; LANES]; 2];
        let strips = |side: usize| self.values[side].chunks(STRIP * self.dtypes[side].size());
        for (a, b) in strips(0).zip(strips(1)) {
            let len = a.len() / self.dtypes[0].size();
            for ((values, dtype), wide) in [a, b].into_iter().zip(self.dtypes).zip(&mut wide) {
                convert(dtype, values, T::DTYPE, bytemuck::cast_slice_mut(&mut wide[..len]));
                wide[len..].fill(T::zeroed());
            }
            let vectors = wide[0].as_chunks::<LANES>().0.iter().zip(wide[1].as_chunks::<LANES>().0);
            for (a, b) in vectors.take(len.div_ceil(LANES)) {
                for lane in 0..LANES {
                    let (a, b): (f64, f64) = (a[lane].into(), b[lane].into());
                    let finite = !CAREFUL || (a - b).abs() < f64::INFINITY;
                    let (value, error) = if finite { (a, (a - b).abs()) } else { (0.0, 0.0) };
                    signal[lane] += value * value;
                    noise[lane] += error * error;
                    let distance = self.bulk.distance(value);
                    bulk_signal[lane] += distance.map_or(0.0, |distance| distance * distance);
                    bulk_noise[lane] += distance.map_or(0.0, |_| error * error);
                    largest[lane] = if error > largest[lane] { error } else { largest[lane] };
                    if !(finite | (a == b) | (a.is_nan() & b.is_nan())) {
                        mismatches[lane] += 1.0;
                    }
                }
            }
        }
        Sums {
            bulk: Distortion { signal: bulk_signal.iter().sum(), noise: bulk_noise.iter().sum() },
            distortion: Distortion { signal: signal.iter().sum(), noise: noise.iter().sum() },
            max_error: largest.into_iter().fold(0.0, f64::max),
            mismatches: mismatches.iter().sum::<f64>() as u64,
        }
    }
}
