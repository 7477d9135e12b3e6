//! Listing a folder's files.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use crate::common::source::{Bytes, ReadFile, Source};
use crate::formats::names::Name;
use crate::formats::{File, Reading, plain, refuse};
use crate::tensor::manifest::FileKind;
use crate::{Error, Result};

/// History, downloads in progress, and secrets.
const PRIVATE: [&str; 3] = [".git", ".cache", ".env"];

pub(super) struct Entry {
    pub path: PathBuf,
    /// From the folder, with `/` between components.
    pub relative: Vec<u8>,
    pub name: Name,
    pub size: u64,
}

/// The files in order of path, and the private files and folders left out. Links are followed.
pub(super) fn walk(folder: &Path, reading: &Reading) -> Result<(Vec<Entry>, Vec<String>)> {
    let failed = |error: walkdir::Error| {
        let path = error.path().unwrap_or(folder).to_owned();
        match error.into_io_error() {
            Some(_) if path.is_symlink() && !path.exists() => {
                refuse(&path, "it is a link to nothing, as after an interrupted download")
            }
            Some(source) => Error::Io { path, source },
            None => refuse(&path, "it is a link to a folder that holds it"),
        }
    };
    let (mut entries, mut left_out) = (Vec::new(), Vec::new());
    let mut walk =
        WalkDir::new(folder).follow_links(true).sort_by_file_name().min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        reading.progress.check()?;
        let entry = entry.map_err(failed)?;
        let components = entry.path().iter().skip(entry.path().iter().count() - entry.depth());
        let relative =
            components.map(|name| name.as_encoded_bytes()).collect::<Vec<_>>().join(&b'/');
        if !reading.all_files && PRIVATE.iter().any(|&private| entry.file_name() == private) {
            left_out.push(String::from_utf8_lossy(&relative).into_owned());
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        } else if entry.file_type().is_file() {
            let (name, size) = (Name::parse(&relative), entry.metadata().map_err(failed)?.len());
            entries.push(Entry { path: entry.into_path(), relative, name, size });
        } else if !entry.file_type().is_dir() {
            return Err(refuse(entry.path(), "it is neither a file nor a folder"));
        }
    }
    Ok((entries, left_out))
}

impl Entry {
    /// The file as it is.
    pub fn carried(&self) -> File<'static> {
        let source = Arc::new(Reopened { path: self.path.clone(), len: self.size });
        File::new(self.relative.clone(), FileKind::Plain, vec![plain(source)])
    }
}

/// A file that is open only during a read, since a folder may have more than a process can hold.
struct Reopened {
    path: PathBuf,
    len: u64,
}

impl Source for Reopened {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let file = ReadFile::open(&self.path)?;
        if file.len() != self.len {
            return Err(refuse(&self.path, "it changed while it was being read"));
        }
        Bytes::compute(range.end - range.start, |out| {
            out.copy_from_slice(&file.read(range)?);
            Ok(())
        })
    }
}
