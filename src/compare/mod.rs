//! How far two checkpoints' tensors are apart.

use std::collections::HashMap;

use crate::codec::Distortion;
use crate::common::scratch::Scratch;
use crate::common::source::Source;
use crate::simd::StandardFloats;
use crate::simd::{self, LANES};
use crate::tensor::Layout;
use crate::tensor::convert::convert;
use crate::tensor::manifest::{FileEntry, Part};
use crate::threads::parallel;
use crate::{Checkpoint, Dtype, Element, Progress, Result};

/// The result of [`compare`].
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The tensors that both have, in the order of the first.
    pub tensors: Vec<TensorComparison>,
    /// Over all of those.
    pub overall: Difference,
    /// Over those that are not identical.
    pub changed: Difference,
    /// Tensors of the first that the second lacks, or has in another shape or kind of dtype.
    pub only_in_first: Vec<String>,
    /// And the other way round.
    pub only_in_second: Vec<String>,
}

/// One row of a [`Comparison`].
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct TensorComparison {
    /// Its file in the first checkpoint.
    pub file: String,
    /// Its name.
    pub name: String,
    /// How the two differ.
    #[serde(flatten)]
    pub difference: Difference,
}

/// How values differ from reference values.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Whether all values are equal. NaN equals NaN here.
    pub identical: bool,
    /// 10·log₁₀(Σa² / Σ(a − b)²) over finite floats; `None` if they are all equal.
    pub sqnr_db: Option<f64>,
    /// The largest |a − b| over finite floats.
    pub max_error: f64,
    /// Unequal values that have no such distance: NaN, infinity, and dtypes other than floats.
    pub mismatches: u64,
}

/// Compares the tensors of the same name, taking `first` as the reference.
pub fn compare(
    first: &Checkpoint<'_>,
    second: &Checkpoint<'_>,
    progress: &Progress,
) -> Result<Comparison> {
    let _mode = StandardFloats::enter();
    let mut others = HashMap::<&str, Vec<(usize, &FileEntry, &Part)>>::new();
    second
        .manifest
        .tensors()
        .for_each(|tensor| others.entry(&tensor.2.name).or_default().push(tensor));
    let (mut pairs, mut only_in_first) = (Vec::new(), Vec::new());
    let mut paired = vec![false; second.sources.len()];
    for (id, file, part) in first.manifest.tensors() {
        let candidates =
            others.get(&*part.name).into_iter().flatten().filter(|(other_id, _, other)| {
                !paired[*other_id]
                    && other.dtype.converts_to(part.dtype)
                    && other.shape == part.shape
                    && other.transposed == part.transposed
            });
        match candidates
            .min_by_key(|(_, other, _)| (other.path != file.path, other.folder() != file.folder()))
        {
            Some(&(other_id, _, other)) => {
                paired[other_id] = true;
                pairs.push((
                    file,
                    [(part, &*first.sources[id]), (other, &*second.sources[other_id])],
                ));
            }
            None => only_in_first.push(part.name.clone()),
        }
    }
    let unpaired = second.manifest.tensors().filter(|(id, ..)| !paired[*id]);
    let only_in_second = unpaired.map(|(.., part)| part.name.clone()).collect();

    progress.start(pairs.iter().map(|(_, pair)| pair[0].0.size()).sum());
    let sums = parallel::map(pairs.iter().collect(), |(_, pair)| measure(*pair, progress))?;
    let rows = pairs.iter().zip(&sums).map(|((file, pair), sums)| TensorComparison {
        file: String::from_utf8_lossy(&file.path).into_owned(),
        name: pair[0].0.name.clone(),
        difference: sums.difference(),
    });
    Ok(Comparison {
        tensors: rows.collect(),
        overall: Sums::total(sums.iter()).difference(),
        changed: Sums::total(sums.iter().filter(|sums| !sums.difference().identical)).difference(),
        only_in_first,
        only_in_second,
    })
}

#[derive(Clone, Copy, Default)]
struct Sums {
    distortion: Distortion,
    max_error: f64,
    mismatches: u64,
}

impl Sums {
    fn total<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        all.fold(Self::default(), |mut total, sums| {
            total.distortion += sums.distortion;
            Self {
                max_error: total.max_error.max(sums.max_error),
                mismatches: total.mismatches + sums.mismatches,
                ..total
            }
        })
    }

    fn difference(&self) -> Difference {
        let Self { distortion, max_error, mismatches } = *self;
        Difference {
            identical: max_error == 0.0 && mismatches == 0,
            sqnr_db: distortion.sqnr(),
            max_error,
            mismatches,
        }
    }
}

fn measure(pair: [(&Part, &dyn Source); 2], progress: &Progress) -> Result<Sums> {
    let Some(layout) = pair[0].0.layout() else { return Ok(Sums::default()) };
    let dtypes = pair.map(|(part, _)| part.dtype.storage());
    let chunks = parallel::map((0..layout.chunk_count()).collect(), |chunk| {
        let read = |side: usize| {
            pair[side].1.read(Layout { dtype: dtypes[side], ..layout }.bytes(layout.chunk(chunk)))
        };
        let (a, b) = (read(0)?, read(1)?);
        progress.advance(a.len() as u64)?;
        if layout.dtype.is_float() {
            return Ok(simd::vectorized(
                #[inline(always)]
                || Measure { dtypes, values: [&a, &b] }.run(),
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
                    largest[lane] = if error > largest[lane] { error } else { largest[lane] };
                    if !(finite | (a == b) | (a.is_nan() & b.is_nan())) {
                        mismatches[lane] += 1.0;
                    }
                }
            }
        }
        Sums {
            distortion: Distortion { signal: signal.iter().sum(), noise: noise.iter().sum() },
            max_error: largest.into_iter().fold(0.0, f64::max),
            mismatches: mismatches.iter().sum::<f64>() as u64,
        }
    }
}
