//! Files as readers make them and restoring takes them, and helpers for their pieces.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::Checkpoint;
use crate::common::source::{Memory, Slice, Source};
use crate::tensor::manifest::{FileEntry, FileKind, Manifest, Part};

/// A part with its bytes.
pub(crate) type Piece<'a> = (Part, Arc<dyn Source + 'a>);

/// A [`FileEntry`] that owns its parts.
#[derive(Clone)]
pub(crate) struct File<'a> {
    pub path: Vec<u8>,
    pub kind: FileKind,
    pub member: String,
    pub is_aside: bool,
    pub pieces: Vec<Piece<'a>>,
}

impl<'a> File<'a> {
    pub fn new(path: Vec<u8>, kind: FileKind, pieces: Vec<Piece<'a>>) -> Self {
        Self { path, kind, member: String::new(), is_aside: false, pieces }
    }

    /// `source` gives the bytes of a part, by its number.
    pub fn of(
        manifest: &Manifest,
        entry: &FileEntry,
        source: impl Fn(usize) -> Arc<dyn Source + 'a>,
    ) -> Self {
        let pieces = entry.parts.clone().map(|id| (manifest.parts[id].clone(), source(id)));
        let file = Self::new(entry.path.clone(), entry.kind, pieces.collect());
        Self { member: entry.member.clone(), is_aside: entry.is_aside, ..file }
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Piece<'a>> {
        self.pieces.iter().filter(|(part, _)| part.is_tensor)
    }
}

impl<'a> Checkpoint<'a> {
    pub(crate) fn from_files(folder: bool, files: impl IntoIterator<Item = File<'a>>) -> Self {
        let mut checkpoint = Self::default();
        checkpoint.manifest.folder = folder;
        for File { path, kind, member, is_aside, pieces } in files {
            checkpoint.add_file(path, kind, member, pieces).is_aside = is_aside;
        }
        checkpoint
    }

    pub(crate) fn files(&self) -> Vec<File<'a>> {
        let file = |entry| File::of(&self.manifest, entry, |id| self.sources[id].clone());
        self.manifest.files.iter().map(file).collect()
    }
}

/// The entries of each path: the members of a zip file, or a file and its mark.
pub(crate) fn by_path<'a>(
    files: impl IntoIterator<Item = File<'a>>,
) -> BTreeMap<Vec<u8>, Vec<File<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    files.into_iter().for_each(|file| groups.entry(file.path.clone()).or_default().push(file));
    groups
}

pub(super) fn plain(source: Arc<dyn Source>) -> Piece<'static> {
    (Part::bytes(source.len()), source)
}

pub(super) fn in_memory(bytes: Vec<u8>) -> Piece<'static> {
    plain(Arc::new(Memory(bytes)))
}

pub(super) fn slice<'a>(whole: &Arc<dyn Source + 'a>, range: Range<u64>) -> Arc<dyn Source + 'a> {
    Arc::new(Slice { whole: whole.clone(), range })
}

/// `0..len` in ranges of `step`.
pub(crate) fn windows(len: u64, step: u64) -> impl Iterator<Item = Range<u64>> + Clone {
    (0..len.div_ceil(step)).map(move |at| at * step..len.min((at * step).saturating_add(step)))
}
