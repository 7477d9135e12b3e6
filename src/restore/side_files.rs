//! What an archive holds beside tensors, for loaders that restore nothing to disk.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::names::relative_path;
use crate::formats::safetensors;
use crate::tensor::manifest::FileKind;
use crate::{Archive, Result};

/// A file that an [`Archive`] carries unchanged, such as `config.json`.
pub struct SideFile<'a> {
    /// Relative, and checked to stay inside any folder that it is joined to.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it is a file of weights that `lossless` had to keep as plain bytes, so that its
    /// tensors are not among [`Archive::tensors`].
    pub hides_tensors: bool,
    archive: &'a Archive<'a>,
    parts: std::ops::Range<usize>,
}

impl SideFile<'_> {
    /// Decodes it.
    pub fn read(&self) -> Result<Vec<u8>> {
        let parts = self.parts.clone().map(|id| self.archive.read_part(id));
        Ok(parts.collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Archive<'_> {
    /// The files in which it has no tensors.
    pub fn side_files(&self) -> Result<Vec<SideFile<'_>>> {
        let (files, parts) = (&self.manifest.files, &self.manifest.parts);
        let weights: HashSet<_> = files
            .iter()
            .filter(|file| file.kind == FileKind::Views)
            .map(|file| &file.path)
            .collect();
        let has_tensors = |file: &&crate::tensor::manifest::FileEntry| {
            parts[file.parts.clone()].iter().any(|part| part.is_tensor)
        };
        let listed: HashSet<_> = files.iter().filter(has_tensors).map(|file| &file.path).collect();
        let side_files = files
            .iter()
            .filter(|file| file.kind == FileKind::Plain && !listed.contains(&file.path));
        let side_files = side_files.map(|file| {
            Ok(SideFile {
                path: relative_path(&file.path)?,
                size: parts[file.parts.clone()].iter().map(|part| part.size()).sum(),
                hides_tensors: weights.contains(&file.path),
                archive: self,
                parts: file.parts.clone(),
            })
        });
        side_files.collect()
    }

    /// The `__metadata__` of its safetensors files, or `None` if none has any. Where they differ,
    /// the last file's value stands.
    pub fn metadata(&self) -> Result<Option<BTreeMap<String, String>>> {
        let mut merged: Option<BTreeMap<_, _>> = None;
        let files = self.manifest.files.iter().filter(|file| file.kind == FileKind::Safetensors);
        for id in files.filter_map(|file| file.parts.clone().next()) {
            if let Some(notes) =
                safetensors::notes(self.manifest.parts[id].size(), || self.read_part(id))?
            {
                merged.get_or_insert_default().extend(notes);
            }
        }
        Ok(merged)
    }
}
