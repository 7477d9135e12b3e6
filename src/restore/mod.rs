//! Writing a checkpoint's files back.

mod names;
mod options;
mod rewrite;
mod side_files;
mod write;

use std::path::{Path, PathBuf};
use std::time::Instant;

use names::Target;
pub use options::{RestoreOptions, RestoreReport};
pub use side_files::SideFile;

use crate::checkpoint::{File, Purpose, Reading, npy};
use crate::error::require;
use crate::manifest::FileKind;
use crate::output::{OutputFile, OutputFolder};
use crate::{Archive, Error, Result, parallel};

/// Restores the file or folder in the archive `src` to `dst`, which appears whole or not at all.
///
/// Unless `options.no_mmap`, the inputs are mapped and must not change during the call.
pub fn decompress(
    src: impl AsRef<Path>,
    dst: impl AsRef<Path>,
    options: &RestoreOptions,
) -> Result<RestoreReport> {
    let (started, src, dst) = (Instant::now(), src.as_ref(), dst.as_ref());
    if let Some(dtype) = options.dtype.filter(|dtype| !dtype.is_float()) {
        return Err(Error::InvalidArgument(format!("tensors cannot be converted to {dtype}")));
    }
    let reading = Reading {
        mapped: !options.no_mmap,
        progress: options.progress.clone(),
        ..Reading::default()
    };
    let input_bytes = reading.check_is_archive(src)?;
    let checkpoint = reading.open(src, &options.base)?;
    let inputs = [&checkpoint.origins[..], &options.base].concat();
    let mut is_folder = checkpoint.manifest.folder;
    let mut files = checkpoint.into_files();
    if !is_folder && files.len() == 1 && files[0].path.is_empty() {
        files = vec![rewrite::give_a_format(files.remove(0))?];
    }

    // A container that was kept byte for byte has to be unpacked before its tensors can change.
    let scratch;
    if options.rewrites() && files.iter().any(|file| file.kind == FileKind::Views) {
        scratch = tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))?;
        let targets = names::targets(files)?;
        let path = scratch.path().join(
            targets.first().filter(|_| !is_folder).map_or(Path::new("folder"), |only| {
                only.path.file_name().map_or(&*only.path, Path::new)
            }),
        );
        write_targets(&targets, is_folder, &path, &[], options)?;
        let purpose = if options.only.is_empty() { Purpose::Convert } else { Purpose::Tensors };
        let reading = Reading { purpose, all_files: true, ..reading };
        files = reading.open(&path, &[])?.into_files();
    }
    if options.rewrites() {
        files = rewrite::rewrite(files, options)?;
    }
    let names_a_file =
        dst.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"));
    if is_folder && names_a_file && !options.only.is_empty() {
        (is_folder, files) = (false, vec![rewrite::merge(files)?]);
    }

    let tensors = files.iter().flat_map(File::tensors).count();
    let targets = names::targets(files)?;
    let output_bytes = write_targets(&targets, is_folder, dst, &inputs, options)?;
    let format = targets
        .first()
        .filter(|_| !is_folder)
        .map(|only| extension(only.files[0].kind, &only.files[0].path));
    let (files, seconds) = (targets.len(), started.elapsed().as_secs_f64());
    Ok(RestoreReport { input_bytes, output_bytes, files, tensors, format, seconds })
}

/// Where the command restores the archive `src` by default: beside it, as the folder
/// `NAME.restored`, or as that name with the extension of the file's format.
pub fn restored_path(src: impl AsRef<Path>, options: &RestoreOptions) -> Result<PathBuf> {
    let src = src.as_ref();
    Reading::default().check_is_archive(src)?;
    let manifest = Archive::open(src)?.manifest;
    let extension = match manifest.files.first().filter(|_| !manifest.folder) {
        None => return Ok(src.with_extension("restored")),
        Some(file) if file.path.is_empty() => {
            let is_numpy = manifest.parts.iter().all(|part| npy::can_hold(part.dtype));
            extension(if is_numpy { FileKind::Npy } else { FileKind::Safetensors }, &[])
        }
        Some(file) => match extension(file.kind, &file.path) {
            kept if file.kind == FileKind::Plain && options.rewrites() && kept != "npz" => {
                "safetensors".into()
            }
            kept => kept,
        },
    };
    Ok(src.with_extension(format!("restored.{extension}")))
}

fn extension(kind: FileKind, path: &[u8]) -> String {
    match kind {
        FileKind::Safetensors => "safetensors".into(),
        FileKind::Npy => "npy".into(),
        FileKind::NpzStored | FileKind::NpzDeflated => "npz".into(),
        // The stored name is untrusted, and must not choose what kind of file appears.
        FileKind::Plain | FileKind::Views => {
            let path = String::from_utf8_lossy(path).to_ascii_lowercase();
            let known = ["npz", "pt", "pth", "ckpt"]
                .into_iter()
                .find(|&known| path.rsplit('.').next() == Some(known));
            known.unwrap_or("bin").into()
        }
    }
}

/// Returns the size of what was written.
fn write_targets(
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
