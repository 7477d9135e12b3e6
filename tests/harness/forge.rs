//! An archive as plain fields, to be changed at will and written again with the right checksums.

use dusq::{Codec, Dtype};

pub const CHUNK: u64 = 1 << 18;
pub const DELTA: u8 = 0x80;
const SIGNATURE: &[u8] = b"\x89DUSQ\r\n\x01";
const TRAILER: usize = 12;

#[derive(Clone, Debug, Default)]
pub struct Forged {
    pub folder: u8,
    pub base_name: Vec<u8>,
    pub streams: Vec<Stream>,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub codec: u8,
    pub dtype: u8,
    pub rows: u64,
    pub row_len: u64,
    pub base: Vec<u8>,
    pub head: Vec<u8>,
    pub chunks: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, Default)]
pub struct File {
    pub kind: u8,
    pub path: Vec<u8>,
    pub member: Vec<u8>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, Default)]
pub struct Part {
    pub flags: u8,
    pub dtype: u8,
    pub name: Vec<u8>,
    pub shape: Vec<u64>,
    pub streams: Vec<u64>,
}

impl Stream {
    /// A stream whose head and chunks are all empty. Under the uniform codec those are zeros.
    pub fn blank(codec: Codec, dtype: Dtype, rows: u64, row_len: u64) -> Self {
        let chunks = vec![Vec::new(); (rows * row_len).div_ceil(CHUNK) as usize];
        Self { codec: codec as u8, dtype: dtype as u8, rows, row_len, chunks, ..Self::default() }
    }
}

impl Forged {
    /// An archive whose one tensor is a vector of the stream's values.
    pub fn of(stream: Stream) -> Self {
        let (dtype, shape) = (stream.dtype, vec![stream.rows * stream.row_len]);
        let part = Part { flags: 1, dtype, name: b"array".to_vec(), shape, streams: vec![0] };
        let file = File { parts: vec![part], ..File::default() };
        Self { streams: vec![stream], files: vec![file], ..Self::default() }
    }

    /// Checks no checksum and no rule. Blobs are cut short where the payload ends.
    pub fn parse(archive: &[u8]) -> Option<Self> {
        let (mut payload, mut stored) = split(archive)?;
        let index = match varint(&mut stored)? {
            0 => stored.to_vec(),
            len => zstd::bulk::decompress(stored, len.min(1 << 17) as usize).ok()?,
        };
        let index = &mut &index[..];
        let (folder, base_name) = (byte(index)?, counted(index)?);
        let streams = list(index, |index| {
            let (codec, dtype) = (byte(index)?, byte(index)?);
            let (rows, row_len) = (varint(index)?, varint(index)?);
            let base = if codec & DELTA == 0 { Vec::new() } else { counted(index)? };
            let mut blob = || {
                let len = varint(index)? as usize;
                index.split_off(..if len > 0 { 4 } else { 0 })?;
                payload.split_off(..len.min(payload.len())).map(<[u8]>::to_vec)
            };
            let head = blob()?;
            let chunks = (0..rows.checked_mul(row_len)?.div_ceil(CHUNK)).map(|_| blob());
            let chunks = chunks.collect::<Option<_>>()?;
            Some(Stream { codec, dtype, rows, row_len, base, head, chunks })
        })?;
        let files = list(index, |index| {
            let (kind, path, member) = (byte(index)?, counted(index)?, counted(index)?);
            let parts = list(index, |index| {
                let (flags, dtype, name) = (byte(index)?, byte(index)?, counted(index)?);
                let (shape, streams) = (list(index, varint)?, list(index, varint)?);
                Some(Part { flags, dtype, name, shape, streams })
            })?;
            Some(File { kind, path, member, parts })
        })?;
        Some(Self { folder, base_name, streams, files })
    }

    pub fn write(&self) -> Vec<u8> {
        frame(&self.payload(), &[&[0], &self.index()[..]].concat())
    }

    pub fn payload(&self) -> Vec<u8> {
        let streams = self.streams.iter().map(|s| [&s.head[..], &s.chunks.concat()].concat());
        streams.collect::<Vec<_>>().concat()
    }

    pub fn index(&self) -> Vec<u8> {
        let mut index = vec![self.folder];
        let out = &mut index;
        put_counted(out, &self.base_name);
        put_varint(out, self.streams.len() as u64);
        for stream in &self.streams {
            out.extend([stream.codec, stream.dtype]);
            put_varint(out, stream.rows);
            put_varint(out, stream.row_len);
            if stream.codec & DELTA != 0 {
                put_counted(out, &stream.base);
            }
            for blob in std::iter::once(&stream.head).chain(&stream.chunks) {
                put_varint(out, blob.len() as u64);
                if !blob.is_empty() {
                    out.extend(crc_fast::crc32_iscsi(blob).to_le_bytes());
                }
            }
        }
        put_varint(out, self.files.len() as u64);
        for file in &self.files {
            out.push(file.kind);
            put_counted(out, &file.path);
            put_counted(out, &file.member);
            put_varint(out, file.parts.len() as u64);
            for part in &file.parts {
                out.extend([part.flags, part.dtype]);
                put_counted(out, &part.name);
                for numbers in [&part.shape, &part.streams] {
                    put_varint(out, numbers.len() as u64);
                    numbers.iter().for_each(|&number| put_varint(out, number));
                }
            }
        }
        index
    }
}

/// The payload and the stored index.
pub fn split(archive: &[u8]) -> Option<(&[u8], &[u8])> {
    let (body, trailer) = archive.get(SIGNATURE.len()..)?.split_last_chunk::<TRAILER>()?;
    let len = u64::from_le_bytes(*trailer.first_chunk()?) as usize;
    Some(body.split_at(body.len().checked_sub(len)?))
}

/// The inverse of [`split`].
pub fn frame(payload: &[u8], stored_index: &[u8]) -> Vec<u8> {
    let checked = [stored_index, &(stored_index.len() as u64).to_le_bytes()].concat();
    [SIGNATURE, payload, &checked, &crc_fast::crc32_iscsi(&checked).to_le_bytes()].concat()
}

/// The archive with its index's checksum made right, and then with all of them, where that can be.
pub fn resealed(archive: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let outer = split(archive).map(|(payload, stored_index)| frame(payload, stored_index));
    let whole = Forged::parse(archive).map(|forged| forged.write());
    let whole = whole.filter(|whole| Some(whole) != outer.as_ref());
    outer.into_iter().chain(whole)
}

pub fn put_varint(out: &mut Vec<u8>, value: u64) {
    out.push(value as u8 & 0x7f | u8::from(value > 0x7f) << 7);
    if value > 0x7f {
        put_varint(out, value >> 7);
    }
}

fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend(bytes);
}

fn byte(bytes: &mut &[u8]) -> Option<u8> {
    bytes.split_off_first().copied()
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().position(|&byte| byte < 0x80)?)?;
    Some(digits.iter().rfold(0, |value, &digit| value << 7 | u64::from(digit & 0x7f)))
}

fn counted(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    list(bytes, byte)
}

fn list<T>(bytes: &mut &[u8], mut item: impl FnMut(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..varint(bytes)?).map(|_| item(bytes)).collect()
}
