//! Archives in a store where each read is a request: opening them, and fetching ahead.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::fetch::Fetch;
use super::windows::{Need, windows};
use super::{Archive, Limits, Tensor};
use crate::Result;
use crate::common::lock;
use crate::common::source::{Bytes, Slice, Store};

impl Archive<'static> {
    /// Opens an archive of `len` bytes wherever it is: `read_at(offset, out)` fills all of `out`.
    ///
    /// Reads are few and large, so each may be a request over a network. Opening takes at most
    /// three, and a tensor or a range of its rows at most two. For several tensors, see
    /// [`Self::prefetch`]. Any thread may call `read_at`, and its error becomes
    /// [`Error::Read`](crate::Error::Read).
    pub fn from_reader(
        len: u64,
        read_at: impl Fn(u64, &mut [u8]) -> io::Result<()> + Send + Sync + 'static,
        limits: &Limits,
    ) -> Result<Self> {
        let store = Arc::new(Store { len, read_at: Box::new(read_at) });
        let source = Slice { whole: store.clone(), range: 0..len };
        let mut archive = Self::new(Box::new(source), limits)?;
        archive.streams.remote = Some(Remote { store, ahead: Mutex::default() });
        Ok(archive)
    }
}

/// Keeps [`Archive::prefetch`] going. Once it is dropped no request starts, but those that are
/// under way finish in the background.
#[must_use = "dropping it ends the fetching"]
pub struct Prefetch {
    _ahead: Option<Arc<Ahead>>,
}

/// Its workers may outlive it, but then no reader finds their windows.
struct Ahead(Arc<Fetch>);

impl Drop for Ahead {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Archive<'_> {
    /// Says that these rows of its tensors will be decoded once each, in about this order.
    ///
    /// An archive [from a reader](Self::from_reader) then fetches them in large ranges, 16 at a
    /// time, up to 256 MiB ahead of the decoding. A single tensor takes at most two requests,
    /// however many calls decode it. For any other archive this does nothing.
    pub fn prefetch<'t>(
        &self,
        rows: impl IntoIterator<Item = (Tensor<'t>, Range<u64>)>,
    ) -> Prefetch {
        let own = rows.into_iter().filter(|(tensor, _)| tensor.is_in(self));
        self.prefetch_parts(own.map(|(tensor, rows)| (tensor.id, tensor.values(rows))))
    }

    /// As [`Self::prefetch`], for all tensors and files in their stored order.
    pub fn prefetch_all(&self) -> Prefetch {
        self.prefetch_parts((0..self.manifest.parts.len()).map(|id| (id, 0..u64::MAX)))
    }

    /// Takes parts' numbers, each with a range of its values.
    pub(crate) fn prefetch_parts(
        &self,
        parts: impl Iterator<Item = (usize, Range<u64>)>,
    ) -> Prefetch {
        let Some(remote) = &self.streams.remote else { return Prefetch { _ahead: None } };
        let parts: Vec<_> = parts.map(|(id, values)| self.streams.needs(id, values)).collect();
        let parallel = parts.len() > 1;
        let needs = parts.into_iter().flatten().filter(|need| remote.ahead(&need.range).is_none());
        let fetch = Arc::new(Fetch::new(remote.store.clone(), windows(needs.collect(), parallel)));
        fetch.read_ahead(0);
        let (ahead, mut all) = (Arc::new(Ahead(fetch)), lock(&remote.ahead));
        all.retain(|earlier| earlier.strong_count() > 0);
        all.push(Arc::downgrade(&ahead));
        Prefetch { _ahead: Some(ahead) }
    }
}

pub(super) struct Remote {
    store: Arc<Store>,
    /// The oldest first.
    ahead: Mutex<Vec<Weak<Ahead>>>,
}

impl Remote {
    /// One call's own requests, for what is not being fetched ahead.
    pub fn fetch(&self, mut needs: Vec<Need>) -> Fetch {
        needs.retain(|need| self.ahead(&need.range).is_none());
        Fetch::new(self.store.clone(), windows(needs, false))
    }

    /// The blob, if a window holds it.
    pub fn read(&self, need: &Need, own: Option<&Fetch>) -> Result<Option<Bytes<'static>>> {
        let Need { range, is_chunk } = need;
        if !is_chunk && let Some(head) = self.head(range, own) {
            return Ok(Some(head));
        }
        if let Some((own, at)) = own.and_then(|own| Some((own, own.find(range)?))) {
            return own.read(at, range, *is_chunk);
        }
        let Some((fetch, at)) = self.ahead(range) else { return Ok(None) };
        fetch.read_ahead(at + 1);
        fetch.read(at, range, *is_chunk)
    }

    fn head(&self, range: &Range<u64>, own: Option<&Fetch>) -> Option<Bytes<'static>> {
        own.and_then(|own| own.head(range)).or_else(|| {
            lock(&self.ahead).iter().filter_map(Weak::upgrade).find_map(|ahead| ahead.0.head(range))
        })
    }

    fn ahead(&self, range: &Range<u64>) -> Option<(Arc<Fetch>, usize)> {
        lock(&self.ahead).iter().rev().filter_map(Weak::upgrade).find_map(|ahead| {
            let at = ahead.0.find(range).filter(|&at| ahead.0.is_live(at))?;
            Some((ahead.0.clone(), at))
        })
    }
}
