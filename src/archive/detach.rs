//! Rewriting a delta so that it needs no base, and decodes to the same bytes as before.
//!
//! Each of its differences becomes either a *stack* of the chain's own streams, each on the one
//! before, or the decoded values stored exactly, whichever is smaller.

use std::ops::Range;

use super::index::DEEPEST_STACK;
use super::streams::Streams;
use super::{Archive, Index, Sink, Stream, Writer, checksum};
use crate::codec::lossless::Lossless;
use crate::codec::{Encoder, Output, fitting};
use crate::common::scratch::Scratch;
use crate::common::source::Source;
use crate::delta::hash;
use crate::tensor::Layout;
use crate::threads::parallel;
use crate::{Checkpoint, Codec, Progress, Result};

/// Chunks that are encoded before they are written.
const WAVE: usize = 64;

/// A stream of one of the chain's archives.
#[derive(Clone, Copy)]
struct Layer<'a> {
    streams: &'a Streams<'a>,
    id: usize,
}

enum Rewrite<'a> {
    /// As it is.
    Copy(Layer<'a>),
    /// The lowest layer first.
    Stack(Vec<Layer<'a>>),
    /// The values of the part that it starts.
    Exact(&'a dyn Source),
}

/// Writes `chain[0]`, whose bases follow it as far as they are archives. `decoded` has its values.
/// Returns the size.
pub(crate) fn write_detached<'a>(
    chain: &'a [Archive<'a>],
    decoded: &'a Checkpoint<'a>,
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<u64> {
    let Archive { streams, manifest, .. } = &chain[0];
    let old = &streams.index;
    // For each stream, a part that starts with it, and that part's path. Only those are deltas.
    let mut owners = vec![None; old.streams.len()];
    for file in &manifest.files {
        for (part, id) in
            file.parts.clone().filter_map(|part| Some((part, old.contents[part].first()?)))
        {
            owners[*id].get_or_insert((part, &file.path[..]));
        }
    }
    progress.start(old.streams.iter().fold(0, |all, it| all.saturating_add(it.layout.size())));
    let rewrites = parallel::map(owners.into_iter().enumerate().collect(), |(id, owner)| {
        let top = Layer { streams, id };
        let rewrite = match owner.filter(|_| top.stream().base.is_some()) {
            Some((part, path)) => {
                let stack = stack(top, &chain[1..], path).map(|it| trimmed(it, progress));
                stack
                    .transpose()?
                    .flatten()
                    .map_or(Rewrite::Exact(&*decoded.sources[part]), Rewrite::Stack)
            }
            None => Rewrite::Copy(top),
        };
        progress.advance(top.stream().layout.size()).map(|()| rewrite)
    })?;

    let (mut writer, mut index, mut places) = (Writer::new(sink)?, Index::default(), Vec::new());
    for (rewrite, stream) in rewrites.into_iter().zip(&old.streams) {
        progress.check()?;
        match rewrite {
            Rewrite::Copy(layer) => index.streams.push(layer.copy(&mut writer)?),
            Rewrite::Stack(layers) => {
                for layer in layers {
                    index.streams.push(layer.copy(&mut writer)?);
                }
            }
            Rewrite::Exact(values) => {
                index.streams.push(exact(stream.layout, values, &mut writer, progress)?);
            }
        }
        places.push(index.streams.len() - 1);
    }
    let moved = |streams: &Vec<usize>| streams.iter().map(|&id| places[id]).collect();
    index.contents = old.contents.iter().map(moved).collect();
    writer.finish(&index, manifest)
}

/// The streams that `top` seems to rest on, from the lowest up to itself, if they can be stacked.
fn stack<'a>(top: Layer<'a>, bases: &'a [Archive<'a>], path: &[u8]) -> Option<Vec<Layer<'a>>> {
    let (mut layers, mut bases, mut last) = (vec![top], bases.iter(), top);
    while last.stream().is_delta() {
        last = match &last.stream().base {
            None => Layer { id: last.id - 1, ..last },
            Some(name) => {
                let base = bases.next().filter(|_| !last.stream().bare)?;
                let tensor = base.named(name).min_by_key(|tensor| tensor.file.path != path)?;
                Layer {
                    streams: &base.streams,
                    id: *base.streams.index.contents[tensor.id].first()?,
                }
            }
        };
        layers.push(last);
    }
    layers.reverse();
    layers.iter().all(|layer| top.stream().may_rest_on(layer.stream())).then_some(layers)
}

/// The layers that change a value. `None` if one does not rest on the last, or if exact storage is
/// smaller.
fn trimmed<'a>(layers: Vec<Layer<'a>>, progress: &Progress) -> Result<Option<Vec<Layer<'a>>>> {
    let layout = layers[0].stream().layout;
    let middle = layout.chunk_count() / 2;
    let outcomes = parallel::map((0..layout.chunk_count()).collect(), |chunk| {
        progress.check()?;
        let range = layout.chunk(chunk);
        let size = (range.end - range.start) as usize * layout.dtype.size();
        let (mut values, mut next, mut changes) =
            (Scratch::new(size), Scratch::new(size), vec![true]);
        layers[0].streams.decode_chunk(layers[0].id, chunk, None, Output::cached(&mut values))?;
        for layer in &layers[1..] {
            let (decoder, blob) = layer.streams.load(layer.id, chunk, None)?;
            let delta = layer.stream().open_delta(&blob)?;
            if hash(&values) != delta.base_hash {
                return Ok(None);
            }
            delta.restore(&*decoder, range.start, &values, &mut next)?;
            changes.push(*next != *values);
            std::mem::swap(&mut values, &mut next);
        }
        let sample = (chunk == middle).then(|| coded(layout, range, &values)).transpose()?;
        Ok(Some((changes, sample.map_or(0.0, |sample| sample.len() as f64 / size as f64))))
    })?;
    let Some(outcomes) = outcomes.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    let changes = |depth: usize| outcomes.iter().any(|(changes, _)| changes[depth]);
    let kept: Vec<_> = (0..layers.len()).filter(|&at| changes(at)).map(|at| layers[at]).collect();
    let bytes: u64 = kept.iter().map(|layer| layer.stream().stored_bytes()).sum();
    let is_smaller = bytes as f64 <= outcomes[middle].1 * layout.size() as f64;
    Ok((is_smaller && kept.len() <= DEEPEST_STACK).then_some(kept))
}

impl<'a> Layer<'a> {
    fn stream(self) -> &'a Stream {
        &self.streams.index.streams[self.id]
    }

    /// Appends its blobs. A delta then rests on the stream that was written last.
    fn copy(self, writer: &mut Writer<'_>) -> Result<Stream> {
        let old = self.stream();
        let mut copy = |&blob| writer.append(&self.streams.blob(blob, false, None)?, blob.checksum);
        let (head, chunks) =
            (copy(&old.head)?, old.chunks.iter().map(copy).collect::<Result<_>>()?);
        Ok(Stream { base: None, stacked: old.is_delta(), head, chunks, ..*old })
    }
}

fn coded(layout: Layout, range: Range<u64>, values: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fitting(Lossless::new(layout.dtype).encode(range.start, values, &mut bytes)).map(|_| bytes)
}

fn exact(
    layout: Layout,
    values: &dyn Source,
    writer: &mut Writer<'_>,
    progress: &Progress,
) -> Result<Stream> {
    let (head, mut chunks) = (writer.append(&[], checksum(&[]))?, Vec::new());
    for first in (0..layout.chunk_count()).step_by(WAVE) {
        progress.check()?;
        let wave = (first..layout.chunk_count().min(first + WAVE)).map(|chunk| layout.chunk(chunk));
        let encode =
            |range: Range<u64>| coded(layout, range.clone(), &values.read(layout.bytes(range))?);
        for bytes in parallel::map(wave.collect(), encode)? {
            chunks.push(writer.append(&bytes, checksum(&bytes))?);
        }
    }
    Ok(Stream::new(layout, Codec::EXACT, None, head, chunks))
}
