//! Several sources, one after the other.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::common::source::{Bytes, Source};

pub(crate) struct Joined<'a>(Vec<Link<'a>>);

struct Link<'a> {
    place: Range<u64>,
    source: Arc<dyn Source + 'a>,
    grain: u64,
}

impl<'a> Joined<'a> {
    /// Each source is read only at multiples of its number of bytes. The whole is read anywhere.
    pub fn new(sources: impl IntoIterator<Item = (Arc<dyn Source + 'a>, u64)>) -> Self {
        let mut end = 0;
        let links = sources.into_iter().map(|(source, grain)| {
            end += source.len();
            Link { place: end - source.len()..end, source, grain }
        });
        Self(links.collect())
    }
}

impl Source for Joined<'_> {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |last| last.place.end)
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let first = self.0.partition_point(|link| link.place.end <= range.start);
        let links = self.0[first..].iter().take_while(|link| link.place.start < range.end);
        let reads = links.map(|Link { place, source, grain }| {
            let start = range.start.max(place.start) - place.start;
            let end = range.end.min(place.end) - place.start;
            (source, start..end, start - start % grain..end.next_multiple_of(*grain))
        });
        if let Some((source, wanted, rounded)) = reads.clone().next()
            && wanted == rounded
            && wanted.end - wanted.start == range.end - range.start
        {
            return source.read(wanted);
        }
        Bytes::compute(range.end - range.start, |mut out| {
            for (source, wanted, rounded) in reads {
                let len = (wanted.end - wanted.start) as usize;
                let skipped = (wanted.start - rounded.start) as usize;
                out[..len].copy_from_slice(&source.read(rounded)?[skipped..][..len]);
                out = &mut out[len..];
            }
            Ok(())
        })
    }
}
