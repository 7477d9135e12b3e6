//! Checkpoints as lists of files and tensors, wherever their bytes are.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::common::source::{Memory, Source};
use crate::tensor::manifest::{FileEntry, FileKind, Manifest, Part};
use crate::{Dtype, Error, Result};

/// Uncompressed tensors, with the headers and files around them. Nothing is read until needed.
#[derive(Default)]
pub struct Checkpoint<'a> {
    pub(crate) manifest: Manifest,
    /// One for each part of the manifest.
    pub(crate) sources: Vec<Arc<dyn Source + 'a>>,
    /// The file or folder that it was opened from, links in it, then those of any bases. No output
    /// may replace them.
    pub(crate) origins: Vec<PathBuf>,
    /// The files of a folder that are not carried.
    pub(crate) left_out: Vec<String>,
    /// Those of them that the user asked to leave out.
    pub(crate) excluded: Vec<String>,
    /// The paths of the files that are named as copies of the model in other formats are.
    pub(crate) copies: BTreeSet<Vec<u8>>,
    /// What the user should know of how it was read.
    pub(crate) warnings: Vec<String>,
    /// What it is to be stored as a delta on, in place of the base that options name.
    pub(crate) base: Option<Box<Self>>,
}

impl<'a> Checkpoint<'a> {
    /// A single unnamed array of little-endian values, in row-major order and at any alignment.
    pub fn from_array(dtype: Dtype, shape: &[u64], bytes: &'a [u8]) -> Result<Self> {
        Self::from_arrays([(String::new(), dtype, shape.to_vec(), bytes)])
    }

    /// Several such arrays, each after its name, to serve as a base. They belong to no file, so
    /// compress those of `from_tensors` instead.
    pub fn from_arrays(
        arrays: impl IntoIterator<Item = (String, Dtype, Vec<u64>, &'a [u8])>,
    ) -> Result<Self> {
        let mut parts = Vec::new();
        for (name, dtype, shape, bytes) in arrays {
            let part = Part::tensor(name, dtype, shape);
            if part.checked_size() != Some(bytes.len() as u64) {
                let (len, shape) = (bytes.len(), part.shape);
                let reason = format!("{len} bytes are no {dtype} array of shape {shape:?}");
                return Err(Error::InvalidArgument(reason));
            }
            parts.push((part, Arc::new(Memory(bytes)) as _));
        }
        let mut checkpoint = Self::default();
        checkpoint.add_file(Vec::new(), FileKind::Plain, String::new(), parts);
        Ok(checkpoint)
    }

    pub(crate) fn add_file(
        &mut self,
        path: Vec<u8>,
        kind: FileKind,
        member: String,
        parts: impl IntoIterator<Item = (Part, Arc<dyn Source + 'a>)>,
    ) -> &mut FileEntry {
        let first = self.sources.len();
        for (part, source) in parts {
            self.manifest.parts.push(part);
            self.sources.push(source);
        }
        self.manifest.files.push(FileEntry {
            path,
            kind,
            member,
            is_aside: false,
            parts: first..self.sources.len(),
        });
        self.manifest.files.last_mut().expect("one was just added")
    }
}
