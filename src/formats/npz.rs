//! NumPy's `.npz`: a zip file of `.npy` members.

use super::file::Input;
use super::zipped::Zip;
use super::{File, Purpose, npy, plain, verbatim};
use crate::Result;
use crate::tensor::manifest::FileKind;
use crate::threads::parallel;

pub(super) fn is_npz(zip: &Zip<'_>) -> bool {
    zip.members.is_empty() || zip.members.iter().any(|member| member.name.ends_with(".npy"))
}

pub(super) fn read(input: &Input<'_>, zip: &Zip<'_>) -> Result<Vec<File<'static>>> {
    let Input { path, reading, .. } = input;
    if zip.members.is_empty() {
        return Ok(vec![input.file(FileKind::Plain, vec![plain(input.source.clone())])]);
    }
    let is_verbatim = reading.purpose == Purpose::Verbatim;
    // Deflating the arrays again would give other bytes.
    if is_verbatim && zip.members.iter().any(|member| member.stored.is_none()) {
        return Ok(verbatim::files(input, Vec::new(), Vec::new()));
    }
    let files = parallel::map(zip.members.iter().collect(), |member| {
        let source = zip.read(member, input.spill, &reading.progress)?;
        let pieces = match member.name.strip_suffix(".npy") {
            Some(name) => npy::read(&path.join(name), name, &source)?,
            None => vec![plain(source)],
        };
        let kind =
            if member.stored.is_some() { FileKind::NpzStored } else { FileKind::NpzDeflated };
        Ok(File { member: member.name.clone(), ..input.file(kind, pieces) })
    })?;
    if !is_verbatim {
        return Ok(files);
    }
    // A member's values are its end.
    let placed = files.into_iter().zip(&zip.members).filter_map(|(mut file, member)| {
        let tensor = file.pieces.pop().filter(|(part, _)| part.is_tensor)?;
        Some((member.stored.as_ref()?.end - tensor.0.size(), tensor))
    });
    Ok(verbatim::files(input, placed.collect(), Vec::new()))
}
