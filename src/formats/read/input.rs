//! One file as a format's reader sees it.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use super::cursor::Cursor;
use super::mistakes::TRUNCATED;
use super::names::{is_private, join, split};
use super::spill::Spill;
use super::zipped::Zip;
use super::{Name, Purpose, Reading};
use crate::common::lock;
use crate::common::source::{Bytes, ReadFile, Source};
use crate::formats::kinds::floats;
use crate::formats::{File, Piece};
use crate::tensor::manifest::{FileKind, Part};
use crate::{Dtype, Error, Progress, Result};

/// Enough for every signature.
const HEAD_BYTES: u64 = 512;
/// A folder may have more files than a process can hold open or mapped. Only so many stay so, and
/// only files of at least this size.
const MOST_OPEN: usize = 16;
const MOST_MAPPED: usize = 10_000;
const SMALLEST_HELD: u64 = 256 << 10;

const MOST_WARNINGS: usize = 20;

/// Why a file gave no tensors.
pub(crate) enum Fault {
    /// It may well be sound, but dusq cannot read it. This says why.
    Unreadable(String),
    /// An [`Error::Checkpoint`] says that it is damaged.
    Failed(Error),
}

pub(crate) type Parsed<T> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) fn unreadable(reason: impl Into<String>) -> Fault {
    Fault::Unreadable(reason.into())
}

pub(crate) fn refuse(path: &Path, reason: impl Into<String>) -> Error {
    Error::Checkpoint { path: path.to_owned(), reason: reason.into() }
}

/// What the files of one checkpoint share while they are read.
pub(crate) struct Session<'a> {
    pub reading: &'a Reading,
    pub is_folder: bool,
    pub spill: Spill,
    warnings: Mutex<Vec<String>>,
    held: AtomicUsize,
}

impl<'a> Session<'a> {
    pub fn new(reading: &'a Reading, is_folder: bool) -> Self {
        let (spill, warnings, held) = Default::default();
        Self { reading, is_folder, spill, warnings, held }
    }

    /// `name` is its path in the checkpoint.
    pub fn open(&self, path: PathBuf, name: Vec<u8>, len: u64) -> Result<Input<'_>> {
        let most = if self.reading.mapped { MOST_MAPPED } else { MOST_OPEN };
        let source = if len >= SMALLEST_HELD && self.held.fetch_add(1, Relaxed) < most {
            self.reading.source(&path)?.into()
        } else {
            Arc::new(Reopened { path: path.clone(), len }) as Arc<dyn Source>
        };
        Input::new(self, path, name, source)
    }

    pub fn warn(&self, warning: String) {
        lock(&self.warnings).push(warning);
    }

    /// Takes them, in an order that does not depend on the threads.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = lock(&self.warnings);
        warnings.sort_unstable();
        if let more @ 2.. = warnings.len().saturating_sub(MOST_WARNINGS) {
            warnings.splice(MOST_WARNINGS.., [format!("There are {more} more such files.")]);
        }
        std::mem::take(&mut warnings)
    }
}

pub(crate) struct Input<'a> {
    pub session: &'a Session<'a>,
    /// For messages, and to find the files beside it.
    pub path: PathBuf,
    /// Its path in the checkpoint.
    pub relative: Vec<u8>,
    pub name: Name,
    pub source: Arc<dyn Source>,
    /// Its first bytes.
    pub head: Vec<u8>,
    zip: OnceLock<Zip>,
}

impl<'a> Input<'a> {
    pub fn new(
        session: &'a Session<'a>,
        path: PathBuf,
        relative: Vec<u8>,
        source: Arc<dyn Source>,
    ) -> Result<Self> {
        let head = source.read(0..source.len().min(HEAD_BYTES))?.to_vec();
        let (name, zip) = (Name::parse(&relative), OnceLock::new());
        Ok(Self { session, path, relative, name, source, head, zip })
    }

    /// The same file with other bytes, such as those of a part of it.
    pub fn with_source(&self, source: Arc<dyn Source>) -> Result<Self> {
        Self::new(self.session, self.path.clone(), self.relative.clone(), source)
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(&self.path, &*self.source)
    }

    pub fn purpose(&self) -> Purpose {
        self.session.reading.purpose
    }

    pub fn progress(&self) -> &'a Progress {
        &self.session.reading.progress
    }

    /// Its directory, if it starts as a zip file does.
    pub fn zip(&self) -> Parsed<Option<&Zip>> {
        if !matches!(*self.head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]) {
            return Ok(None);
        }
        if self.zip.get().is_none() {
            let _only_once = self.zip.set(Zip::open(&self.path, &self.source)?);
        }
        Ok(self.zip.get())
    }

    /// A file that this one refers to. The name is untrusted, and may not lead out of the folder.
    pub fn beside(&self, name: &str) -> Parsed<Self> {
        let components = Path::new(name).components().filter(|&step| step != Component::CurDir);
        let components = components.map(|step| match step {
            Component::Normal(step) if !is_private(step) => Some(step.as_encoded_bytes()),
            _ => None,
        });
        let Some(components) = components.collect::<Option<Vec<_>>>() else {
            return Err(Fault::Unreadable(format!(
                "it refers to {name:?}, which is private or outside its folder"
            )));
        };
        let relative = join(split(&self.relative).0, &components.join(&b'/'));
        let path = self.path.with_file_name(name);
        match path.metadata() {
            Ok(found) if found.is_file() && relative != self.relative => {
                Ok(self.session.open(path, relative, found.len())?)
            }
            _ => Err(self.damaged(format!("the file {name:?}, which it needs, is missing"))),
        }
    }

    pub fn damaged(&self, reason: impl Into<String>) -> Fault {
        refuse(&self.path, reason).into()
    }

    /// Fails if it ends before `end`, up to which its header says that it goes.
    pub fn check_reaches(&self, end: u64) -> Parsed<()> {
        let found = self.source.len();
        if end > found {
            return Err(self.damaged(format!("{TRUNCATED}: expected {end} bytes, found {found}")));
        }
        Ok(())
    }

    /// Fails unless it ends just there.
    pub fn check_ends_at(&self, end: u64) -> Parsed<()> {
        let found = self.source.len();
        if end < found {
            let extra = format!("it has {} extra bytes after the last tensor", found - end);
            return Err(self.damaged(format!("{extra}: expected {end} bytes, found {found}")));
        }
        self.check_reaches(end)
    }

    /// The part for one of its tensors, if an archive can hold that shape.
    pub fn tensor(&self, name: String, dtype: Dtype, shape: Vec<u64>) -> Parsed<Part> {
        let part = Part::tensor(name, dtype, shape);
        if !part.fits_an_archive() {
            return Err(self.damaged(format!("tensor {:?} has too large a shape", part.name)));
        }
        Ok(part)
    }

    /// `what` follows the file's name.
    pub fn warn(&self, what: impl std::fmt::Display) {
        self.session.warn(format!("{:?} {what}.", String::from_utf8_lossy(&self.relative)));
    }

    pub fn file(&self, kind: FileKind, pieces: Vec<Piece<'static>>) -> File<'static> {
        File::new(self.relative.clone(), kind, pieces)
    }

    /// The file as it is, with no tensors.
    pub fn carried(&self) -> Result<File<'static>> {
        Ok(self.file(FileKind::Plain, floats::pieces(self)?))
    }

    /// The file as it is, marked as one that may have tensors.
    pub fn carried_with_mark(&self) -> Result<Vec<File<'static>>> {
        Ok(vec![self.carried()?, self.hides_tensors()])
    }

    /// The mark of a file that has tensors which the archive does not list.
    pub fn hides_tensors(&self) -> File<'static> {
        self.file(FileKind::Views, Vec::new())
    }
}

/// A file that is open only during a read.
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
            let source = std::io::Error::other("it changed while it was being read");
            return Err(Error::Io { path: self.path.clone(), source });
        }
        Bytes::compute(range.end - range.start, |out| {
            out.copy_from_slice(&file.read(range)?);
            Ok(())
        })
    }
}
