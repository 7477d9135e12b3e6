//! Where bytes come from: memory, a file, the caller's reader, or a computation.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::common::scratch::Scratch;
use crate::{Error, Result};

/// Bytes that any thread can read, a range at a time.
pub(crate) trait Source: Send + Sync {
    fn len(&self) -> u64;

    /// The bytes of `range`, which lies within `len`.
    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>>;

    /// Has the pages of `range` mapped at once. A kernel's prefetches do nothing in other pages.
    fn fault_in(&self, _range: Range<u64>) {}

    /// If even a short read decodes a whole chunk, keeps so many bytes of chunks from now on, and
    /// returns true.
    fn keep_decoded(&self, _bytes: usize) -> bool {
        false
    }

    /// If the values were decoded from a lossy codec, the error that its steps imply.
    fn noise(&self) -> Result<Option<Noise>> {
        Ok(None)
    }
}

/// The error of each value has this deviation, times its row's and its column's factor.
pub(crate) struct Noise {
    pub deviation: f64,
    /// Empty if all are 1.
    pub rows: Vec<f32>,
    pub columns: Vec<f32>,
}

impl Noise {
    /// The mean squared error.
    pub fn power(&self) -> f64 {
        let mean_square = |factors: &[f32]| match factors.len() {
            0 => 1.0,
            len => {
                factors.iter().map(|&it| f64::from(it) * f64::from(it)).sum::<f64>() / len as f64
            }
        };
        self.deviation * self.deviation * mean_square(&self.rows) * mean_square(&self.columns)
    }
}

/// What a [`Source`] hands out.
pub(crate) enum Bytes<'a> {
    Borrowed(&'a [u8]),
    Computed(Scratch),
    /// A range of what one request fetched.
    Shared(Arc<Vec<u8>>, Range<usize>),
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Computed(scratch) => scratch,
            Self::Shared(whole, range) => &whole[range.clone()],
        }
    }
}

impl Bytes<'_> {
    /// `len` bytes, all of which `fill` writes.
    pub fn compute(len: u64, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        let mut scratch = Scratch::new(len as usize);
        fill(&mut scratch)?;
        Ok(Self::Computed(scratch))
    }
}

/// Bytes in memory, owned or borrowed.
pub(crate) struct Memory<T>(pub T);

impl<T: AsRef<[u8]> + Send + Sync> Source for Memory<T> {
    fn len(&self) -> u64 {
        self.0.as_ref().len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        Ok(Bytes::Borrowed(&self.0.as_ref()[range.start as usize..range.end as usize]))
    }
}

/// A part of another source.
pub(crate) struct Slice<'a> {
    pub whole: Arc<dyn Source + 'a>,
    pub range: Range<u64>,
}

impl Source for Slice<'_> {
    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let range = self.range.start + range.start..self.range.start + range.end;
        // In a smaller tensor, samples have touched most pages already.
        if self.len() >= 64 << 20 && range.end - range.start >= 256 << 10 {
            self.whole.fault_in(range.clone());
        }
        self.whole.read(range)
    }
}

type ReadAt = dyn Fn(u64, &mut [u8]) -> io::Result<()> + Send + Sync;

/// The caller's reader, for which each read may be a request over a network.
pub(crate) struct Store {
    pub len: u64,
    pub read_at: Box<ReadAt>,
}

impl Store {
    /// A store may claim any length, so a lack of memory is an error.
    pub fn fetch(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let len = usize::try_from(range.end - range.start).ok();
        let bytes = len.and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok());
        let mut bytes = bytes.ok_or_else(|| Error::Read(io::ErrorKind::OutOfMemory.into()))?;
        if !bytes.is_empty() {
            crate::prefer_huge_pages(&bytes);
            (self.read_at)(range.start, &mut bytes).map_err(Error::Read)?;
        }
        Ok(bytes)
    }
}

impl Source for Store {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let bytes = self.fetch(range)?;
        let all = 0..bytes.len();
        Ok(Bytes::Shared(Arc::new(bytes), all))
    }
}

/// A file read with system calls, so that its shrinking is an error and not a signal.
pub(crate) struct ReadFile {
    file: File,
    path: PathBuf,
    len: u64,
}

impl ReadFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        let len = file.metadata().map_err(Error::io(path))?.len();
        Ok(Self { file, path: path.to_owned(), len })
    }
}

impl Source for ReadFile {
    fn len(&self) -> u64 {
        self.len
    }

    #[cfg(not(any(unix, windows)))]
    fn read(&self, _: Range<u64>) -> Result<Bytes<'_>> {
        Err(Error::io(&self.path)(io::ErrorKind::Unsupported.into()))
    }

    #[cfg(any(unix, windows))]
    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        Bytes::compute(range.end - range.start, |out| {
            positioned_io::ReadAt::read_exact_at(&self.file, range.start, out)
                .map_err(Error::io(&self.path))
        })
    }
}
