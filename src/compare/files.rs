//! The files of two checkpoints, apart from their tensors.

use std::collections::BTreeSet;

use crate::formats::{Contents, File, by_path, windows};
use crate::tensor::manifest::FileKind;
use crate::threads::parallel;
use crate::{Checkpoint, Progress, Result};

const WINDOW_BYTES: u64 = 4 << 20;

/// How the files of two folders differ. Two single files count as having the same name.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct FileComparison {
    /// The paths that the second lacks.
    pub only_in_first: Vec<String>,
    /// And the other way round.
    pub only_in_second: Vec<String>,
    /// The files without tensors that both have, but with other bytes.
    pub unequal: Vec<String>,
}

pub(super) fn compare(
    first: &Checkpoint<'_>,
    second: &Checkpoint<'_>,
    progress: &Progress,
) -> Result<FileComparison> {
    let mut comparison = FileComparison::default();
    let is_written = |file: &File<'_>| file.kind != FileKind::Views;
    let mine = by_path(first.files().into_iter().filter(is_written));
    let theirs = by_path(second.files().into_iter().filter(is_written));
    let pairs: Vec<_> = if first.manifest.folder || second.manifest.folder {
        comparison.only_in_first = paths(first).difference(&paths(second)).cloned().collect();
        comparison.only_in_second = paths(second).difference(&paths(first)).cloned().collect();
        mine.iter().filter_map(|(path, files)| Some((files, theirs.get(path)?))).collect()
    } else {
        mine.values().zip(theirs.values()).collect()
    };
    for pair in pairs {
        let ([a], [b]) = (&pair.0[..], &pair.1[..]) else { continue };
        if a.tensors().chain(b.tensors()).next().is_none() && !have_same_bytes(a, b, progress)? {
            comparison.unequal.push(String::from_utf8_lossy(&a.path).into_owned());
        }
    }
    Ok(comparison)
}

/// With those that reading the folder left out.
fn paths(checkpoint: &Checkpoint<'_>) -> BTreeSet<String> {
    let paths = checkpoint
        .manifest
        .files
        .iter()
        .map(|file| String::from_utf8_lossy(&file.path).into_owned());
    paths.chain(checkpoint.left_out.iter().cloned()).collect()
}

fn have_same_bytes(a: &File<'_>, b: &File<'_>, progress: &Progress) -> Result<bool> {
    let (a, b) = (Contents::of(a)?.into_source(), Contents::of(b)?.into_source());
    if a.len() != b.len() {
        return Ok(false);
    }
    let equal = parallel::map(windows(a.len(), WINDOW_BYTES).collect(), |window| {
        progress.check()?;
        Ok(*a.read(window.clone())? == *b.read(window)?)
    })?;
    Ok(!equal.contains(&false))
}
