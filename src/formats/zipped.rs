//! Zip files, as NumPy and PyTorch write them.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crc_fast::CrcAlgorithm;
use positioned_io::{ReadAt, Size, SizeCursor};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::spill::Spill;
use super::{blocks, digest, refuse, slice};
use crate::common::source::Source;
use crate::{Error, Progress, Result};

pub(super) struct Zip<'a> {
    pub members: Vec<Member>,
    path: &'a Path,
    whole: Arc<dyn Source>,
    archive: ZipArchive<SizeCursor<Positioned>>,
}

pub(super) struct Member {
    pub name: String,
    /// Where its bytes are in the file, unless they are compressed.
    pub stored: Option<Range<u64>>,
    index: usize,
    size: u64,
    checksum: u32,
}

impl<'a> Zip<'a> {
    pub fn open(path: &'a Path, whole: &Arc<dyn Source>) -> Result<Self> {
        let found = whole.len();
        let cursor = SizeCursor::new(Positioned(whole.clone()));
        let mut archive = ZipArchive::new(cursor).map_err(|_| {
            let cause = "it is truncated, as after an interrupted download";
            refuse(path, format!("{cause}: expected a zip directory, found none in {found} bytes"))
        })?;
        if archive.has_duplicate_names() {
            return Err(refuse(path, "two of its members have the same name"));
        }
        let (mut members, mut total) = (Vec::new(), 0_u64);
        for index in 0..archive.len() {
            let member = archive.by_index_raw(index).map_err(|error| damaged(path, error))?;
            let name = member.name().map_err(|error| damaged(path, error))?.into_owned();
            let start = member.data_start().unwrap_or(u64::MAX);
            let range = start..start.saturating_add(member.compressed_size());
            total = total.saturating_add(member.compressed_size());
            if range.end > found || total > found {
                return Err(refuse(path, format!("member {name:?} overlaps another or the end")));
            }
            let is_stored =
                member.compression() == CompressionMethod::Stored && !member.encrypted();
            let (size, checksum) = (member.size(), member.crc32());
            members.push(Member {
                name,
                stored: is_stored.then_some(range),
                index,
                size,
                checksum,
            });
        }
        Ok(Self { members, path, whole: whole.clone(), archive })
    }

    /// A member's bytes, checked. Compressed ones go through `spill`, to be read in any order.
    pub fn read(
        &self,
        member: &Member,
        spill: &Spill,
        progress: &Progress,
    ) -> Result<Arc<dyn Source>> {
        if let Some(range) = &member.stored {
            let source = slice(&self.whole, range.clone());
            // `torch.save` can be told to leave checksums at zero.
            if member.checksum != 0
                && digest(CrcAlgorithm::Crc32IsoHdlc, &*source, progress)?
                    != u64::from(member.checksum)
            {
                return Err(refuse(
                    self.path,
                    format!("member {:?} fails its checksum", member.name),
                ));
            }
            return Ok(source);
        }
        let damaged = |error| damaged(self.path, error);
        let mut archive = self.archive.clone();
        let mut reader = archive.by_index(member.index).map_err(damaged)?;
        let (room, mut buffer) = (spill.reserve(member.size)?, Vec::new());
        for block in blocks(member.size) {
            progress.check()?;
            buffer.resize((block.end - block.start) as usize, 0);
            reader.read_exact(&mut buffer).map_err(|error| damaged(error.into()))?;
            room.write(block.start, &buffer)?;
        }
        // Reaching the end makes the reader check the checksum.
        match reader.read(&mut [0]).map_err(|error| damaged(error.into()))? {
            0 => Ok(Arc::new(room)),
            _ => Err(refuse(self.path, format!("member {:?} is longer than it says", member.name))),
        }
    }
}

fn damaged(path: &Path, error: ZipError) -> Error {
    refuse(path, format!("it is a zip file that cannot be read: {:?}", error.to_string()))
}

#[derive(Clone)]
struct Positioned(Arc<dyn Source>);

impl ReadAt for Positioned {
    fn read_at(&self, start: u64, out: &mut [u8]) -> io::Result<usize> {
        let end = start.saturating_add(out.len() as u64).min(self.0.len());
        let bytes = self.0.read(start.min(end)..end).map_err(io::Error::other)?;
        out[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}

impl Size for Positioned {
    fn size(&self) -> io::Result<Option<u64>> {
        Ok(Some(self.0.len()))
    }
}
