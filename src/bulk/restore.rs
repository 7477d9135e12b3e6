//! Restoring or checking many archives.

use std::path::{Path, PathBuf};

use super::journal::{Journal, Lineage};
use super::{Outcome, Status, names, schedule, stamp};
use crate::{Error, Progress, RestoreOptions, RestoreReport, Result, VerifyReport, restored_path};

/// Restores each archive into `folder`, under its own name, or else where
/// [`restored_path`] says.
pub fn decompress(
    archives: &[impl AsRef<Path>],
    folder: Option<&Path>,
    options: &RestoreOptions,
) -> Result<Vec<Outcome<RestoreReport>>> {
    if let Some(folder) = folder {
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
    }
    let named = names::jobs(archives, folder, |archive| {
        let beside = restored_path(archive, options)?;
        Ok(if folder.is_some() { without_mark(archive, &beside) } else { beside })
    })?;
    let jobs: Vec<_> = named.iter().flat_map(|(_, job)| job).collect();
    let progress = Progress::default();
    let essence = RestoreOptions { force: false, no_mmap: false, progress, ..options.clone() };
    let essence = RestoreOptions { base: Vec::new(), max_size: None, ..essence };
    let journal = Journal::read(&jobs, stamp::of_options(&essence), options.force);

    options.progress.start(jobs.iter().map(|job| job.stamp.bytes).sum());
    let sized = jobs.into_iter().map(|job| (job.stamp.bytes, job));
    let statuses = schedule::run(sized, &options.progress, |job, progress| {
        let restore = || {
            let options = RestoreOptions { progress, ..options.clone() };
            let report = crate::decompress(job.input, &job.output, &options)?;
            journal.add(job, None, Lineage::default()).map(|()| report)
        };
        Status::from(journal.is_done(job, None).and_then(|done| (!done).then(restore).transpose()))
    })?;
    Ok(Outcome::of_all(named, statuses))
}

/// `NAME.restored.EXTENSION` as `NAME.EXTENSION`, since no original is in the way.
fn without_mark(archive: &Path, beside: &Path) -> PathBuf {
    if beside == archive.with_extension("restored") {
        return beside.with_extension("");
    }
    beside.with_extension("").with_extension(beside.extension().unwrap_or_default())
}

/// Checks each archive as [`verify`](crate::verify) does. None is ever skipped.
pub fn verify(
    archives: &[impl AsRef<Path>],
    bases: &[PathBuf],
    progress: &Progress,
) -> Result<Vec<Outcome<VerifyReport>>> {
    let sized = archives.iter().map(AsRef::as_ref);
    let sized: Vec<_> = sized.map(|path| (path.metadata().map_or(0, |m| m.len()), path)).collect();
    progress.start(sized.iter().map(|(size, _)| size).sum());
    schedule::run(sized, progress, |archive, progress| {
        let status = crate::verify(archive, bases, &progress).map(Some).into();
        Outcome { input: archive.to_owned(), output: None, status }
    })
}
