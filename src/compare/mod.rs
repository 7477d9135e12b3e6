//! How far two checkpoints' tensors are apart.

mod files;
mod sums;

use std::collections::{HashMap, HashSet};

pub use files::FileComparison;

use self::sums::{Sums, measure};
use crate::simd::StandardFloats;
use crate::tensor::manifest::{FileEntry, Part};
use crate::threads::parallel;
use crate::{Checkpoint, Progress, Result, WorstTensor};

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
    /// The tensor that differs most, if any floats differ.
    pub worst: Option<WorstTensor>,
    /// Tensors of the first that the second lacks, or has in another shape or kind of dtype.
    pub only_in_first: Vec<String>,
    /// And the other way round.
    pub only_in_second: Vec<String>,
    /// How their other files differ.
    pub files: FileComparison,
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
    /// As in [`WorstTensor`]; `None` if the bulk is unchanged.
    pub bulk_sqnr_db: Option<f64>,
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
    // A tensor's namesake in a copy of the model must not take the place of its counterpart.
    let paths: HashSet<_> = first.manifest.files.iter().map(|file| &file.path).collect();
    let (mut pairs, mut only_in_first) = (Vec::new(), Vec::new());
    let mut paired = vec![false; second.sources.len()];
    for (id, file, part) in first.manifest.tensors() {
        let candidates = others.get(&*part.name).into_iter().flatten().filter(
            |(other_id, other_file, other)| {
                !paired[*other_id]
                    && (other_file.path == file.path
                        || !other_file.is_aside
                        || !paths.contains(&other_file.path))
                    && other.dtype.converts_to(part.dtype)
                    && other.shape == part.shape
                    && other.transposed == part.transposed
            },
        );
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
        bulk_sqnr_db: sums.bulk.sqnr(),
    });
    let changed =
        pairs.iter().zip(&sums).filter_map(|(pair, sums)| Some((pair, sums.bulk.sqnr()?)));
    let worst = changed.min_by(|(_, a), (_, b)| a.total_cmp(b));
    Ok(Comparison {
        worst: worst.map(|((file, pair), sqnr)| WorstTensor::new((file, pair[0].0), sqnr)),
        tensors: rows.collect(),
        overall: Sums::total(sums.iter()).difference(),
        changed: Sums::total(sums.iter().filter(|sums| !sums.difference().identical)).difference(),
        only_in_first,
        only_in_second,
        files: files::compare(first, second, progress)?,
    })
}
