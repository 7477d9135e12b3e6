//! Opening a path: telling its format, and following an archive's chain of bases.

use std::path::{Component, Path, PathBuf};

use super::input::Session;
use super::{Input, folder, lone, mistakes, refuse};
use crate::archive::MAGIC;
use crate::common::source::{ReadFile, Source};
use crate::{Archive, Checkpoint, Error, Limits, Progress, Result};

/// Each link costs stack, a buffer and a decode, so a chain needs a whole checkpoint now and then.
const LONGEST_CHAIN: usize = 128;

/// How files are read.
#[derive(Clone, Default)]
pub(crate) struct Reading {
    pub mapped: bool,
    pub purpose: Purpose,
    /// Keep a folder's private files too.
    pub all_files: bool,
    /// Patterns for the paths in a folder that are left out.
    pub exclude: Vec<String>,
    /// For an archive, but not for its bases.
    pub limits: Limits,
    pub progress: Progress,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Only the tensors matter, and all of them do.
    #[default]
    Base,
    /// It will be set beside an archive of itself, so it has the same tensors as that.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command compares paths"))]
    Comparison,
    /// The files will be restored with other values in their tensors.
    Lossy,
    /// The files will be restored byte for byte.
    Lossless,
    /// A file that is being restored will be written with other tensors, or as safetensors.
    Conversion,
}

impl Purpose {
    /// Whether an archive is made of it.
    pub fn is_compressed(self) -> bool {
        matches!(self, Self::Lossy | Self::Lossless)
    }
}

impl Reading {
    pub fn source(&self, path: &Path) -> Result<Box<dyn Source>> {
        // Opening a pipe would wait for a writer.
        if !path.metadata().map_err(Error::io(path))?.is_file() {
            return Err(refuse(path, "it is not a regular file"));
        }
        Ok(if self.mapped {
            Box::new(crate::common::map::map(path)?)
        } else {
            Box::new(ReadFile::open(path)?)
        })
    }

    /// The file, if it starts as an archive does. Otherwise the error says what it is instead.
    pub fn archive_source(&self, path: &Path) -> Result<Box<dyn Source>> {
        if path.is_dir() {
            return Err(refuse(path, "it is a folder, not an archive; compress it to make one"));
        }
        let source = self.source(path)?;
        if is_archive(&*source)? {
            return Ok(source);
        }
        let session = Session::new(self, false);
        mistakes::failed_download(&Input::new(&session, path.into(), Vec::new(), source.into())?)?;
        Err(Error::NotAnArchive)
    }

    /// Opens an archive without its base.
    pub fn open_archive(&self, path: &Path) -> Result<Archive<'static>> {
        Archive::new(self.archive_source(path)?, &self.limits)
    }

    /// Opens a checkpoint or an archive. `bases` serve an archive that is a delta.
    pub fn open(&self, path: &Path, bases: &[PathBuf]) -> Result<Checkpoint<'static>> {
        self.open_link(path, &mut Vec::new(), |needed, _| {
            if !bases.is_empty() {
                return self.open_base(bases);
            }
            self.open_base(&[base_beside(path, needed).ok_or_else(|| Error::Base(format!(
                "{path:?} is a delta, and needs its base, {needed:?}: put that beside it, or name it with `base`"
            )))?])
        })
    }

    /// Opens the first of `bases`. If that is a delta too, its own base
    /// is among the others, or beside it under the name that it recorded, and so on.
    pub fn open_base(&self, bases: &[PathBuf]) -> Result<Checkpoint<'static>> {
        let (first, others) = bases.split_first().ok_or(Error::Base("no base is given".into()))?;
        let reading =
            Self { mapped: self.mapped, progress: self.progress.clone(), ..Self::default() };
        reading.open_chain(first, others.to_vec(), &mut Vec::new())
    }

    fn open_chain(
        &self,
        path: &Path,
        mut others: Vec<PathBuf>,
        seen: &mut Vec<PathBuf>,
    ) -> Result<Checkpoint<'static>> {
        if seen.len() == LONGEST_CHAIN {
            return Err(Error::Base(format!(
                "the chain of bases has more than {LONGEST_CHAIN} links"
            )));
        }
        self.open_link(path, seen, |needed, seen| {
            let name = Path::new(needed).file_name();
            let is_new = |beside: &PathBuf| beside.canonicalize().is_ok_and(|real| !seen.contains(&real));
            let beside = base_beside(path, needed).filter(is_new);
            let next = match (others.iter().position(|other| other.file_name() == name), beside) {
                (Some(index), _) => others.remove(index),
                (None, Some(beside)) => beside,
                (None, None) if !others.is_empty() => others.remove(0),
                (None, None) => {
                    return Err(Error::Base(format!(
                        "the base {path:?} is a delta too, and needs {needed:?}: put that beside it, or name it with another `base`"
                    )));
                }
            };
            self.open_chain(&next, others, seen)
        })
    }

    fn open_link(
        &self,
        path: &Path,
        seen: &mut Vec<PathBuf>,
        open_base: impl FnOnce(&str, &mut Vec<PathBuf>) -> Result<Checkpoint<'static>>,
    ) -> Result<Checkpoint<'static>> {
        seen.push(path.canonicalize().map_err(|error| mistakes::missing(path, error))?);
        let mut checkpoint = if path.is_dir() {
            folder::read(path, self)?
        } else {
            let source = self.source(path)?;
            if is_archive(&*source)? {
                let archive = Archive::new(source, &self.limits)?;
                match archive.base_name().map(|needed| open_base(needed, seen)).transpose()? {
                    Some(base) => archive.with_base(base).into(),
                    None => archive.into(),
                }
            } else {
                lone::read(path, source.into(), self)?
            }
        };
        checkpoint.origins.insert(0, path.to_owned());
        Ok(checkpoint)
    }
}

/// What lies beside the delta at `path` under the name that it recorded for its base. For one model
/// of several, such as `store/step-900`, that is the model, or else the store, or `step-900`.
pub(crate) fn base_beside(path: &Path, needed: &str) -> Option<PathBuf> {
    let (needed, own) = (Path::new(needed), path.canonicalize().ok()?);
    // The name is untrusted, so it may lead only downwards.
    let is_plain = needed.components().all(|part| matches!(part, Component::Normal(_)));
    let names = needed.ancestors().filter(|name| is_plain && name.file_name().is_some());
    let mut places =
        names.chain(needed.file_name().map(Path::new)).map(|name| path.with_file_name(name));
    places.find(|place| place.canonicalize().is_ok_and(|real| real != own))
}

fn is_archive(source: &dyn Source) -> Result<bool> {
    Ok(*source.read(0..source.len().min(MAGIC.len() as u64))? == MAGIC)
}

impl Checkpoint<'static> {
    /// Opens a file or model folder, or an archive as its decoded values. Files are read, not
    /// mapped.
    ///
    /// An archive that is a delta finds its base beside it, under the name that it recorded.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Reading { purpose: Purpose::Lossy, ..Reading::default() }.open(path.as_ref(), &[])
    }

    /// Opens a base as the option `base` does: the first path is the base, and any others are its own bases.
    pub fn open_base(paths: &[PathBuf]) -> Result<Self> {
        Reading::default().open_base(paths)
    }
}
