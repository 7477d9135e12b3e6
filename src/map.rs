//! Memory-mapped files.

#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;

use crate::source::Memory;
use crate::{Archive, Error, Limits, Result};

/// Maps a file for the file-to-file calls, whose documentation forbids changing it meanwhile.
pub(crate) fn map(path: &Path) -> Result<Memory<Mmap>> {
    let file = File::open(path).map_err(Error::io(path))?;
    // SAFETY: the map is read-only, and every caller's contract says that the file stays as it is.
    unsafe { Mmap::map(&file) }.map(Memory).map_err(Error::io(path))
}

impl Archive<'static> {
    /// Opens an archive by mapping it, which saves a copy of the bytes that are read.
    ///
    /// # Safety
    ///
    /// The file must not change while the archive exists. If it shrinks, the process gets SIGBUS.
    pub unsafe fn map(path: impl AsRef<Path>, limits: &Limits) -> Result<Self> {
        Self::new(Box::new(map(path.as_ref())?), limits)
    }
}
