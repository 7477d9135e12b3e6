//! A file that is given alone.

use std::path::Path;
use std::sync::Arc;

use super::input::Session;
use super::mistakes::{failed_download, unknown_weights};
use super::names::listed;
use super::{Fault, Input, Purpose, Reading, refuse};
use crate::common::source::Source;
use crate::formats::kinds::{WHAT_IS_READ, recognise};
use crate::{Checkpoint, Error, Result};

/// If its tensors lie in files beside it, those come too, and make a folder.
pub(super) fn read(
    path: &Path,
    source: Arc<dyn Source>,
    reading: &Reading,
) -> Result<Checkpoint<'static>> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let session = Session::new(reading, false);
    let input = Input::new(&session, path.into(), name.into(), source)?;
    let read = recognise(&input).and_then(|format| match format {
        Some(format) => (format.read)(&input),
        None => {
            failed_download(&input)?;
            Err(Fault::Unreadable(unknown_weights(&input)))
        }
    });
    let takes_any_file = matches!(reading.purpose, Purpose::Lossless | Purpose::Comparison);
    let files = match read {
        Ok(files) => files,
        Err(Fault::Unreadable(_)) if takes_any_file => input.carried_with_mark()?,
        Err(Fault::Unreadable(reason)) => {
            return Err(refuse(path, format!("{reason}; {WHAT_IS_READ}")));
        }
        Err(Fault::Failed(Error::Checkpoint { reason, .. }))
            if takes_any_file && !input.name.is_weights() =>
        {
            input.warn(format_args!("is carried as it is, but {reason}"));
            input.carried_with_mark()?
        }
        Err(Fault::Failed(error)) => return Err(error),
    };
    let others = files.iter().filter(|file| file.path != name);
    let others: Vec<_> = others.map(|file| String::from_utf8_lossy(&file.path).into()).collect();
    if !others.is_empty() {
        let others = listed(&others);
        input.warn(format_args!(
            "needs {others}, so the archive is of a folder that holds them all"
        ));
    }
    let others: Vec<_> = others.iter().map(|other| path.with_file_name(other)).collect();
    let mut warnings = session.warnings();
    warnings
        .extend((!reading.exclude.is_empty()).then(|| "`exclude` applies only to folders.".into()));
    let checkpoint = Checkpoint::from_files(!others.is_empty(), files);
    Ok(Checkpoint { origins: others, warnings, ..checkpoint })
}
