//! Putting restored files in their place.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::RestoreOptions;
use super::names::Target;
use crate::formats::{Name, size_of_target, write_at};
use crate::output::{OutputFile, OutputFolder};
use crate::threads::parallel;
use crate::{Error, Result};

/// Returns the size of what was written.
pub(super) fn write_targets(
    targets: &[Target<'_>],
    is_folder: bool,
    dst: &Path,
    inputs: &[PathBuf],
    options: &RestoreOptions,
) -> Result<u64> {
    let progress = &options.progress;
    progress.start(targets.iter().map(|target| size_of_target(&target.files)).sum::<Result<_>>()?);
    let write = |target: &Target<'_>, file: &std::fs::File, path: &Path| {
        write_at(&target.files, file, progress).map_err(|error| match error {
            Error::Write(source) => Error::io(path)(source),
            error => error,
        })?;
        progress.check()?;
        Ok(file.metadata().map_err(Error::io(path))?.len())
    };
    if !is_folder {
        let output = OutputFile::create(dst, options.force, inputs)?;
        let size = write(&targets[0], output.file(), dst)?;
        return output.commit().map(|()| size);
    }
    let paths = targets.iter().map(|target| target.path.clone()).collect();
    let output = OutputFolder::create(dst, paths, options.force, inputs)?;
    refuse_older_weights(targets, dst)?;
    let sizes = parallel::map(targets.iter().collect(), |target| {
        write(target, &output.add(&target.path)?, &dst.join(&target.path))
    })?;
    output.commit().map(|()| sizes.iter().sum())
}

/// Refuses to leave a file in the folder that loaders would take in place of the restored weights.
fn refuse_older_weights(targets: &[Target<'_>], dst: &Path) -> Result<()> {
    let rank = |path: &Path| {
        let name = Name::parse(path.file_name()?.as_encoded_bytes());
        Some(((path.parent()?.to_owned(), name.converted_stem()), name.preference()?))
    };
    let mut first = HashMap::new();
    for (model, preference) in targets.iter().filter_map(|target| rank(&target.path)) {
        first.entry(model).and_modify(|best| *best = preference.min(*best)).or_insert(preference);
    }
    let restored: HashSet<_> = targets.iter().map(|target| &target.path).collect();
    for folder in first.keys().map(|(folder, _)| folder).collect::<HashSet<_>>() {
        for entry in dst.join(folder).read_dir().into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            let is_preferred = rank(&path)
                .is_some_and(|(model, own)| first.get(&model).is_some_and(|&best| own < best));
            if is_preferred && !restored.contains(&path) {
                let reason =
                    "it would stay, and be loaded in place of the restored weights; move it first";
                return Err(Error::Output { path: entry.path(), reason: reason.into() });
            }
        }
    }
    Ok(())
}
