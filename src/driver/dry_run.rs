//! The index and size of an archive that is not written.

use crate::Result;
use crate::archive::{Blob, Index, Sink, Stream, Writer, checksum};
use crate::plan::Forecast;
use crate::plan::items::Item;
use crate::tensor::manifest::Manifest;

/// One stream for each item, with its bytes shared evenly among its chunks.
pub(super) fn streams(items: &[Item<'_>], forecasts: &[Forecast]) -> Vec<Stream> {
    let mut seed = 0_u32;
    let mut stream = |item: &Item<'_>, forecast: &Forecast| {
        let (bytes, count) = (forecast.cost.bytes as u64, item.layout.chunk_count() as u64);
        let base = item.base.filter(|_| forecast.delta).map(|base| base.part.name.clone());
        // Made-up checksums keep the index as hard to compress as the real one.
        let mut blob = |len: u64| {
            seed = checksum(&seed.to_le_bytes());
            Blob { offset: 0, len: len as u32, checksum: seed }
        };
        let head = blob(u64::from(forecast.codec.is_lossy()));
        let rest = bytes.saturating_sub(head.len.into());
        let chunks = (0..count).map(|chunk| blob((rest + chunk) / count)).collect();
        Stream::new(item.layout, forecast.codec, base, head, chunks)
    };
    items.iter().zip(forecasts).map(|(item, forecast)| stream(item, forecast)).collect()
}

/// The size of the archive that has this index.
pub(super) fn size(index: &Index, manifest: &Manifest) -> Result<u64> {
    let frame = Writer::new(&mut Discard)?.finish(index, manifest)?;
    Ok(frame + index.streams.iter().map(Stream::stored_bytes).sum::<u64>())
}

/// Takes bytes and keeps none.
pub(super) struct Discard;

impl Sink for Discard {
    fn append(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn rewind(&mut self, _: u64) -> Result<()> {
        Ok(())
    }
}
