//! Files as readers make them and restoring takes them, and helpers for their pieces.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::Checkpoint;
use crate::common::source::{Memory, Slice, Source};
use crate::tensor::manifest::{FileKind, MOST_DIMENSIONS, Part};
use crate::{Dtype, Error, Progress, Result};

const BLOCK_BYTES: u64 = 1 << 20;

/// A part with its bytes.
pub(crate) type Piece<'a> = (Part, Arc<dyn Source + 'a>);

/// A [`FileEntry`](crate::tensor::manifest::FileEntry) that owns its parts.
pub(crate) struct File<'a> {
    pub path: Vec<u8>,
    pub kind: FileKind,
    pub member: String,
    pub pieces: Vec<Piece<'a>>,
}

impl<'a> File<'a> {
    pub fn new(path: Vec<u8>, kind: FileKind, pieces: Vec<Piece<'a>>) -> Self {
        Self { path, kind, member: String::new(), pieces }
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Piece<'a>> {
        self.pieces.iter().filter(|(part, _)| part.is_tensor)
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(|(part, _)| part.size()).sum()
    }
}

impl<'a> Checkpoint<'a> {
    pub(crate) fn from_files(folder: bool, files: impl IntoIterator<Item = File<'a>>) -> Self {
        let mut checkpoint = Self::default();
        checkpoint.manifest.folder = folder;
        for File { path, kind, member, pieces } in files {
            checkpoint.add_file(path, kind, member, pieces);
        }
        checkpoint
    }

    pub(crate) fn into_files(self) -> Vec<File<'a>> {
        let mut pieces = self.manifest.parts.into_iter().zip(self.sources);
        let files = self.manifest.files.into_iter().map(|entry| {
            let pieces = pieces.by_ref().take(entry.parts.len()).collect();
            File { path: entry.path, kind: entry.kind, member: entry.member, pieces }
        });
        files.collect()
    }
}

pub(super) fn refuse(path: &Path, reason: impl Into<String>) -> Error {
    Error::Checkpoint { path: path.to_owned(), reason: reason.into() }
}

/// The part for a tensor of the file at `path`, if an archive can hold its shape.
pub(super) fn tensor(
    path: &Path,
    name: String,
    dtype: Dtype,
    shape: impl Iterator<Item = u64>,
) -> Result<Part> {
    let part = Part::tensor(name, dtype, shape.collect());
    if part.shape.len() > MOST_DIMENSIONS || part.checked_size().is_none() {
        return Err(refuse(path, format!("tensor {:?} has too large a shape", part.name)));
    }
    Ok(part)
}

pub(super) fn plain(source: Arc<dyn Source>) -> Piece<'static> {
    (Part::bytes(source.len()), source)
}

pub(super) fn in_memory(bytes: Vec<u8>) -> Piece<'static> {
    plain(Arc::new(Memory(bytes)))
}

pub(super) fn slice(whole: &Arc<dyn Source>, range: Range<u64>) -> Arc<dyn Source> {
    Arc::new(Slice { whole: whole.clone(), range })
}

/// `0..len` in ranges that fit a cache.
pub(super) fn blocks(len: u64) -> impl Iterator<Item = Range<u64>> {
    (0..len)
        .step_by(BLOCK_BYTES as usize)
        .map(move |start| start..len.min(start.saturating_add(BLOCK_BYTES)))
}

pub(super) fn digest(
    algorithm: crc_fast::CrcAlgorithm,
    source: &dyn Source,
    progress: &Progress,
) -> Result<u64> {
    let mut digest = crc_fast::Digest::new(algorithm);
    for block in blocks(source.len()) {
        progress.check()?;
        digest.update(&source.read(block)?);
    }
    Ok(digest.finalize())
}
