//! A zip file that is made anew from its members, as an `.npz` is.

use std::fs;
use std::io::{BufWriter, Seek, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::Contents;
use crate::formats::File;
use crate::tensor::manifest::FileKind;
use crate::{Error, Progress, Result};

/// Weights have few repeats, so a longer search for them gains nothing.
const DEFLATE_LEVEL: i64 = 2;
/// A larger member needs the 64-bit fields. This leaves room for deflating to make it grow.
pub(crate) const LARGE_MEMBER: u64 = 1 << 31;

pub(super) fn write_at(members: &[File<'_>], out: &fs::File, progress: &Progress) -> Result<()> {
    write(members, ZipWriter::new(BufWriter::new(out)), progress)
}

pub(super) fn write_in_order(
    members: &[File<'_>],
    out: &mut dyn Write,
    progress: &Progress,
) -> Result<()> {
    write(members, ZipWriter::new_stream(out), progress)
}

fn write<W: Write + Seek>(
    members: &[File<'_>],
    mut zip: ZipWriter<W>,
    progress: &Progress,
) -> Result<()> {
    let io = Error::Write;
    for member in members {
        let contents = Contents::of(member)?;
        let options = SimpleFileOptions::DEFAULT.large_file(contents.len() >= LARGE_MEMBER);
        let options = match member.kind {
            FileKind::NpzDeflated => options
                .compression_method(CompressionMethod::Deflated)
                .compression_level(Some(DEFLATE_LEVEL)),
            _ => options.compression_method(CompressionMethod::Stored),
        };
        zip.start_file(&member.member, options).map_err(|error| io(error.into()))?;
        contents.write_in_order(&mut zip, progress)?;
    }
    zip.finish().map_err(|error| io(error.into()))?.flush().map_err(io)
}
