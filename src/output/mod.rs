//! Outputs that appear whole or not at all, and never in place of an input.

mod file;
mod folder;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub(crate) use file::OutputFile;
pub(crate) use folder::OutputFolder;

use crate::{Error, Result};

/// What the names of unfinished outputs start with.
pub(crate) const UNFINISHED: &str = ".dusq-";
/// The letters and digits that follow it.
const RANDOM_LEN: usize = 6;

/// Whether a file or folder has the name of an unfinished output, as a kill leaves them.
pub(crate) fn is_unfinished(name: &OsStr) -> bool {
    let random = name.as_encoded_bytes().strip_prefix(UNFINISHED.as_bytes());
    random.is_some_and(|random| {
        random.len() == RANDOM_LEN && random.iter().all(u8::is_ascii_alphanumeric)
    })
}

/// A new file with the permissions of the one that it will replace, or else the usual ones.
fn create_like(path: &Path, replaced: &Path) -> io::Result<File> {
    let Some(older) = replaced.symlink_metadata().ok().filter(|older| older.is_file()) else {
        return File::create_new(path);
    };
    let mut options = File::options();
    // No one else may open it before it has them.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.write(true).create_new(true).open(path)?;
    // A file system that has no permissions may refuse, and then has none to keep.
    let _kept = file.set_permissions(older.permissions());
    Ok(file)
}

/// Makes a new name last. Some systems cannot open or sync a folder, and need no such step.
fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Inputs and bases by their real paths.
struct Protected<'a>(HashMap<PathBuf, &'a Path>);

impl<'a> Protected<'a> {
    fn new(inputs: &'a [PathBuf]) -> Self {
        Self(
            inputs
                .iter()
                .filter_map(|input| Some((input.canonicalize().ok()?, &**input)))
                .collect(),
        )
    }

    /// Refuses a path that is one of them or lies inside one. Its folder must exist.
    fn check(&self, path: &Path) -> Result<()> {
        let folder = parent(path).canonicalize().map_err(Error::io(parent(path)))?;
        let real = path.canonicalize().ok();
        if let Some(input) = real.as_ref().and_then(|real| self.0.get(real)) {
            let reason =
                format!("the output is the input or base {input:?}, which is never replaced");
            return Err(refuse(path, reason));
        }
        // `..` leads out of the folder that it is named in.
        let named_in = path.file_name().map(|_| &*folder);
        let mut above = real.as_deref().into_iter().chain(named_in).flat_map(Path::ancestors);
        match above.find_map(|folder| self.0.get(folder)) {
            Some(input) => {
                Err(refuse(path, format!("the output lies inside the input or base {input:?}")))
            }
            None => Ok(()),
        }
    }
}

fn check_absent(path: &Path, force: bool) -> Result<()> {
    if !force && path.symlink_metadata().is_ok() {
        return Err(refuse(path, "the output exists; use `force` to replace it"));
    }
    Ok(())
}

/// Refuses to put a file in place of a folder or a device.
fn check_replaceable(path: &Path) -> Result<()> {
    match path.metadata() {
        Ok(found) if found.is_dir() => {
            Err(refuse(path, "the output is a file, but this folder exists"))
        }
        Ok(found) if !found.is_file() => Err(refuse(path, "it exists and is not a regular file")),
        _ => Ok(()),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn refuse(path: &Path, reason: impl Into<String>) -> Error {
    Error::Output { path: path.to_owned(), reason: reason.into() }
}
