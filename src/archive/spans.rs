//! Which chunks hold a range of a part's values.

use std::ops::Range;

use super::windows::Need;
use super::{Blob, Index};
use crate::tensor::CHUNK_LEN;

/// Some of one chunk's values.
pub(super) struct Span {
    pub stream: usize,
    pub chunk: usize,
    /// Counted from the chunk's start.
    pub wanted: Range<usize>,
}

impl Blob {
    pub(super) fn range(&self) -> Range<u64> {
        self.offset..self.offset + u64::from(self.len)
    }
}

impl Index {
    /// Those of `values` that part number `id` has, in order.
    pub(super) fn spans(&self, id: usize, values: Range<u64>) -> impl Iterator<Item = Span> {
        let mut before = 0;
        self.contents[id].iter().flat_map(move |&stream| {
            let layout = self.streams[stream].layout;
            let [start, end] =
                [values.start, values.end].map(|at| at.saturating_sub(before).min(layout.len));
            before += layout.len;
            let chunk_len = CHUNK_LEN as u64;
            let chunks =
                if start < end { start / chunk_len..end.div_ceil(chunk_len) } else { 0..0 };
            chunks.map(move |chunk| {
                let held = layout.chunk(chunk as usize);
                let [start, end] =
                    [start, end].map(|at| (at.clamp(held.start, held.end) - held.start) as usize);
                Span { stream, chunk: chunk as usize, wanted: start..end }
            })
        })
    }

    /// The spans' chunks, each stream's after its head if `needs_head` says so.
    pub(super) fn needs(
        &self,
        spans: impl Iterator<Item = Span>,
        needs_head: impl Fn(usize) -> bool,
    ) -> Vec<Need> {
        let (mut needs, mut last) = (Vec::new(), None);
        for Span { stream: id, chunk, .. } in spans {
            let is_first = last.replace(id) != Some(id);
            for layer in self.layers(id) {
                let stream = &self.streams[layer];
                if is_first && needs_head(layer) {
                    needs.push(Need { range: stream.head.range(), is_chunk: false });
                }
                needs.push(Need { range: stream.chunks[chunk].range(), is_chunk: true });
            }
        }
        needs
    }
}
