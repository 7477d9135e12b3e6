//! Putting a file together from its pieces. This is all that restoring needs, so it reads no
//! format's headers, and is part of the decoder.

mod checksum;
mod contents;
pub(super) mod joined;
#[cfg(not(target_family = "wasm"))]
pub(super) mod members;
pub(super) mod splice;
pub(super) mod strided;
pub(super) mod swapped;

use std::collections::hash_map::{Entry, HashMap};
use std::fs;
use std::io::Write;

use self::checksum::Checksums;
pub(crate) use self::contents::Contents;
use super::File;
use crate::threads::parallel;
use crate::{Error, Progress, Result};

/// A zip writer would be a fifth of the download, and needs JavaScript of its own.
#[cfg(target_family = "wasm")]
mod members {
    pub(super) use write_in_order as write_at;

    use super::{Error, File, Progress, Result, Write};

    pub(super) fn write_in_order(_: &[File<'_>], _: impl Write, _: &Progress) -> Result<()> {
        let reason =
            "in WebAssembly an .npz file cannot be zipped anew; decode its tensors instead";
        Err(Error::InvalidArgument(reason.into()))
    }
}

/// About this many bytes are decoded together for a file that is written in order.
const WAVE_BYTES: u64 = 16 << 20;

/// The bytes that progress counts for one file on disk: a [`File`], or the members of a zip file.
pub(crate) fn size_of_target(files: &[File<'_>]) -> Result<u64> {
    files.iter().map(|file| Ok(Contents::of(file)?.len())).sum()
}

/// Writes one file, or the members of a zip file, in any order.
pub(crate) fn write_at(files: &[File<'_>], out: &fs::File, progress: &Progress) -> Result<()> {
    match files {
        [file] if !file.kind.is_member() => Contents::of(file)?.write_at(out, progress),
        _ => members::write_at(files, out, progress),
    }
}

/// As [`write_at`], from front to back.
pub(crate) fn write_in_order(
    files: &[File<'_>],
    out: &mut dyn Write,
    progress: &Progress,
) -> Result<()> {
    match files {
        [file] if !file.kind.is_member() => Contents::of(file)?.write_in_order(out, progress),
        _ => members::write_in_order(files, out, progress),
    }
}

impl Contents<'_> {
    /// Each window is written by the thread that decoded it, while it is in that core's cache.
    #[cfg(any(unix, windows))]
    fn write_at(&self, out: &fs::File, progress: &Progress) -> Result<()> {
        use positioned_io::{RandomAccessFile, WriteAt};
        let out = out.try_clone().and_then(RandomAccessFile::try_new).map_err(Error::Write)?;
        let write = |offset, bytes: &[u8]| (&out).write_all_at(offset, bytes).map_err(Error::Write);
        let checksums = Checksums::new(self);
        // Taking the windows in order keeps the file's blocks in order on disk.
        let values = self.spans.iter().filter(|span| span.checksum_of.is_none());
        parallel::for_each(values.flat_map(|span| span.windows()), |window| {
            let bytes = checksums.read(&window)?;
            write(window.0.offset + window.1.start, &bytes)?;
            progress.advance(bytes.len() as u64)
        })?;
        let mut fields =
            self.spans.iter().filter_map(|span| Some((span.offset, span.checksum_of?)));
        fields.try_for_each(|(offset, run)| write(offset, &checksums.get(run)))
    }

    #[cfg(not(any(unix, windows)))]
    fn write_at(&self, mut out: &fs::File, progress: &Progress) -> Result<()> {
        self.write_in_order(&mut out, progress)
    }

    fn write_in_order(&self, out: &mut dyn Write, progress: &Progress) -> Result<()> {
        let (checksums, mut early) = (Checksums::new(self), HashMap::new());
        let mut windows = self.spans.iter().flat_map(|span| span.windows()).peekable();
        while windows.peek().is_some() {
            let (mut wave, mut size) = (Vec::new(), 0);
            while let Some(window) = windows.next_if(|_| size < WAVE_BYTES) {
                size += window.1.end - window.1.start;
                wave.push(window);
            }
            let reached = wave[0].0.offset + wave[0].1.start + size;
            let read = parallel::map(wave.iter().collect(), |window| checksums.read(window))?;
            for ((span, _), bytes) in wave.iter().zip(read) {
                let checksum = match span.checksum_of {
                    Some(run) if self.runs[run].end <= reached => Some(checksums.get(run)),
                    // Some zip files give a checksum before its bytes, which are then decoded twice.
                    Some(run) => Some(match early.entry(run) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(entry) => *entry.insert(self.checksum(run, progress)?),
                    }),
                    None => None,
                };
                let bytes = checksum.as_ref().map_or(&*bytes, |checksum| checksum);
                out.write_all(bytes).map_err(Error::Write)?;
                progress.advance(bytes.len() as u64)?;
            }
        }
        Ok(())
    }
}
