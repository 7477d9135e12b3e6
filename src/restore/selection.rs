//! What `only` selects: tensors, and whole folders of an archive of several models.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::formats::{File, Piece};
use crate::options::Pattern;
use crate::tensor::manifest::folder;

/// A pattern is for the model's files. Only if it matches nothing there is it for those set aside.
pub(super) struct Selection {
    patterns: Vec<(Pattern, bool)>,
    /// Whether a pattern has a slash, and so may be meant for a subfolder.
    names_folders: bool,
}

impl Selection {
    pub fn new(only: &[String], files: &[File<'_>]) -> Result<Self> {
        let patterns = only.iter().map(|text| {
            let pattern = Pattern::new("only", text)?;
            let matched = files.iter().filter(|file| matches(&pattern, file));
            let is_for_aside = matched.map(|file| file.is_aside).min().unwrap_or(false);
            Ok((pattern, is_for_aside))
        });
        let names_folders = only.iter().any(|text| text.contains('/'));
        Ok(Self { patterns: patterns.collect::<Result<_>>()?, names_folders })
    }

    /// Without patterns, it is all of the model and nothing that is set aside.
    pub fn tensors<'a, 'b>(&self, file: &'a File<'b>) -> impl Iterator<Item = &'a Piece<'b>> {
        file.tensors().filter(move |(part, _)| {
            let mut own = self.patterns.iter().filter(|(_, is_aside)| *is_aside == file.is_aside);
            self.patterns.is_empty() && !file.is_aside
                || own.any(|(pattern, _)| pattern.matches(&file.path, part))
        })
    }

    /// The folders, each with whether its files are set aside, of which it selects every tensor.
    pub fn whole_folders(&self, files: &[File<'_>]) -> HashSet<(Vec<u8>, bool)> {
        let mut are_whole = HashMap::new();
        for file in files.iter().filter(|file| self.names_folders && has_tensors(file)) {
            *are_whole.entry((folder(&file.path).to_vec(), file.is_aside)).or_insert(true) &=
                self.tensors(file).count() == file.tensors().count();
        }
        are_whole.into_iter().filter_map(|(key, is_whole)| is_whole.then_some(key)).collect()
    }

    /// The subfolders that hold tensors, but none that it selects.
    pub fn other_folders(&self, files: &[File<'_>]) -> HashSet<Vec<u8>> {
        let mut are_selected = HashMap::new();
        for file in files.iter().filter(|file| self.names_folders && has_tensors(file)) {
            let is_selected = self.tensors(file).next().is_some();
            for folder in folders(&file.path) {
                *are_selected.entry(folder).or_insert(false) |= is_selected;
            }
        }
        let others = are_selected.into_iter().filter(|(_, is_selected)| !is_selected);
        others.map(|(folder, _)| folder.to_vec()).collect()
    }

    /// Fails if a pattern matches nothing in `files`.
    pub fn check(&self, files: &[File<'_>]) -> Result<()> {
        let mut patterns = self.patterns.iter().map(|(pattern, _)| pattern);
        let unmatched = patterns.find(|pattern| !files.iter().any(|file| matches(pattern, file)));
        unmatched.map_or(Ok(()), |pattern| Err(pattern.unmatched(None)))
    }
}

/// The subfolders that a path lies in.
pub(super) fn folders(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let all = std::iter::successors(Some(folder(path)), |path| Some(folder(path)));
    all.take_while(|folder| !folder.is_empty())
}

fn has_tensors(file: &File<'_>) -> bool {
    file.tensors().next().is_some()
}

fn matches(pattern: &Pattern, file: &File<'_>) -> bool {
    file.tensors().any(|(part, _)| pattern.matches(&file.path, part))
}
