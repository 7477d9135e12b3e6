//! Zip files, as NumPy and PyTorch write them.

use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};
use positioned_io::{ReadAt, Size, SizeCursor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::mistakes::TRUNCATED;
use super::spill::{self, Room};
use super::{Input, Parsed, refuse, unreadable};
use crate::common::source::Source;
use crate::formats::pieces::{slice, windows};
use crate::formats::write::members::LARGE_MEMBER;
use crate::{Error, Result};

const BLOCK_BYTES: u64 = 1 << 20;
/// Where a member's two headers hold its checksum.
const LOCAL_CHECKSUM: u64 = 14;
const CENTRAL_CHECKSUM: u64 = 16;
/// What may come between a member's bytes and a checksum that follows them.
const DESCRIPTOR: &[u8] = b"PK\x07\x08";

pub(crate) struct Zip {
    pub members: Vec<Member>,
    path: PathBuf,
    whole: Arc<dyn Source>,
    archive: ZipArchive<SizeCursor<Positioned>>,
}

pub(crate) struct Member {
    pub name: String,
    /// Where its bytes are in the file, unless they are compressed.
    pub stored: Option<Range<u64>>,
    index: usize,
    size: u64,
    checksum: u32,
    /// Where its local and its central header start.
    headers: [u64; 2],
}

impl Zip {
    pub fn open(path: &Path, whole: &Arc<dyn Source>) -> Parsed<Self> {
        let found = whole.len();
        let cursor = SizeCursor::new(Positioned(whole.clone()));
        let mut archive = ZipArchive::new(cursor).map_err(|_| {
            let sizes = format!("expected a zip directory, found none in {found} bytes");
            refuse(path, format!("{TRUNCATED}: {sizes}"))
        })?;

        if archive.has_duplicate_names() {
            return Err(unreadable("two of its members have the same name"));
        }
        if archive.offset() > 0 {
            return Err(unreadable("it is several zip files in a row"));
        }
        let (mut members, mut total) = (Vec::new(), 0_u64);
        for index in 0..archive.len() {
            let member = archive.by_index_raw(index).map_err(|error| damaged(path, error))?;
            let name = member.name().map_err(|error| damaged(path, error))?.into_owned();
            let start = member.data_start().unwrap_or(u64::MAX);
            let range = start..start.saturating_add(member.compressed_size());
            total = total.saturating_add(member.compressed_size());
            if range.end > found || total > found {
                let reason = format!("member {name:?} overlaps another or the end");
                return Err(refuse(path, reason).into());
            }
            let method = member.compression();
            let is_stored = method == CompressionMethod::Stored;
            if member.encrypted() || !is_stored && method != CompressionMethod::Deflated {
                return Err(unreadable(
                    "it is encrypted, or compressed in another way than deflate",
                ));
            }
            let (size, checksum) = (member.size(), member.crc32());
            let headers = [member.header_start(), member.central_header_start()];
            let stored = is_stored.then_some(range);
            members.push(Member { name, stored, index, size, checksum, headers });
        }
        Ok(Self { members, path: path.to_owned(), whole: whole.clone(), archive })
    }

    /// A member's bytes, checked. Compressed ones are spilled, to be read in any order.
    pub fn read(&self, member: &Member, input: &Input<'_>) -> Result<Arc<dyn Source>> {
        if let Some(range) = &member.stored {
            return self.check(member, input).map(|()| slice(&self.whole, range.clone()));
        }
        let room = input.session.spill.reserve(member.size)?;
        self.inflate(member, input, |offset, bytes| room.write(offset, bytes))?;
        Ok(Arc::new(room))
    }

    /// Fails if a stored member is damaged. A restored file gets new checksums, which would hide it.
    pub fn check(&self, member: &Member, input: &Input<'_>) -> Result<()> {
        // `torch.save` can be told to leave checksums at zero.
        let is_checked = member.checksum != 0 && input.purpose().is_compressed();
        let Some(range) = member.stored.clone().filter(|_| is_checked) else { return Ok(()) };
        let (bytes, mut digest) =
            (slice(&self.whole, range), Digest::new(CrcAlgorithm::Crc32IsoHdlc));
        for block in windows(bytes.len(), BLOCK_BYTES) {
            input.progress().check()?;
            digest.update(&bytes.read(block)?);
        }
        if digest.finalize() != u64::from(member.checksum) {
            return Err(refuse(&self.path, format!("member {:?} fails its checksum", member.name)));
        }
        Ok(())
    }

    /// The offsets at which the file holds a stored member's checksum.
    pub fn checksum_fields(&self, member: &Member) -> Result<Vec<u64>> {
        let Some(range) = member.stored.as_ref().filter(|_| member.checksum != 0) else {
            return Ok(Vec::new());
        };
        let holds = |offset: u64, bytes: &[u8]| -> Result<bool> {
            Ok(offset + 4 <= self.whole.len() && *self.whole.read(offset..offset + 4)? == *bytes)
        };
        let trailing = range.end + if holds(range.end, DESCRIPTOR)? { 4 } else { 0 };
        let [local, central] = member.headers;
        let mut fields = Vec::new();
        for offset in [local + LOCAL_CHECKSUM, trailing, central + CENTRAL_CHECKSUM] {
            if holds(offset, &member.checksum.to_le_bytes())? {
                fields.push(offset);
            }
        }
        Ok(fields)
    }

    /// The same members in a temporary zip file, with none compressed.
    pub fn inflated(&self, input: &Input<'_>) -> Result<Arc<dyn Source>> {
        let file = tempfile::tempfile().map_err(spill::failed)?;
        let mut zip = ZipWriter::new(BufWriter::new(&file));
        for member in &self.members {
            let options = SimpleFileOptions::DEFAULT
                .compression_method(CompressionMethod::Stored)
                .large_file(member.size >= LARGE_MEMBER);
            zip.start_file(&member.name, options).map_err(|error| damaged(&self.path, error))?;
            self.inflate(member, input, |_, bytes| zip.write_all(bytes).map_err(spill::failed))?;
        }
        zip.finish()
            .map_err(io::Error::from)
            .and_then(|mut out| out.flush())
            .map_err(spill::failed)?;
        Ok(Arc::new(Room::whole(file)?))
    }

    /// Hands `write` each block of a member, with its offset.
    fn inflate(
        &self,
        member: &Member,
        input: &Input<'_>,
        mut write: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (path, mut archive, mut buffer) = (&*self.path, self.archive.clone(), Vec::new());
        let mut reader = archive.by_index(member.index).map_err(|error| damaged(path, error))?;
        for block in windows(member.size, BLOCK_BYTES) {
            input.progress().check()?;
            buffer.resize((block.end - block.start) as usize, 0);
            reader.read_exact(&mut buffer).map_err(|error| damaged(path, error))?;
            write(block.start, &buffer)?;
        }
        // Reaching the end makes the reader check the checksum.
        match reader.read(&mut [0]).map_err(|error| damaged(path, error))? {
            0 => Ok(()),
            _ => Err(refuse(path, format!("member {:?} is longer than it says", member.name))),
        }
    }
}

fn damaged(path: &Path, error: impl ToString) -> Error {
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
