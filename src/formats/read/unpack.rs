//! A restored container as files that can hold other tensors than they do.

use std::path::PathBuf;

use super::input::Session;
use super::{Fault, Input, Purpose, Reading, converted_path};
use crate::formats::kinds::recognise;
use crate::formats::{Contents, File, Format, safetensors};
use crate::tensor::manifest::FileKind;
use crate::{Error, Progress, Result};

/// Takes the entries of one path, and gives files that [`Format::rewrite`] takes: as they are, or
/// the members of an `.npz`, or safetensors. A file without tensors stays as it is.
pub(crate) fn unpack(files: Vec<File<'static>>, progress: &Progress) -> Result<Vec<File<'static>>> {
    let is_marked = files.iter().any(|file| file.kind == FileKind::Views);
    let Some(file) = files.iter().find(|file| file.kind != FileKind::Views) else {
        return Ok(files);
    };
    if !is_marked && (file.kind != FileKind::Spliced || file.tensors().next().is_none()) {
        return Ok(files);
    }
    if !is_marked && Format::of(file).is_none_or(|format| !format.has_views) {
        let pieces = safetensors::assemble(file.tensors().cloned().collect(), None)?;
        return Ok(vec![File::new(converted_path(&file.path), FileKind::Safetensors, pieces)]);
    }
    let purpose = Purpose::Conversion;
    let reading = Reading { purpose, progress: progress.clone(), ..Reading::default() };
    let session = Session::new(&reading, false);
    let path = PathBuf::from(&*String::from_utf8_lossy(&file.path));
    let input = Input::new(&session, path, file.path.clone(), Contents::of(file)?.into_source())?;
    let read =
        recognise(&input).and_then(|format| match format.filter(|format| format.has_views) {
            Some(format) => (format.read)(&input),
            None => Err(Fault::Unreadable("dusq finds no tensors in it".into())),
        });
    read.map_err(|fault| match fault {
        Fault::Unreadable(reason) => Error::InvalidArgument(format!(
            "{:?} can only be restored as it is: {reason}",
            input.path
        )),
        Fault::Failed(error) => error,
    })
}
