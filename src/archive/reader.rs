//! An open archive.

use std::collections::{HashMap, HashSet};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::recent::Recent;
use super::streams::Streams;
use super::{Index, Limits, Tensor, frame};
use crate::common::map::map;
use crate::common::source::{Bytes, Memory, Noise, ReadFile, Source};
use crate::delta::Base;
use crate::tensor::manifest::Manifest;
use crate::threads::parallel;
use crate::{Checkpoint, Error, Progress, Result, SimdLevel};

/// An archive whose index has been read and checked. Any number of threads can decode from it.
///
/// Decoding runs in the caller's rayon pool, and checks each chunk's checksum whenever it is read.
pub struct Archive<'a> {
    pub(super) streams: Streams<'a>,
    pub(crate) manifest: Manifest,
    /// The file and part numbers of the tensors of each name.
    by_name: OnceLock<HashMap<String, Vec<(usize, usize)>>>,
}

impl Archive<'static> {
    /// Opens a file under the default [`Limits`]. Only the index is read now.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with_limits(path, &Limits::default())
    }

    /// Opens a file under the caller's limits.
    pub fn open_with_limits(path: impl AsRef<Path>, limits: &Limits) -> Result<Self> {
        Self::new(Box::new(ReadFile::open(path.as_ref())?), limits)
    }

    /// Opens an archive by mapping it, which saves a copy of the bytes that are read.
    ///
    /// # Safety
    ///
    /// The file must not change while the archive exists. If it shrinks, the process gets SIGBUS.
    #[expect(unsafe_code, reason = "it passes the contract of `map` on to the caller")]
    pub unsafe fn map(path: impl AsRef<Path>, limits: &Limits) -> Result<Self> {
        Self::new(Box::new(map(path.as_ref())?), limits)
    }
}

impl<'a> Archive<'a> {
    /// Opens an archive in memory, owned or borrowed, under the default [`Limits`].
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'a) -> Result<Self> {
        Self::from_bytes_with_limits(bytes, &Limits::default())
    }

    /// Opens an archive in memory under the caller's limits.
    pub fn from_bytes_with_limits(
        bytes: impl AsRef<[u8]> + Send + Sync + 'a,
        limits: &Limits,
    ) -> Result<Self> {
        Self::new(Box::new(Memory(bytes)), limits)
    }

    pub(crate) fn new(source: Box<dyn Source + 'a>, limits: &Limits) -> Result<Self> {
        SimdLevel::current()?;
        let (index, payload_end) = frame::read_index(&*source, limits)?;
        let (index, manifest) = Index::read(&index, payload_end, limits)?;
        Ok(Self { streams: Streams::new(source, index), manifest, by_name: OnceLock::new() })
    }

    /// Supplies the base of a delta. Each chunk is checked against it as it is decoded.
    pub fn with_base(mut self, base: Checkpoint<'a>) -> Self {
        self.set_base(base);
        self
    }

    /// As [`Self::with_base`], in place.
    pub fn set_base(&mut self, base: Checkpoint<'a>) {
        (self.streams.base, self.streams.recent) = (Some(Base::new(base)), Recent::default());
    }

    /// If this is a delta, the file name that its base had.
    pub fn base_name(&self) -> Option<&str> {
        let index = &self.streams.index;
        index.streams.iter().any(|stream| stream.base.is_some()).then_some(&index.base_name)
    }

    /// The archive's own size in bytes.
    pub fn stored_bytes(&self) -> u64 {
        self.streams.source.len()
    }

    /// The size in bytes of all its tensors, headers and side files, decoded.
    pub fn decoded_bytes(&self) -> u64 {
        self.manifest.parts.iter().fold(0, |total, part| total.saturating_add(part.size()))
    }

    /// The number that its bits a weight are counted over.
    #[cfg(feature = "cli")]
    pub(crate) fn weights(&self) -> u64 {
        self.manifest.weights(&self.streams.index.contents)
    }

    /// The model's tensors, in the order of their files.
    pub fn tensors(&self) -> impl Iterator<Item = Tensor<'_>> {
        self.all_tensors().filter(|tensor| !tensor.file.is_aside)
    }

    /// Those, and the tensors of a folder's optimizer state and copies in other formats.
    pub fn all_tensors(&self) -> impl Iterator<Item = Tensor<'_>> {
        self.manifest.tensors().map(|(id, file, part)| Tensor {
            streams: &self.streams,
            id,
            file,
            part,
        })
    }

    /// The tensor of that name. Fails if several files have one; see [`Self::tensor_in`].
    pub fn tensor(&self, name: &str) -> Result<Tensor<'_>> {
        let of_model = self.named(name).any(|tensor| !tensor.file.is_aside);
        let mut named = self.named(name).filter(|tensor| tensor.file.is_aside != of_model);
        match (named.next(), named.next()) {
            (Some(tensor), None) => Ok(tensor),
            (Some(first), Some(second)) => Err(Error::InvalidArgument(format!(
                "both {:?} and {:?} have a tensor named {name:?}",
                first.file(),
                second.file()
            ))),
            _ => Err(Error::NoSuchTensor(name.to_owned())),
        }
    }

    /// The tensor of that name in one file of a folder, such as `unet/model.safetensors`.
    pub fn tensor_in(&self, file: &str, name: &str) -> Result<Tensor<'_>> {
        self.named(name)
            .find(|tensor| tensor.file() == file)
            .ok_or_else(|| Error::NoSuchTensor(name.to_owned()))
    }

    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = Tensor<'_>> + use<'_, 'a> {
        let Manifest { files, parts, .. } = &self.manifest;
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for (file, entry) in files.iter().enumerate() {
                for id in entry.parts.clone().filter(|&id| parts[id].is_tensor) {
                    by_name.entry(parts[id].name.clone()).or_default().push((file, id));
                }
            }
            by_name
        });
        let found = by_name.get(name).into_iter().flatten();
        found.map(|&(file, id)| Tensor {
            streams: &self.streams,
            id,
            file: &files[file],
            part: &parts[id],
        })
    }

    /// Decodes everything and keeps nothing. A delta is checked against its base if it has one.
    pub fn verify(&self, progress: &Progress) -> Result<()> {
        let streams = self.streams.index.streams.iter();
        progress.start(
            streams.clone().fold(0, |total, stream| total.saturating_add(stream.layout.size())),
        );
        let whole = self.streams.index.contents.iter().enumerate();
        let mut seen = HashSet::new();
        let distinct = whole.filter(|(_, streams)| seen.insert(*streams));
        let _ahead = self.prefetch_parts(distinct.map(|(id, _)| (id, 0..u64::MAX)));
        let chunks = streams
            .enumerate()
            .flat_map(|(id, stream)| (0..stream.chunks.len()).map(move |chunk| (id, chunk)));
        parallel::map(chunks.collect(), |(id, chunk)| {
            progress.advance(self.streams.check_chunk(id, chunk)?)
        })
        .map(drop)
    }

    /// The decoded bytes of part number `id`.
    pub(crate) fn part_source(&self, id: usize) -> Arc<dyn Source + '_> {
        Arc::new(Decoded { archive: self, id })
    }
}

/// An archive's decoded values, to serve as a base, or to be compared or compressed again.
impl<'a> From<Archive<'a>> for Checkpoint<'a> {
    fn from(archive: Archive<'a>) -> Self {
        let (manifest, archive) = (archive.manifest.clone(), Arc::new(archive));
        let decoded =
            |id| Arc::new(Decoded { archive: archive.clone(), id }) as Arc<dyn Source + 'a>;
        let sources = (0..manifest.parts.len()).map(decoded).collect();
        let origins = archive.streams.base.as_ref().map(|base| base.checkpoint.origins.clone());
        Self { manifest, sources, origins: origins.unwrap_or_default(), ..Self::default() }
    }
}

struct Decoded<A> {
    archive: A,
    id: usize,
}

impl<'a, A: Deref<Target = Archive<'a>> + Send + Sync> Source for Decoded<A> {
    fn len(&self) -> u64 {
        self.archive.manifest.parts[self.id].size()
    }

    /// The range holds whole values.
    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let part = &self.archive.manifest.parts[self.id];
        let dtype = part.dtype.storage();
        let values = range.start / dtype.size() as u64..range.end / dtype.size() as u64;
        Bytes::compute(range.end - range.start, |out| {
            self.archive.streams.decode(self.id, part, values, dtype, out)
        })
    }

    fn keep_decoded(&self, bytes: usize) -> bool {
        self.archive.streams.recent.set_room(bytes);
        true
    }

    /// The least along the chain: a link with coarser steps left most values as they were.
    fn noise(&self) -> Result<Option<Noise>> {
        let (streams, mut all) = (&self.archive.streams, Vec::new());
        let Some(&top) = streams.index.contents[self.id].first() else { return Ok(None) };
        for stream in &streams.index.streams[streams.index.layers(top)] {
            let head = streams.blob(stream.head, false, None)?;
            all.extend(stream.codec.noise(&head, stream.form().layout(stream.layout))?);
        }
        if let (Some(name), Some(base)) = (&streams.index.streams[top].base, &streams.base) {
            let own = &self.archive.manifest.parts[self.id];
            let mut namesakes = base.named(name);
            let source = namesakes.find(|it| it.part.shape == own.shape).map(|it| it.source);
            all.extend(source.map(Source::noise).transpose()?.flatten());
        }
        Ok(all.into_iter().min_by(|a, b| a.power().total_cmp(&b.power())))
    }
}
