//! The files of an open archive, each of which can be written anywhere.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::names::{self, Target};
use crate::formats::{File, size_of_target, write_in_order};
use crate::{Archive, Progress, Result};

/// A file of an [`Archive`], as it would be restored.
pub struct StoredFile<'a> {
    archive: &'a Archive<'a>,
    target: Target<'a>,
    parts: Vec<Range<usize>>,
}

impl StoredFile<'_> {
    /// Relative, and checked to stay inside any folder that it is joined to.
    pub fn path(&self) -> &Path {
        &self.target.path
    }

    /// Its size in bytes, or `None` for an `.npz` that is zipped anew as it is written.
    pub fn size(&self) -> Result<Option<u64>> {
        let files = &self.target.files;
        (!files[0].kind.is_member()).then(|| size_of_target(files)).transpose()
    }

    /// Whether the archive lists tensors in it.
    pub fn has_tensors(&self) -> bool {
        self.target.files.iter().any(|file| file.tensors().next().is_some())
    }

    /// Whether its tensors are not the model's, but a copy in another format or an optimizer's.
    pub fn is_aside(&self) -> bool {
        self.target.files[0].is_aside
    }

    /// The `__metadata__`, if it is a safetensors file with any.
    pub fn metadata(&self) -> Result<Option<BTreeMap<String, String>>> {
        self.target.files[0].notes()
    }

    /// Decodes it into `out`, from front to back.
    pub fn write_to(&self, out: &mut dyn Write, progress: &Progress) -> Result<()> {
        let parts = self.parts.iter().flat_map(Range::clone);
        let _ahead = self.archive.prefetch_parts(parts.map(|id| (id, 0..u64::MAX)));
        write_in_order(&self.target.files, out, progress)
    }
}

impl Archive<'_> {
    /// Whether it is restored as a folder. Otherwise it has one file.
    pub fn is_folder(&self) -> bool {
        self.manifest.folder
    }

    /// Its files, in order of path. An array that was encoded from memory has none.
    pub fn files(&self) -> Result<Vec<StoredFile<'_>>> {
        let (mut files, mut parts) = (Vec::new(), BTreeMap::<PathBuf, Vec<_>>::new());
        for entry in self.manifest.files.iter().filter(|entry| !entry.path.is_empty()) {
            files.push(File::of(&self.manifest, entry, |id| self.part_source(id)));
            parts.entry(names::relative_path(&entry.path)?).or_default().push(entry.parts.clone());
        }
        let files = names::targets(files)?.into_iter().map(|target| {
            let parts = parts.remove(&target.path).unwrap_or_default();
            StoredFile { archive: self, target, parts }
        });
        Ok(files.collect())
    }

    /// The `__metadata__` of the model's safetensors files, or `None` if none has any. Where they
    /// differ, the last file's value stands.
    pub fn metadata(&self) -> Result<Option<BTreeMap<String, String>>> {
        let mut merged: Option<BTreeMap<_, _>> = None;
        for entry in self.manifest.files.iter().filter(|entry| !entry.is_aside) {
            if let Some(notes) =
                File::of(&self.manifest, entry, |id| self.part_source(id)).notes()?
            {
                merged.get_or_insert_default().extend(notes);
            }
        }
        Ok(merged)
    }
}
