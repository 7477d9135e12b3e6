//! Reading a header from front to back, without holding more than a window of it.

use std::ops::Range;
use std::path::Path;

use super::{Parsed, refuse};
use crate::common::source::{Bytes, Source};
use crate::common::wire::little_endian;

const WINDOW: u64 = 32 << 10;

pub(crate) struct Cursor<'a> {
    path: &'a Path,
    source: &'a dyn Source,
    pub position: u64,
    window: Bytes<'a>,
    held: Range<u64>,
}

impl<'a> Cursor<'a> {
    /// `path` is for the message that says that the source ends too soon.
    pub fn new(path: &'a Path, source: &'a dyn Source) -> Self {
        Self { path, source, position: 0, window: Bytes::Borrowed(&[]), held: 0..0 }
    }

    pub fn remaining(&self) -> u64 {
        self.source.len() - self.position
    }

    /// Passes over `len` bytes, and returns their place.
    #[inline]
    pub fn skip(&mut self, len: u64) -> Parsed<Range<u64>> {
        if len > self.remaining() {
            let (expected, found) = (self.position.saturating_add(len), self.source.len());
            let sizes = format!("expected at least {expected} bytes, found {found}");
            return Err(
                refuse(self.path, format!("{}: {sizes}", super::mistakes::TRUNCATED)).into()
            );
        }
        self.position += len;
        Ok(self.position - len..self.position)
    }

    /// The caller bounds `len`.
    #[inline]
    pub fn take(&mut self, len: u64) -> Parsed<&[u8]> {
        let wanted = self.skip(len)?;
        if wanted.start < self.held.start || wanted.end > self.held.end {
            self.held = wanted.start..self.source.len().min(wanted.start + len.max(WINDOW));
            self.window = self.source.read(self.held.clone())?;
        }
        Ok(&self.window[(wanted.start - self.held.start) as usize..][..len as usize])
    }

    #[inline]
    pub fn byte(&mut self) -> Parsed<u8> {
        Ok(self.take(1)?[0])
    }

    /// A little-endian number of up to eight bytes.
    #[inline]
    pub fn number(&mut self, width: u64) -> Parsed<u64> {
        self.take(width).map(little_endian)
    }
}
