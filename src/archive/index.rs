//! The index: streams, then files and their parts. Reading it validates all of it.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::frame::SIGNATURE_LEN;
use super::limits::{Limits, Total};
use crate::common::error::require;
use crate::common::wire::{Put, Reader};
use crate::delta::{Chunk, Form};
use crate::tensor::manifest::{FileEntry, FileKind, MOST_DIMENSIONS, Manifest, Part, Usage};
use crate::tensor::{CHUNK_LEN, Layout};
use crate::{Codec, Dtype, Error, Result};

/// A blob may have this many bytes, and [`BLOB_GROWTH`] more for each value of a chunk, or each row
/// and column of a head. So the time to read one follows what it decodes to, however often tensors
/// share it.
const BLOB_ALLOWANCE: u64 = 1 << 16;
const BLOB_GROWTH: u64 = 32;

/// The most streams in a stack, which bounds the time that a value takes.
pub(super) const DEEPEST_STACK: usize = 32;

const DELTA: u8 = 0x80;
/// Each chunk says what form it has. Without [`DELTA`], the base is the stream before.
const FORMS: u8 = 0x40;
const ASIDE: u8 = 0x80;
const TENSOR: u8 = 1;
const BIG_ENDIAN: u8 = 2;
const TRANSPOSED: u8 = 4;
/// At most one of these is set.
const TRAINER_STATE: u8 = 8;
const NO_WEIGHT: u8 = 16;

#[derive(Default)]
pub(crate) struct Index {
    /// The file name of the base; empty if no stream is a delta.
    pub base_name: String,
    /// In the order of the payload.
    pub streams: Vec<Stream>,
    /// For each part of the manifest, the numbers of its streams.
    pub contents: Vec<Vec<usize>>,
}

pub(crate) struct Stream {
    /// Of the decoded values.
    pub layout: Layout,
    pub codec: Codec,
    /// The name of the base's tensor that this is a difference from.
    pub base: Option<String>,
    /// Whether it is a delta whose chunks do not say their form, as the first release wrote them.
    pub bare: bool,
    /// Whether it is a difference from the stream before it, and so needs no base.
    pub stacked: bool,
    pub head: Blob,
    pub chunks: Vec<Blob>,
}

#[derive(Clone, Copy)]
pub(crate) struct Blob {
    pub offset: u64,
    pub len: u32,
    pub checksum: u32,
}

impl Stream {
    /// One that rests on no other stream of its archive.
    pub fn new(
        layout: Layout,
        codec: Codec,
        base: Option<String>,
        head: Blob,
        chunks: Vec<Blob>,
    ) -> Self {
        Self { layout, codec, base, bare: false, stacked: false, head, chunks }
    }

    pub fn form(&self) -> Form {
        Form::new(self.layout.dtype, self.codec, self.is_delta())
    }

    /// Whether it is a difference, from a base or from the stream before it.
    pub fn is_delta(&self) -> bool {
        self.base.is_some() || self.stacked
    }

    /// Whether it has the dtype and length to be a difference from `other`.
    pub(super) fn may_rest_on(&self, other: &Self) -> bool {
        (self.layout.dtype, self.layout.len) == (other.layout.dtype, other.layout.len)
    }

    /// One of a delta's chunks.
    pub fn open_delta<'a>(&self, chunk: &'a [u8]) -> Result<Chunk<'a>> {
        Chunk::open(self.form(), self.bare, chunk)
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        std::iter::once(&self.head).chain(&self.chunks)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.blobs().map(|blob| u64::from(blob.len)).sum()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_fixed([
            self.codec as u8 | flag(self.base.is_some(), DELTA) | flag(self.is_delta(), FORMS),
            self.layout.dtype as u8,
        ]);
        out.put_varint(self.layout.len / self.layout.row_len);
        out.put_varint(self.layout.row_len);
        if let Some(name) = &self.base {
            out.put_counted(name.as_bytes());
        }
        for blob in self.blobs() {
            out.put_varint(blob.len.into());
            if blob.len > 0 {
                out.put_fixed(blob.checksum);
            }
        }
    }

    /// Blobs follow each other from `offset`, so none can overlap another.
    fn read(reader: &mut Reader<'_>, offset: &mut u64, decoded: &mut Total) -> Result<Self> {
        let code: u8 = reader.fixed()?;
        let flags = code & (DELTA | FORMS);
        // An unknown code may have other flags, so it is reported whole.
        let codec = Codec::from_code(code & !flags).or_else(|_| Codec::from_code(code))?;
        let dtype = read_dtype(reader)?;
        let (rows, row_len) = (reader.varint()?, reader.varint()?);
        let size = rows.checked_mul(row_len).and_then(|len| len.checked_mul(dtype.size() as u64));
        let size = size
            .filter(|&size| size > 0)
            .ok_or(Error::Damaged("a stream's size is zero or overflows"))?;
        // A stack decodes to one stream's size.
        decoded.add(if flags == FORMS { 0 } else { size })?;
        let layout = Layout { dtype, len: rows * row_len, row_len };
        let base = if code & DELTA != 0 { Some(reader.string()?.to_owned()) } else { None };
        let suits = dtype.is_float() || !codec.is_lossy() && (flags == 0 || dtype.size() <= 8);
        require(suits && dtype == dtype.storage(), "a stream's codec does not suit its dtype")?;

        let mut blob = |items: u64| -> Result<Blob> {
            let len = reader.varint()?;
            let largest = items.saturating_mul(BLOB_GROWTH).saturating_add(BLOB_ALLOWANCE);
            require(len <= largest.min(u32::MAX.into()), "a chunk or head is too long")?;
            let checksum = if len > 0 { reader.fixed()? } else { 0 };
            let start = std::mem::replace(offset, offset.saturating_add(len));
            Ok(Blob { offset: start, len: len as u32, checksum })
        };
        let head = blob(rows.saturating_add(row_len))?;
        let starts = (0..layout.len).step_by(CHUNK_LEN);
        let chunks = starts.map(|start| blob((layout.len - start).min(CHUNK_LEN as u64)));
        let chunks = chunks.collect::<Result<_>>()?;
        Ok(Self {
            layout,
            codec,
            base,
            bare: flags == DELTA,
            stacked: flags == FORMS,
            head,
            chunks,
        })
    }
}

impl Index {
    /// The numbers of the streams that decoding number `id` takes: itself, and any that it rests on.
    pub(super) fn layers(&self, id: usize) -> RangeInclusive<usize> {
        self.streams[..=id].iter().rposition(|stream| !stream.stacked).unwrap_or(0)..=id
    }

    fn require_sound_stack(&self, id: usize) -> Result<()> {
        let layers = &self.streams[self.layers(id)];
        let (lowest, top) = (&layers[0], &self.streams[id]);
        let is_sound =
            !lowest.is_delta() && top.may_rest_on(lowest) && layers.len() <= DEEPEST_STACK;
        require(!top.stacked || is_sound, "a stream cannot rest on those before it")
    }

    pub(super) fn write(&self, manifest: &Manifest) -> Vec<u8> {
        let mut out = Vec::with_capacity(128);
        out.push(manifest.folder.into());
        out.put_counted(self.base_name.as_bytes());
        out.put_varint(self.streams.len() as u64);
        self.streams.iter().for_each(|stream| stream.write(&mut out));
        out.put_varint(manifest.files.len() as u64);
        for file in &manifest.files {
            out.push(file.kind as u8 | if file.is_aside { ASIDE } else { 0 });
            out.put_counted(&file.path);
            out.put_counted(file.member.as_bytes());
            out.put_varint(file.parts.len() as u64);
            for id in file.parts.clone() {
                write_part(&manifest.parts[id], &self.contents[id], &mut out);
            }
        }
        out
    }

    pub(super) fn read(
        bytes: &[u8],
        payload_end: u64,
        limits: &Limits,
    ) -> Result<(Self, Manifest)> {
        let reader = &mut Reader(bytes);
        let flags: u8 = reader.fixed()?;
        require(flags <= 1, "the index has unknown flags")?;
        let mut manifest = Manifest { folder: flags == 1, ..Manifest::default() };
        let mut index = Self { base_name: reader.string()?.to_owned(), ..Self::default() };

        let decoded = || Total::new("decoded bytes", limits.decoded_bytes);
        let (mut offset, mut in_streams, mut in_parts) = (SIGNATURE_LEN, decoded(), decoded());
        // A tensor has two streams when a base covers only its first rows.
        for _ in 0..Total::new("streams", limits.tensors.saturating_mul(2)).add(reader.varint()?)? {
            index.streams.push(Stream::read(reader, &mut offset, &mut in_streams)?);
            index.require_sound_stack(index.streams.len() - 1)?;
        }
        require(offset == payload_end, "the chunks do not fill the payload")?;

        let mut tensors = Total::new("tensors", limits.tensors);
        // Whoever lists the tensors repeats a file's path for each.
        let mut paths = Total::new("bytes of paths", limits.index_bytes);
        for _ in 0..Total::new("files", limits.tensors).add(reader.varint()?)? {
            let kind: u8 = reader.fixed()?;
            let (is_aside, kind) = (kind & ASIDE != 0, kind & !ASIDE);
            let unknown = || Error::Unsupported(format!("file kind number {kind}"));
            let kind = *FileKind::ALL.get(usize::from(kind)).ok_or_else(unknown)?;
            let (path, member) = (reader.counted()?.to_vec(), reader.string()?.to_owned());
            let first = manifest.parts.len();
            for _ in 0..tensors.add(reader.varint()?)? {
                let (part, streams) = read_part(reader, &index.streams)?;
                in_parts.add(part.size())?;
                paths.add(path.len() as u64)?;
                manifest.parts.push(part);
                index.contents.push(streams);
            }
            manifest.files.push(FileEntry {
                path,
                kind,
                member,
                is_aside,
                parts: first..manifest.parts.len(),
            });
        }
        require(reader.0.is_empty(), "bytes follow the index")?;

        let mut used = vec![false; index.streams.len()];
        index.contents.iter().flatten().for_each(|&id| used[index.layers(id)].fill(true));
        require(!used.contains(&false), "a stream belongs to no tensor")?;
        require_distinct_names(&manifest)?;
        Ok((index, manifest))
    }
}

fn flag(set: bool, flag: u8) -> u8 {
    if set { flag } else { 0 }
}

fn read_dtype(reader: &mut Reader<'_>) -> Result<Dtype> {
    let code: u8 = reader.fixed()?;
    Dtype::ALL
        .get(usize::from(code))
        .copied()
        .ok_or_else(|| Error::Unsupported(format!("dtype number {code}")))
}

fn write_part(part: &Part, streams: &[usize], out: &mut Vec<u8>) {
    let flags = flag(part.is_tensor, TENSOR)
        | flag(part.big_endian, BIG_ENDIAN)
        | flag(part.transposed, TRANSPOSED)
        | flag(part.hint.usage == Usage::TrainerState, TRAINER_STATE)
        | flag(part.hint.usage == Usage::Exact, NO_WEIGHT);
    out.put_fixed([flags, part.dtype as u8]);
    out.put_counted(part.name.as_bytes());
    out.put_varint(part.shape.len() as u64);
    part.shape.iter().for_each(|&size| out.put_varint(size));
    out.put_varint(streams.len() as u64);
    streams.iter().for_each(|&id| out.put_varint(id as u64));
}

fn read_part(reader: &mut Reader<'_>, streams: &[Stream]) -> Result<(Part, Vec<usize>)> {
    let flags: u8 = reader.fixed()?;
    let usage = match flags & !(TENSOR | BIG_ENDIAN | TRANSPOSED) {
        0 => Usage::Any,
        TRAINER_STATE => Usage::TrainerState,
        NO_WEIGHT => Usage::Exact,
        _ => return Err(Error::Damaged("a tensor has unknown flags")),
    };
    let (dtype, name, rank) = (read_dtype(reader)?, reader.string()?.to_owned(), reader.count()?);
    require(rank <= MOST_DIMENSIONS, "a tensor has more than 64 dimensions")?;
    let shape = (0..rank).map(|_| reader.varint()).collect::<Result<_>>()?;
    let (is_tensor, big_endian, transposed) =
        (flags & TENSOR != 0, flags & BIG_ENDIAN != 0, flags & TRANSPOSED != 0);
    let mut part = Part { is_tensor, big_endian, transposed, ..Part::tensor(name, dtype, shape) };
    part.hint.usage = usage;
    let size =
        part.checked_size().ok_or(Error::Damaged("a shape overflows or fills no whole byte"))?;

    let count = reader.count()?;
    require(count <= 2, "a tensor has more than two streams")?;
    let (mut ids, mut held) = (Vec::with_capacity(count), 0_u128);
    for _ in 0..count {
        let id = usize::try_from(reader.varint()?).unwrap_or(usize::MAX);
        let Stream { layout, base, .. } =
            streams.get(id).ok_or(Error::Damaged("a tensor names a missing stream"))?;
        // Otherwise one chunk could need two of its base, and so on down a chain of bases.
        require(ids.is_empty() || base.is_none(), "a tensor's second stream is a delta")?;
        require(layout.dtype == dtype.storage(), "a tensor and its stream differ in dtype")?;
        held += u128::from(layout.size());
        ids.push(id);
    }
    require(held == u128::from(size), "a tensor and its streams differ in size")?;
    Ok((part, ids))
}

fn require_distinct_names(manifest: &Manifest) -> Result<()> {
    if manifest.parts.len() < 2 {
        return Ok(());
    }
    // Paths are numbered first, so that a long one is not hashed once for each of its tensors.
    let mut paths = std::collections::HashMap::new();
    let mut names = HashSet::with_capacity(manifest.parts.len());
    for file in &manifest.files {
        let next = paths.len();
        let path = *paths.entry(&file.path).or_insert(next);
        for part in manifest.parts[file.parts.clone()].iter().filter(|part| part.is_tensor) {
            require(
                names.insert((path, &part.name)),
                "two tensors of one file have the same name",
            )?;
        }
    }
    Ok(())
}
