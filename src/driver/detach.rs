//! Making a link of a chain of deltas stand alone.

use std::path::{Path, PathBuf};

use crate::archive::write_detached;
use crate::formats::Reading;
use crate::output::OutputFile;
use crate::{Progress, Result};

/// What [`detach`] did.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Detached {
    /// The archive's size before.
    pub input_bytes: u64,
    /// Its size now.
    pub output_bytes: u64,
    /// The bases that it needed, nearest first. There are none if it was no delta.
    pub bases: Vec<String>,
}

/// Rewrites the delta at `path` so that it needs no base. It decodes to the same bytes as before, so
/// the deltas that were made on it still restore. It is replaced whole or not at all.
///
/// Its bases are found beside it under the names that were recorded, or among `bases`.
pub fn detach(path: impl AsRef<Path>, bases: &[PathBuf], progress: &Progress) -> Result<Detached> {
    let (path, reading) =
        (path.as_ref(), Reading { progress: progress.clone(), ..Reading::default() });
    let link = reading.open_archive(path)?;
    let input_bytes = link.stored_bytes();
    if link.base_name().is_none() {
        return Ok(Detached { input_bytes, output_bytes: input_bytes, bases: Vec::new() });
    }
    let decoded = reading.open_base(&[&[path.to_owned()], bases].concat())?;
    let (mut chain, mut needed) = (vec![link], Vec::new());
    for base in &decoded.origins[1..] {
        needed.push(base.to_string_lossy().into_owned());
        // The last may be a checkpoint, whose tensors cannot be stacked on.
        let Ok(archive) = reading.open_archive(base) else { break };
        chain.push(archive);
    }
    let mut output = OutputFile::create(path, true, &decoded.origins[1..])?;
    let output_bytes = write_detached(&chain, &decoded, &mut output, progress)?;
    // Some systems do not replace a file that is open.
    drop((chain, decoded));
    output.commit().map(|()| Detached { input_bytes, output_bytes, bases: needed })
}
