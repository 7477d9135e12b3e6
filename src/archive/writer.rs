//! Appending blobs, then the index.

use super::{Blob, Index, frame};
use crate::tensor::manifest::Manifest;
use crate::{Error, Result};

/// Where an archive's bytes go. It starts empty.
pub(crate) trait Sink: Send {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
    fn rewind(&mut self, len: u64) -> Result<()>;
}

impl Sink for Vec<u8> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.extend_from_slice(bytes);
        Ok(())
    }

    fn rewind(&mut self, len: u64) -> Result<()> {
        self.truncate(len as usize);
        Ok(())
    }
}

/// The caller's memory. An archive that does not fit is an error, and sets `overflowed`.
pub(crate) struct FixedSink<'a> {
    pub bytes: &'a mut [u8],
    pub len: usize,
    pub overflowed: bool,
}

impl Sink for FixedSink<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let room = self.bytes[self.len..].get_mut(..bytes.len());
        self.overflowed = room.is_none();
        room.ok_or(Error::Cancelled)?.copy_from_slice(bytes);
        self.len += bytes.len();
        Ok(())
    }

    fn rewind(&mut self, len: u64) -> Result<()> {
        self.len = len as usize;
        Ok(())
    }
}

pub(crate) struct Writer<'a> {
    sink: &'a mut dyn Sink,
    len: u64,
}

impl<'a> Writer<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Result<Self> {
        sink.rewind(0)?;
        sink.append(&frame::signature())?;
        Ok(Self { sink, len: frame::SIGNATURE_LEN })
    }

    /// The checksum comes from the thread that made the bytes, while they were in its cache.
    pub fn append(&mut self, bytes: &[u8], checksum: u32) -> Result<Blob> {
        let too_long = |_| Error::InvalidArgument("a tensor has too many rows or columns".into());
        let blob =
            Blob { offset: self.len, len: bytes.len().try_into().map_err(too_long)?, checksum };
        self.sink.append(bytes)?;
        self.len += bytes.len() as u64;
        Ok(blob)
    }

    /// Takes back `blob` and all that followed it.
    pub fn retract(&mut self, blob: Blob) -> Result<()> {
        self.len = blob.offset;
        self.sink.rewind(self.len)
    }

    /// Returns the archive's size.
    pub fn finish(self, index: &Index, manifest: &Manifest) -> Result<u64> {
        let ending = frame::ending(&index.write(manifest));
        self.sink.append(&ending)?;
        Ok(self.len + ending.len() as u64)
    }
}
