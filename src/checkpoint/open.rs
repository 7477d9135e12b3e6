//! Opening a path: telling its format, and following an archive's chain of bases.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Checkpoint, safetensors};
use crate::archive::MAGIC;
use crate::manifest::FileKind;
use crate::source::{ReadFile, Source};
use crate::{Archive, Error, Limits, Result};

/// Each link costs stack, a buffer and a decode, so a chain needs a whole checkpoint now and then.
const LONGEST_CHAIN: usize = 128;

/// How files are read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    pub mapped: bool,
}

impl Reading {
    pub fn source(self, path: &Path) -> Result<Box<dyn Source>> {
        Ok(if self.mapped {
            Box::new(crate::map::map(path)?)
        } else {
            Box::new(ReadFile::open(path)?)
        })
    }

    /// Opens a checkpoint or an archive. `bases` serve an archive that is a delta.
    pub fn open(self, path: &Path, bases: &[PathBuf]) -> Result<Checkpoint<'static>> {
        self.open_link(path, &mut Vec::new(), |needed, _| match bases {
            [] => Err(Error::Base(format!(
                "{path:?} is a delta, and needs its base, {needed:?}: name it with --base"
            ))),
            _ => self.open_base(bases),
        })
    }

    /// Opens the first of `bases`, of which there must be one. If that is a delta too, its own base
    /// is among the others, or beside it under the name that it recorded, and so on.
    pub fn open_base(self, bases: &[PathBuf]) -> Result<Checkpoint<'static>> {
        self.open_chain(&bases[0], bases[1..].to_vec(), &mut Vec::new())
    }

    fn open_chain(
        self,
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
            // The name is untrusted, so only its last component counts.
            let name = Path::new(needed).file_name();
            let is_new = |beside: &PathBuf| beside.canonicalize().is_ok_and(|real| !seen.contains(&real));
            let beside = name.map(|name| path.with_file_name(name)).filter(is_new);
            let next = match (others.iter().position(|other| other.file_name() == name), beside) {
                (Some(index), _) => others.remove(index),
                (None, Some(beside)) => beside,
                (None, None) if !others.is_empty() => others.remove(0),
                (None, None) => {
                    return Err(Error::Base(format!(
                        "the base {path:?} is a delta too, and needs {needed:?}: put that beside it, or name it with another --base"
                    )));
                }
            };
            self.open_chain(&next, others, seen)
        })
    }

    fn open_link(
        self,
        path: &Path,
        seen: &mut Vec<PathBuf>,
        open_base: impl FnOnce(&str, &mut Vec<PathBuf>) -> Result<Checkpoint<'static>>,
    ) -> Result<Checkpoint<'static>> {
        seen.push(path.canonicalize().map_err(Error::io(path))?);
        let source = self.source(path)?;
        let mut checkpoint = if *source.read(0..source.len().min(MAGIC.len() as u64))? == MAGIC {
            let archive = Archive::new(source, &Limits::default())?;
            match archive.base_name().map(|needed| open_base(needed, seen)).transpose()? {
                Some(base) => archive.with_base(base).into(),
                None => archive.into(),
            }
        } else {
            let mut checkpoint = Checkpoint::default();
            let name = path.file_name().unwrap_or_default().as_encoded_bytes().to_vec();
            checkpoint.add_file(
                name,
                FileKind::Safetensors,
                String::new(),
                safetensors::read(path, Arc::from(source))?,
            );
            checkpoint
        };
        checkpoint.origins.insert(0, path.to_owned());
        Ok(checkpoint)
    }
}

impl Checkpoint<'static> {
    /// Opens a checkpoint, or an archive as its decoded values. Files are read, not mapped.
    ///
    /// An archive that is a delta finds its base beside it, under the name that it recorded.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Reading::default().open_base(&[path.as_ref().to_owned()])
    }
}
