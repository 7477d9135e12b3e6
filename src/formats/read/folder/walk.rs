//! Listing a folder's files.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};
use walkdir::WalkDir;

use crate::formats::read::names::is_private;
use crate::formats::read::{Name, Reading, refuse};
use crate::{Error, Result};

pub(super) struct Entry {
    pub path: PathBuf,
    /// From the folder, with `/` between components.
    pub relative: Vec<u8>,
    pub size: u64,
    /// Whether it is here only because all files were asked for.
    pub is_private: bool,
}

#[derive(Default)]
pub(super) struct Listing {
    /// In order of path.
    pub entries: Vec<Entry>,
    /// The private files and folders, and what is neither a file nor a folder.
    pub skipped: Vec<String>,
    pub excluded: Vec<String>,
    /// The patterns that excluded nothing.
    pub unused: Vec<String>,
}

/// Links are followed.
pub(super) fn walk(folder: &Path, reading: &Reading) -> Result<Listing> {
    let (exclude, mut listing) = (patterns(&reading.exclude)?, Listing::default());
    let mut is_used = vec![false; exclude.len()];
    let mut walk =
        WalkDir::new(folder).follow_links(true).sort_by_file_name().min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        reading.progress.check()?;
        let path = entry
            .as_ref()
            .map_or_else(|error| error.path().unwrap_or(folder), |entry| entry.path());
        let inner = path.strip_prefix(folder).unwrap_or(path);
        let relative =
            inner.iter().map(|name| name.as_encoded_bytes()).collect::<Vec<_>>().join(&b'/');
        let text = || String::from_utf8_lossy(&relative).into_owned();
        let is_private = inner.iter().any(is_private);
        let matches = exclude.matches(inner);
        matches.iter().for_each(|&pattern| is_used[pattern] = true);
        if !matches.is_empty() || is_private && !reading.all_files {
            if matches.is_empty() { &mut listing.skipped } else { &mut listing.excluded }
                .push(text());
            if entry.is_ok_and(|entry| entry.file_type().is_dir()) {
                walk.skip_current_dir();
            }
            continue;
        }
        // Loggers leave links that lead nowhere, or to a folder above. They hold no bytes.
        let is_astray = |error: &walkdir::Error| {
            let is_dangling = path.is_symlink() && !path.exists();
            error.loop_ancestor().is_some() || is_dangling && !Name::parse(&relative).is_weights()
        };
        if entry.as_ref().is_err_and(is_astray) {
            listing.skipped.push(text());
            continue;
        }
        let entry = entry.map_err(|error| failed(folder, error))?;
        if entry.file_type().is_file() {
            let size = entry.metadata().map_err(|error| failed(folder, error))?.len();
            listing.entries.push(Entry { path: entry.into_path(), relative, size, is_private });
        } else if !entry.file_type().is_dir() {
            listing.skipped.push(text());
        }
    }
    let unused = reading.exclude.iter().zip(is_used).filter(|(_, is_used)| !is_used);
    Ok(Listing { unused: unused.map(|(pattern, _)| pattern.clone()).collect(), ..listing })
}

fn patterns(texts: &[String]) -> Result<GlobSet> {
    let globs =
        texts.iter().map(|text| Glob::new(text.trim_start_matches("./").trim_end_matches('/')));
    let set = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    set.map_err(|error| Error::InvalidArgument(format!("`exclude`: {error}")))
}

fn failed(folder: &Path, error: walkdir::Error) -> Error {
    let path = error.path().unwrap_or(folder).to_owned();
    if path.is_symlink() && !path.exists() {
        return refuse(&path, "it is a link to nothing, as after an interrupted download");
    }
    Error::Io { path, source: error.into_io_error().unwrap_or(std::io::ErrorKind::Other.into()) }
}
