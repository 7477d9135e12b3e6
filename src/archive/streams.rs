//! Decoding a range of a part from its streams' chunks.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::fetch::Fetch;
use super::recent::Recent;
use super::remote::Remote;
use super::spans::Span;
use super::windows::Need;
use super::{Blob, Index, checksum};
use crate::codec::{Decoder, Output};
use crate::common::error::require;
use crate::common::lock;
use crate::common::scratch::Scratch;
use crate::common::source::{Bytes, Source};
use crate::delta::{Base, hash};
use crate::tensor::convert::convert;
use crate::tensor::manifest::Part;
use crate::threads::parallel;
use crate::{Dtype, Error, Result};

/// Outputs of this many bytes would not stay in the cache anyway.
const UNCACHED: usize = 24 << 20;
/// A read of one value of a chunk in this many, or fewer, may stop at its last.
const SMALL_PART: usize = 8;
const DECODERS_KEPT: usize = 32;
/// A longer head can take more time than a chunk, so it is never read twice.
const LONG_HEAD: u32 = 1 << 16;

type KeptDecoder = Mutex<Option<(usize, Arc<dyn Decoder>)>>;

pub(super) struct Streams<'a> {
    pub source: Box<dyn Source + 'a>,
    pub index: Index,
    pub base: Option<Base<'a>>,
    pub recent: Recent,
    /// Set if each read of the source is a request.
    pub remote: Option<Remote>,
    /// By stream number, so that a head is not read again for each chunk.
    decoders: [KeptDecoder; DECODERS_KEPT],
    long_headed: HashMap<usize, KeptDecoder>,
}

impl<'a> Streams<'a> {
    pub fn new(source: Box<dyn Source + 'a>, index: Index) -> Self {
        let long = (0..index.streams.len()).filter(|&id| index.streams[id].head.len > LONG_HEAD);
        let long_headed = long.map(|id| (id, KeptDecoder::default())).collect();
        Self {
            source,
            index,
            base: None,
            recent: Recent::default(),
            remote: None,
            decoders: Default::default(),
            long_headed,
        }
    }

    /// Decodes `values` of part number `id` into `out`, which holds just as many of `dtype`.
    pub fn decode(
        &self,
        id: usize,
        part: &Part,
        values: Range<u64>,
        dtype: Dtype,
        mut out: &mut [u8],
    ) -> Result<()> {
        let uncached = out.len() >= UNCACHED;
        let fetch =
            self.remote.as_ref().map(|remote| remote.fetch(self.lacking(id, values.clone())));
        let fetch = fetch.as_ref();
        let tasks = self.index.spans(id, values).map(|Span { stream, chunk, wanted }| {
            let bytes = out.split_off_mut(..wanted.len() * dtype.size());
            (stream, chunk, wanted, bytes.expect("the buffer holds all the values"))
        });
        let tasks = tasks.collect();
        let decode = |(stream, chunk, wanted, bytes): (usize, usize, Range<usize>, &mut [u8])| {
            let layout = self.index.streams[stream].layout;
            let (held, size) = (layout.chunk(chunk), layout.dtype.size());
            let len = (held.end - held.start) as usize;
            let decode = || {
                let mut whole = Scratch::new(len * size);
                self.decode_chunk(stream, chunk, fetch, Output::cached(&mut whole)).map(|()| whole)
            };
            let whole = match self.recent.get((stream, chunk)) {
                Some(kept) => kept,
                None if wanted.len() <= len / SMALL_PART && self.suits_a_part(stream, chunk)? => {
                    let ((decoder, blob), mut whole) =
                        (self.load(stream, chunk, fetch)?, Scratch::new(len * size));
                    decoder.decode_part(held.start, &blob, wanted.clone(), &mut whole)?;
                    Arc::new(whole)
                }
                None if wanted.len() < len => self.recent.add((stream, chunk), decode)?,
                None if dtype != layout.dtype => Arc::new(decode()?),
                None => return self.decode_chunk(stream, chunk, fetch, Output { bytes, uncached }),
            };
            let fits =
                convert(layout.dtype, &whole[wanted.start * size..wanted.end * size], dtype, bytes);
            if fits { Ok(()) } else { Err(Error::Overflow { tensor: part.name.clone(), dtype }) }
        };
        parallel::map(tasks, decode).map(drop)
    }

    /// Whether a few values of a chunk are best decoded alone. A remote chunk is always kept, so
    /// that it is not fetched twice.
    fn suits_a_part(&self, id: usize, chunk: usize) -> Result<bool> {
        Ok(self.remote.is_none()
            && self.index.streams[id].form().is_identity()
            && self.decoder(id, None)?.decodes_parts()
            && !self.recent.is_worth_keeping((id, chunk)))
    }

    /// The blobs that hold `values` of part number `id`.
    pub fn needs(&self, id: usize, values: Range<u64>) -> Vec<Need> {
        self.index.needs(self.index.spans(id, values), |_| true)
    }

    /// Those of them that have not been decoded and kept.
    fn lacking(&self, id: usize, values: Range<u64>) -> Vec<Need> {
        let spans = self.index.spans(id, values);
        let spans = spans.filter(|span| self.recent.get((span.stream, span.chunk)).is_none());
        self.index.needs(spans, |stream| {
            lock(self.kept_decoder(stream)).as_ref().is_none_or(|(kept, _)| *kept != stream)
        })
    }

    /// Decodes a chunk and drops the result. Without the base, a delta is checked as far as it can be.
    pub fn check_chunk(&self, id: usize, chunk: usize) -> Result<u64> {
        let stream = &self.index.streams[id];
        let values = stream.layout.chunk(chunk);
        let mut out =
            Scratch::new((values.end - values.start) as usize * stream.layout.dtype.size());
        if stream.base.is_some() && self.base.is_none() {
            // Whether a chunk decodes does not depend on its base's values.
            let ((decoder, blob), mut blank) =
                (self.load(id, chunk, None)?, Scratch::new(out.len()));
            blank.fill(0);
            stream.open_delta(&blob)?.restore(&*decoder, values.start, &blank, &mut out)?;
        } else {
            self.decode_chunk(id, chunk, None, Output::cached(&mut out))?;
        }
        Ok(out.len() as u64)
    }

    pub fn decode_chunk(
        &self,
        id: usize,
        chunk: usize,
        fetch: Option<&Fetch>,
        out: Output<'_>,
    ) -> Result<()> {
        let stream = &self.index.streams[id];
        let (values, (decoder, blob)) = (stream.layout.chunk(chunk), self.load(id, chunk, fetch)?);
        if !stream.is_delta() {
            return stream.form().decode(&*decoder, values.start, &blob, out);
        }
        let delta = stream.open_delta(&blob)?;
        let base = match &stream.base {
            Some(name) => {
                self.base_values(name, stream.layout.dtype, values.clone(), delta.base_hash)?
            }
            None => Bytes::compute(out.bytes.len() as u64, |below| {
                self.decode_chunk(id - 1, chunk, fetch, Output::cached(below))?;
                require(hash(below) == delta.base_hash, "a stream rests on other values")
            })?,
        };
        delta.restore(&*decoder, values.start, &base, out.bytes)
    }

    /// A chunk's decoder and bytes. The head comes first, since reading a window's last chunk frees it.
    pub fn load(
        &self,
        id: usize,
        chunk: usize,
        fetch: Option<&Fetch>,
    ) -> Result<(Arc<dyn Decoder>, Bytes<'_>)> {
        Ok((
            self.decoder(id, fetch)?,
            self.blob(self.index.streams[id].chunks[chunk], true, fetch)?,
        ))
    }

    fn base_values(
        &self,
        name: &str,
        dtype: Dtype,
        values: Range<u64>,
        hash: u64,
    ) -> Result<Bytes<'_>> {
        let needed = &self.index.base_name;
        let Some(base) = &self.base else {
            return Err(Error::Base(format!(
                "this archive is a delta, and needs its base, {needed:?}"
            )));
        };
        base.find(name, dtype, values, hash)?.ok_or_else(|| self.wrong_base(name))
    }

    pub fn wrong_base(&self, tensor: &str) -> Error {
        Error::Base(format!(
            "wrong base: the archive was made from {:?}, and this one lacks or differs in {tensor:?}",
            self.index.base_name
        ))
    }

    fn kept_decoder(&self, id: usize) -> &KeptDecoder {
        self.long_headed.get(&id).unwrap_or(&self.decoders[id % DECODERS_KEPT])
    }

    fn decoder(&self, id: usize, fetch: Option<&Fetch>) -> Result<Arc<dyn Decoder>> {
        let stream = &self.index.streams[id];
        let mut kept = lock(self.kept_decoder(id));
        if let Some((_, decoder)) = kept.as_ref().filter(|(kept, _)| *kept == id) {
            return Ok(decoder.clone());
        }
        let decoder = stream
            .codec
            .decoder(&self.blob(stream.head, false, fetch)?, stream.form().layout(stream.layout))?;
        Ok(kept.insert((id, decoder.into())).1.clone())
    }

    pub fn blob(&self, blob: Blob, is_chunk: bool, fetch: Option<&Fetch>) -> Result<Bytes<'_>> {
        let need = Need { range: blob.range(), is_chunk };
        let remote = self.remote.as_ref().filter(|_| blob.len > 0);
        let bytes = match remote.map(|remote| remote.read(&need, fetch)).transpose()?.flatten() {
            Some(bytes) => bytes,
            None => self.source.read(need.range)?,
        };
        require(checksum(&bytes) == blob.checksum, "a chunk fails its checksum").map(|()| bytes)
    }
}
