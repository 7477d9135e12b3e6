//! Putting restored files in their place.

use std::path::{Path, PathBuf};

use super::names::Target;
use super::{RestoreOptions, write};
use crate::common::error::require;
use crate::formats::File;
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
    progress.start(targets.iter().flat_map(|target| &target.files).map(File::size).sum());
    let write = |target: &Target<'_>, file: &std::fs::File, path: &Path| {
        write::write(&target.files, file, path, progress)?;
        progress.check()?;
        Ok(file.metadata().map_err(Error::io(path))?.len())
    };
    if !is_folder {
        require(targets.len() == 1, "an archive of one file has none or several")?;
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

/// Loaders prefer one file to shards and safetensors to PyTorch's format, so such a file that stays
/// in the folder would be loaded in place of the restored weights.
fn refuse_older_weights(targets: &[Target<'_>], dst: &Path) -> Result<()> {
    const PREFERENCE: [&str; 4] = [
        "model.safetensors",
        "model.safetensors.index.json",
        "pytorch_model.bin",
        "pytorch_model.bin.index.json",
    ];
    for Target { path, .. } in targets {
        let rank = PREFERENCE.iter().position(|&name| path.ends_with(name)).unwrap_or(0);
        for preferred in PREFERENCE[..rank].iter().map(|name| path.with_file_name(name)) {
            if dst.join(&preferred).exists()
                && targets.iter().all(|target| target.path != preferred)
            {
                let reason =
                    "it would stay, and be loaded in place of the restored weights; move it first";
                return Err(Error::Output { path: dst.join(preferred), reason: reason.into() });
            }
        }
    }
    Ok(())
}
