//! Checking an archive, and its base if that can be found.

use std::path::{Path, PathBuf};

use crate::formats::{Reading, base_beside};
use crate::{Error, Progress, Result};

/// What [`verify`] checked.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct VerifyReport {
    /// Always true, since damage is an error.
    pub ok: bool,
    /// The number of tensors.
    pub tensors: usize,
    /// The archive's size.
    pub stored_bytes: u64,
    /// The base that a delta was checked against.
    pub base: Option<String>,
    /// The base that a delta needs, if it was neither given nor found.
    pub unchecked_base: Option<String>,
}

/// Decodes all of an archive and writes nothing. A delta is checked against the first of `bases`, or
/// else against the base beside it.
pub fn verify(
    src: impl AsRef<Path>,
    bases: &[PathBuf],
    progress: &Progress,
) -> Result<VerifyReport> {
    let src = src.as_ref();
    let reading = Reading { progress: progress.clone(), ..Reading::default() };
    let archive = reading.open_archive(src)?;
    let needed = archive.base_name().map(str::to_owned);
    let report = VerifyReport {
        ok: true,
        tensors: archive.all_tensors().count(),
        stored_bytes: archive.stored_bytes(),
        base: None,
        unchecked_base: needed.clone(),
    };
    let found =
        needed.as_ref().filter(|_| bases.is_empty()).and_then(|name| base_beside(src, name));
    let bases = if bases.is_empty() { found.as_slice() } else { bases };
    let Some(base) = bases.first().filter(|_| needed.is_some()) else {
        return archive.verify(progress).map(|()| report);
    };
    // A fine-tune's file is often named as its base's was, and its archive then lies beside it.
    let own_file = archive.manifest.files.first().filter(|_| !archive.is_folder());
    let may_be_its_own = found.as_ref().is_some_and(|found| found.with_extension("dusq") == src)
        && own_file.is_some_and(|file| Some(&*file.path) == needed.as_ref().map(String::as_bytes));
    match archive.with_base(reading.open_base(bases)?).verify(progress) {
        Ok(()) => {
            let base = Some(base.to_string_lossy().into_owned());
            Ok(VerifyReport { base, unchecked_base: None, ..report })
        }
        Err(Error::Base(_)) if may_be_its_own => {
            reading.open_archive(src)?.verify(progress).map(|()| report)
        }
        Err(error) => Err(with_found_base(error, found.as_ref())),
    }
}

/// The user did not name a base that was found, so an error about it has to.
pub(super) fn with_found_base(error: Error, found: Option<&PathBuf>) -> Error {
    match (error, found) {
        (Error::Base(reason), Some(found)) => {
            Error::Base(format!("{reason}; {found:?} was tried, and `base` names another"))
        }
        (error, _) => error,
    }
}
