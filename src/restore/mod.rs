//! Writing a checkpoint's files back.

mod names;
mod options;
mod rewrite;
mod side_files;
mod targets;
mod write;

use std::path::{Path, PathBuf};
use std::time::Instant;

pub use options::{RestoreOptions, RestoreReport};
pub use side_files::SideFile;
use targets::write_targets;

use crate::formats::{File, Purpose, Reading, npy};
use crate::tensor::manifest::FileKind;
use crate::{Error, Result};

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
        limits: options.limits(),
        progress: options.progress.clone(),
        ..Reading::default()
    };
    let input_bytes = reading.archive_source(src)?.len();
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
        files = unpack(files, is_folder, scratch.path(), reading, options)?;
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
    let warning = match &format {
        Some(format) if !dst.extension().is_some_and(|end| end.eq_ignore_ascii_case(format)) => {
            Some(format!("Despite its name, it is a .{format} file."))
        }
        None if names_a_file => Some("Despite its name, it is a folder.".into()),
        _ => None,
    };
    let warnings = warning.into_iter().collect();
    Ok(RestoreReport { input_bytes, output_bytes, files, tensors, format, warnings, seconds })
}

/// Restores the files into `scratch`, and reads them as any input is read.
fn unpack(
    files: Vec<File<'_>>,
    is_folder: bool,
    scratch: &Path,
    reading: Reading,
    options: &RestoreOptions,
) -> Result<Vec<File<'static>>> {
    let path = scratch.join("restored");
    write_targets(&names::targets(files)?, is_folder, &path, &[], options)?;
    let purpose = if options.only.is_empty() { Purpose::Convert } else { Purpose::Tensors };
    Ok(Reading { purpose, all_files: true, ..reading }.open(&path, &[])?.into_files())
}

/// Where the command restores the archive `src` by default: beside it, as the folder
/// `NAME.restored`, or as that name with the extension of the file's format.
pub fn restored_path(src: impl AsRef<Path>, options: &RestoreOptions) -> Result<PathBuf> {
    let src = src.as_ref();
    let reading = Reading { limits: options.limits(), ..Reading::default() };
    let manifest = reading.open_archive(src)?.manifest;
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
