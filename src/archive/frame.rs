//! What surrounds the payload: the signature before it, and the index and trailer after it.

use std::ops::Range;

use super::limits::within;
use super::{Limits, checksum};
use crate::common::error::require;
use crate::common::source::{Bytes, Source};
use crate::common::wire::{Put, Reader};
use crate::{Error, Result};

/// The high bit and the line ending catch a transfer in text mode.
pub(crate) const MAGIC: [u8; 7] = *b"\x89DUSQ\r\n";
const VERSION: u8 = 1;
pub(super) const SIGNATURE_LEN: u64 = 8;
/// The stored index's length, then the checksum of that index and that length.
const TRAILER_LEN: u64 = 12;

/// The end that is read first: room for names, and for the chunks' lengths and checksums.
const TAIL: u64 = 16 << 10;
const BYTES_PER_INDEX_BYTE: u64 = 16 << 10;
const LONGEST_TAIL: u64 = 1 << 20;

/// A compressed index may grow this much at most, so that memory follows the archive's real size.
const MOST_EXPANSION: usize = 64;
const WORTH_COMPRESSING: usize = 512;

pub(super) fn signature() -> Vec<u8> {
    [&MAGIC[..], &[VERSION]].concat()
}

/// The bytes that end an archive with this index.
pub(super) fn ending(index: &[u8]) -> Vec<u8> {
    let frame =
        (index.len() >= WORTH_COMPRESSING).then(|| zstd::bulk::compress(index, 3).ok()).flatten();
    let frame = frame
        .filter(|frame| frame.len() < index.len() && index.len() <= MOST_EXPANSION * frame.len());
    let mut bytes = Vec::with_capacity(index.len() + 32);
    bytes.put_varint(if frame.is_some() { index.len() as u64 } else { 0 });
    bytes.extend_from_slice(frame.as_deref().unwrap_or(index));
    bytes.put_fixed(bytes.len() as u64);
    bytes.put_fixed(checksum(&bytes));
    bytes
}

/// The index's bytes, checked, and the offset at which the payload ends.
pub(super) fn read_index(source: &dyn Source, limits: &Limits) -> Result<(Vec<u8>, u64)> {
    const CUT: &str = "its end is missing or overwritten, as after an interrupted copy";
    let len = source.len();
    // Each read may be a request, so the first guesses how much of the end is needed.
    let tail_start = len.saturating_sub(TAIL + len / BYTES_PER_INDEX_BYTE);
    let tail_start = tail_start.max(len.saturating_sub(LONGEST_TAIL));
    let tail = source.read(tail_start..len)?;
    let read = |range: Range<u64>| match range.start.checked_sub(tail_start) {
        Some(start) => {
            Ok(Bytes::Borrowed(&tail[start as usize..(range.end - tail_start) as usize]))
        }
        None => source.read(range),
    };
    let signature = read(0..len.min(SIGNATURE_LEN))?;
    match signature.strip_prefix(&MAGIC) {
        None => return Err(Error::NotAnArchive),
        Some(&[version]) if version != VERSION => {
            return Err(Error::Unsupported(format!("format version {version}")));
        }
        Some(_) => require(len >= SIGNATURE_LEN + TRAILER_LEN, CUT)?,
    }
    let trailer = read(len - TRAILER_LEN..len)?;
    let mut trailer = Reader(&trailer);
    let (stored_len, expected): (u64, u32) = (trailer.fixed()?, trailer.fixed()?);
    require(stored_len <= len - SIGNATURE_LEN - TRAILER_LEN, CUT)?;
    within("bytes of index", stored_len, limits.index_bytes)?;

    let payload_end = len - TRAILER_LEN - stored_len;
    let checked = read(payload_end..len - 4)?;
    require(checksum(&checked) == expected, "the index fails its checksum")?;
    let mut stored = Reader(&checked[..stored_len as usize]);
    let plain_len = stored.varint()?;
    if plain_len == 0 {
        return Ok((stored.0.to_vec(), payload_end));
    }
    within("bytes of index", plain_len, limits.index_bytes)?;
    require(
        plain_len.div_ceil(MOST_EXPANSION as u64) <= stored.0.len() as u64,
        "the index expands too far",
    )?;
    let index = zstd::bulk::decompress(stored.0, plain_len as usize).ok();
    let index = index.filter(|index| index.len() as u64 == plain_len);
    Ok((index.ok_or(Error::Damaged("the index does not decompress"))?, payload_end))
}
