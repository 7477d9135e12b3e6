//! The extensions of outputs: the default one, and those that would mislead.

use std::path::{Path, PathBuf};

use super::RestoreOptions;
use super::names::Target;
use crate::formats::{File, Format, Name, Reading, npy, safetensors};
use crate::{Checkpoint, Error, Result};

/// Where the command restores the archive `src` by default: beside it, as the folder
/// `NAME.restored`, or as that name with the extension of the file's format.
pub fn restored_path(src: impl AsRef<Path>, options: &RestoreOptions) -> Result<PathBuf> {
    let src = src.as_ref();
    let reading = Reading { limits: options.limits(), ..Reading::default() };
    let checkpoint = Checkpoint::from(reading.open_archive(src)?);
    let Some(file) = checkpoint.files().into_iter().next().filter(|_| !checkpoint.manifest.folder)
    else {
        return Ok(src.with_extension("restored"));
    };
    let own = match &*file.path {
        [] if file.pieces.iter().all(|(part, _)| npy::can_hold(part.dtype)) => "npy".into(),
        [] => safetensors::FORMAT.extensions[0].into(),
        _ => of(&file),
    };
    let format = Format::of(&file).or(Format::with_extension(&own));
    let is_converted = options.to.is_some()
        || options.rewrites() && format.is_none_or(|format| format.rewrite.is_none());
    let extension = if is_converted { safetensors::FORMAT.extensions[0] } else { &own };
    Ok(src.with_extension(format!("restored.{extension}")))
}

pub(super) fn is_safetensors(path: &[u8]) -> bool {
    let name = Name::parse(path);
    name.is_safetensors() && !name.is_index
}

/// The extension that suits a file. Its stored name is untrusted, so that can only choose among
/// the extensions of weights.
pub(super) fn of(file: &File<'_>) -> String {
    let name = Name::parse(&file.path);
    let suits = |format: &Format| {
        format.extensions.contains(&&*name.extension)
            || name.extension == "bin" && format.rewrite.is_none()
    };
    match Format::of(file) {
        Some(format) if !suits(format) => format.extensions[0].into(),
        _ if name.is_weights() => name.extension,
        _ => "bin".into(),
    }
}

/// Refuses an output whose extension names a format that it will not have. `target` is `None` for
/// a folder.
pub(super) fn check(dst: &Path, target: Option<&Target<'_>>) -> Result<()> {
    let extension = dst.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let Some(named) = Format::with_extension(&extension) else { return Ok(()) };
    let reason = match target.map(|target| &target.files[0]) {
        // Trainers give some of their folders the extensions of PyTorch's files.
        None if named.name == "pytorch" || dst.is_dir() => return Ok(()),
        None => {
            "the output is a folder; with `only` '*', its tensors make one safetensors file".into()
        }
        Some(file) => {
            let own = of(file);
            let format = Format::of(file).or(Format::with_extension(&own));
            if format == Some(named) || Name::parse(&file.path).extension == extension {
                return Ok(());
            }
            let title = format.map_or("the file as it was", |format| format.title);
            format!(
                "the name promises {}, but the output is {title}; end it in .{own}",
                named.title
            )
        }
    };
    Err(Error::Output { path: dst.to_owned(), reason })
}
