//! A temporary file for values that no range of the input holds, so that memory stays bounded.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use positioned_io::{RandomAccessFile, ReadAt, WriteAt};

use crate::common::lock;
use crate::common::source::{Bytes, Source};
use crate::{Error, Result};

/// The file and its length. It is made on first use and has no name, so nothing can be left behind.
#[derive(Default)]
pub(crate) struct Spill(Mutex<Option<(Arc<RandomAccessFile>, u64)>>);

/// A range of the file.
pub(crate) struct Room {
    file: Arc<RandomAccessFile>,
    start: u64,
    len: u64,
}

impl Spill {
    pub fn reserve(&self, len: u64) -> Result<Room> {
        let mut state = lock(&self.0);
        let (file, start) = match state.take() {
            Some(state) => state,
            None => {
                let file = tempfile::tempfile().and_then(RandomAccessFile::try_new);
                (Arc::new(file.map_err(failed)?), 0)
            }
        };
        *state = Some((file.clone(), start.saturating_add(len)));
        Ok(Room { file, start, len })
    }
}

impl Room {
    pub fn whole(file: std::fs::File) -> Result<Self> {
        let len = file.metadata().map_err(failed)?.len();
        Ok(Self { file: Arc::new(RandomAccessFile::try_new(file).map_err(failed)?), start: 0, len })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        (&*self.file).write_all_at(self.start.saturating_add(offset), bytes).map_err(failed)
    }
}

impl Source for Room {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        Bytes::compute(range.end - range.start, |out| {
            self.file.read_exact_at(self.start + range.start, out).map_err(failed)
        })
    }
}

pub(super) fn failed(source: io::Error) -> Error {
    Error::Io { path: std::env::temp_dir(), source }
}
