//! A file's bytes as a list of spans, each of which can be decoded alone.

use std::ops::Range;
use std::sync::Arc;

use super::joined::Joined;
use super::swapped::swap_if_big_endian;
use crate::Result;
use crate::common::source::Source;
use crate::formats::pieces::windows;
use crate::formats::{File, Piece};
use crate::tensor::CHUNK_LEN;
use crate::tensor::manifest::FileKind;

#[derive(Default)]
pub(crate) struct Contents<'a> {
    /// In order and without gaps. None is empty.
    pub(super) spans: Vec<Span<'a>>,
    /// The ranges of the file whose CRC-32 it holds. They are in order, and consist of whole spans.
    pub(super) runs: Vec<Range<u64>>,
}

pub(super) struct Span<'a> {
    pub offset: u64,
    pub source: Arc<dyn Source + 'a>,
    /// The source is read only at multiples of so many bytes.
    pub grain: u64,
    /// It is read fastest so many bytes at a time.
    pub step: u64,
    /// The run that it lies in.
    pub run: Option<usize>,
    /// The run whose checksum takes the place of its four bytes.
    pub checksum_of: Option<usize>,
}

/// A range of a span's bytes.
pub(super) type Window<'a> = (&'a Span<'a>, Range<u64>);

impl<'a> Contents<'a> {
    pub fn of(file: &File<'a>) -> Result<Self> {
        if file.kind == FileKind::Spliced {
            return super::splice::contents(&file.pieces);
        }
        let mut contents = Self::default();
        file.pieces.iter().for_each(|piece| contents.push(Span::of(piece)));
        Ok(contents)
    }

    pub fn len(&self) -> u64 {
        self.spans.last().map_or(0, |last| last.offset + last.source.len())
    }

    /// The file's bytes, to be read in any order. Its checksums are zeros.
    pub fn into_source(self) -> Arc<dyn Source + 'a> {
        Arc::new(Joined::new(self.spans.into_iter().map(|span| (span.source, span.grain))))
    }

    pub(super) fn push(&mut self, span: Span<'a>) {
        if span.source.len() > 0 {
            self.spans.push(Span { offset: self.len(), ..span });
        }
    }
}

impl<'a> Span<'a> {
    /// Its step is that of a stream's chunks, if `grain` is the size of the values.
    pub fn new(source: Arc<dyn Source + 'a>, grain: u64) -> Self {
        let step = grain * CHUNK_LEN as u64;
        Self { offset: 0, source, grain, step, run: None, checksum_of: None }
    }

    pub fn of((part, source): &Piece<'a>) -> Self {
        Self::new(swap_if_big_endian(part, source.clone()), part.dtype.size() as u64)
    }

    pub fn windows(&self) -> impl Iterator<Item = Window<'_>> + Send {
        windows(self.source.len(), self.step).map(move |range| (self, range))
    }
}
