//! What an archive holds beside tensors, for loaders that restore nothing to disk.

use std::collections::HashSet;
use std::path::PathBuf;

use super::StoredFile;
use super::names::relative_path;
use crate::tensor::manifest::FileKind;
use crate::{Archive, Progress, Result};

/// A file of an [`Archive`] that is not read by way of its tensors, such as `config.json`.
pub struct SideFile<'a> {
    /// Relative, and checked to stay inside any folder that it is joined to.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it is a file of the model whose tensors are not all among [`Archive::tensors`].
    pub hides_tensors: bool,
    file: StoredFile<'a>,
}

impl SideFile<'_> {
    /// Decodes it.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.write_to(&mut bytes, &Progress::default()).map(|()| bytes)
    }
}

impl Archive<'_> {
    /// The files in which [`Self::tensors`] lists no tensors, or not all.
    pub fn side_files(&self) -> Result<Vec<SideFile<'_>>> {
        let entries = || self.manifest.files.iter().filter(|file| !file.is_aside);
        let of_kind = |kind: fn(FileKind) -> bool| {
            let paths = entries().filter(|file| kind(file.kind) && !file.path.is_empty());
            paths.map(|file| relative_path(&file.path)).collect::<Result<HashSet<_>>>()
        };
        let marked = of_kind(|kind| kind == FileKind::Views)?;
        let spliced = of_kind(|kind| kind == FileKind::Spliced)?;
        let plain = of_kind(|kind| kind == FileKind::Plain)?;
        let mut side_files = Vec::new();
        for file in self.files()? {
            let path = file.path().to_owned();
            // The mark is on every plain file whose tensors are listed, so there it hides nothing.
            let hides_tensors =
                marked.contains(&path) && (spliced.contains(&path) || !file.has_tensors());
            let has_none =
                !file.has_tensors() && (plain.contains(&path) || spliced.contains(&path));
            if (hides_tensors || has_none || file.is_aside())
                && let Some(size) = file.size()?
            {
                side_files.push(SideFile { path, size, hides_tensors, file });
            }
        }
        Ok(side_files)
    }
}
