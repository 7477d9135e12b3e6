//! Decoding the pieces of a file into it.

use std::fs;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use positioned_io::{RandomAccessFile, WriteAt};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::names::is_member;
use crate::formats::{File, Piece, npy};
use crate::tensor::manifest::{FileKind, Part};
use crate::threads::parallel;
use crate::{Error, Progress, Result};

/// Chunks that are decoded together for a zip file, which is written in order.
const ZIP_WAVE: usize = 32;
/// Weights have few repeats, so a longer search for them gains nothing.
const DEFLATE_LEVEL: i64 = 2;

/// Writes one file, or the members of an `.npz`. `path` is for messages.
pub(super) fn write(
    files: &[File<'_>],
    out: &fs::File,
    path: &Path,
    progress: &Progress,
) -> Result<()> {
    match files {
        [file] if !is_member(file.kind) => write_pieces(&file.pieces, out, path, progress),
        members => write_zip(members, out, path, progress),
    }
}

/// Each chunk is written by the thread that decoded it, while it is in that core's cache.
fn write_pieces(
    pieces: &[Piece<'_>],
    out: &fs::File,
    path: &Path,
    progress: &Progress,
) -> Result<()> {
    let out = out.try_clone().and_then(RandomAccessFile::try_new).map_err(Error::io(path))?;
    let mut end = 0;
    let tasks = pieces.iter().flat_map(|(part, source)| {
        let (source, offset) = (npy::swap_if_big_endian(part, source.clone()), end);
        end += part.size();
        chunks(part).map(move |range| (source.clone(), offset + range.start, range))
    });
    // Taking the chunks in order keeps the file's blocks in order on disk.
    parallel::for_each(tasks, |(source, offset, range)| {
        let bytes = source.read(range)?;
        (&out).write_all_at(offset, &bytes).map_err(Error::io(path))?;
        progress.advance(bytes.len() as u64)
    })
}

fn write_zip(members: &[File<'_>], out: &fs::File, path: &Path, progress: &Progress) -> Result<()> {
    let io = Error::io(path);
    let mut zip = ZipWriter::new(BufWriter::new(out));
    for member in members {
        let options = SimpleFileOptions::DEFAULT.large_file(member.size() >= 1 << 31);
        let options = match member.kind {
            FileKind::NpzDeflated => options
                .compression_method(CompressionMethod::Deflated)
                .compression_level(Some(DEFLATE_LEVEL)),
            _ => options.compression_method(CompressionMethod::Stored),
        };
        zip.start_file(&member.member, options).map_err(|error| io(error.into()))?;
        for (part, source) in &member.pieces {
            let source = npy::swap_if_big_endian(part, source.clone());
            for wave in chunks(part).collect::<Vec<_>>().chunks(ZIP_WAVE) {
                for bytes in parallel::map(wave.to_vec(), |range| source.read(range))? {
                    zip.write_all(&bytes).map_err(&io)?;
                    progress.advance(bytes.len() as u64)?;
                }
            }
        }
    }
    zip.finish().map_err(|error| io(error.into()))?.flush().map_err(&io)
}

/// The bytes of each of a part's chunks.
fn chunks(part: &Part) -> impl Iterator<Item = Range<u64>> + use<> {
    let layout = part.layout().into_iter();
    layout.flat_map(|layout| {
        (0..layout.chunk_count()).map(move |chunk| layout.bytes(layout.chunk(chunk)))
    })
}
