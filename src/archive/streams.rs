//! Decoding a range of a part from its streams' chunks.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::recent::Recent;
use super::{Blob, Index, checksum};
use crate::codec::{Decoder, Output};
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::source::{Bytes, Source};
use crate::common::wire::Reader;
use crate::delta::Base;
use crate::tensor::CHUNK_LEN;
use crate::tensor::convert::convert;
use crate::tensor::manifest::Part;
use crate::threads::parallel;
use crate::{Dtype, Error, Result};

/// Outputs of this many bytes would not stay in the cache anyway.
const UNCACHED: usize = 24 << 20;
const DECODERS_KEPT: usize = 32;
/// A longer head can take more time than a chunk, so it is never read twice.
const LONG_HEAD: u32 = 1 << 16;

type KeptDecoder = Mutex<Option<(usize, Arc<dyn Decoder>)>>;

pub(super) struct Streams<'a> {
    pub source: Box<dyn Source + 'a>,
    pub index: Index,
    pub base: Option<Base<'a>>,
    pub recent: Recent,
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
        let (mut tasks, mut start) = (Vec::new(), 0);
        for &stream in &self.index.contents[id] {
            let layout = self.index.streams[stream].layout;
            let (mut next, end) = (
                values.start.saturating_sub(start),
                values.end.saturating_sub(start).min(layout.len),
            );
            while next < end {
                let chunk = (next / CHUNK_LEN as u64) as usize;
                let held = layout.chunk(chunk);
                let wanted =
                    (next - held.start) as usize..(end.min(held.end) - held.start) as usize;
                let (bytes, rest) = out.split_at_mut(wanted.len() * dtype.size());
                (out, next) = (rest, held.end);
                tasks.push((stream, chunk, wanted, bytes));
            }
            start += layout.len;
        }
        let decode = |(stream, chunk, wanted, bytes): (usize, usize, Range<usize>, &mut [u8])| {
            let layout = self.index.streams[stream].layout;
            let (held, size) = (layout.chunk(chunk), layout.dtype.size());
            let len = (held.end - held.start) as usize;
            let decode = || {
                let mut whole = Scratch::new(len * size);
                self.decode_chunk(stream, chunk, Output::cached(&mut whole)).map(|()| whole)
            };
            let whole = match self.recent.get((stream, chunk)) {
                Some(kept) => kept,
                None if wanted.len() < len => self.recent.add((stream, chunk), decode)?,
                None if dtype != layout.dtype => Arc::new(decode()?),
                None => return self.decode_chunk(stream, chunk, Output { bytes, uncached }),
            };
            let fits =
                convert(layout.dtype, &whole[wanted.start * size..wanted.end * size], dtype, bytes);
            if fits { Ok(()) } else { Err(Error::Overflow { tensor: part.name.clone(), dtype }) }
        };
        parallel::map(tasks, decode).map(drop)
    }

    /// Decodes a chunk and drops the result. Without the base, a delta is checked as far as it can be.
    pub fn check_chunk(&self, id: usize, chunk: usize) -> Result<u64> {
        let stream = &self.index.streams[id];
        let values = stream.layout.chunk(chunk);
        let len = (values.end - values.start) as usize;
        if stream.base.is_some() && self.base.is_none() {
            let blob = self.blob(stream.chunks[chunk])?;
            let mut reader = Reader(&blob);
            reader.fixed::<u64>()?;
            let mut coded = Scratch::new(len * stream.form().coded().size());
            self.decoder(id)?.decode(values.start, reader.0, Output::cached(&mut coded))?;
        } else {
            self.decode_chunk(
                id,
                chunk,
                Output::cached(&mut Scratch::new(len * stream.layout.dtype.size())),
            )?;
        }
        Ok((len * stream.layout.dtype.size()) as u64)
    }

    fn decode_chunk(&self, id: usize, chunk: usize, out: Output<'_>) -> Result<()> {
        let stream = &self.index.streams[id];
        let (form, values) = (stream.form(), stream.layout.chunk(chunk));
        let blob = self.blob(stream.chunks[chunk])?;
        let mut reader = Reader(&blob);
        if form.is_identity() {
            return self.decoder(id)?.decode(values.start, reader.0, out);
        }
        let base = match &stream.base {
            Some(name) => {
                self.base_values(name, stream.layout.dtype, values.clone(), reader.fixed()?)?
            }
            None => Bytes::Borrowed(&[]),
        };
        let mut coded = Scratch::new((values.end - values.start) as usize * form.coded().size());
        self.decoder(id)?.decode(values.start, reader.0, Output::cached(&mut coded))?;
        form.restore(&coded, &base, out.bytes);
        Ok(())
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
        base.find(name, dtype, values, hash)?.ok_or_else(|| {
            Error::Base(format!("wrong base: the archive was made from {needed:?}, and this one lacks or differs in {name:?}"))
        })
    }

    fn decoder(&self, id: usize) -> Result<Arc<dyn Decoder>> {
        let stream = &self.index.streams[id];
        let place = self.long_headed.get(&id).unwrap_or(&self.decoders[id % DECODERS_KEPT]);
        let mut kept = place.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, decoder)) = kept.as_ref().filter(|(kept, _)| *kept == id) {
            return Ok(decoder.clone());
        }
        let decoder =
            stream.codec.decoder(&self.blob(stream.head)?, stream.form().layout(stream.layout))?;
        Ok(kept.insert((id, decoder.into())).1.clone())
    }

    fn blob(&self, blob: Blob) -> Result<Bytes<'_>> {
        let bytes = self.source.read(blob.offset..blob.offset + u64::from(blob.len))?;
        require(checksum(&bytes) == blob.checksum, "a chunk fails its checksum").map(|()| bytes)
    }
}
