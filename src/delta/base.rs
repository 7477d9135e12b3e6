//! A base's values, and their identity.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::common::lock;
use crate::common::source::{Bytes, Source};
use crate::tensor::convert::convert;
use crate::tensor::manifest::Part;
use crate::{Checkpoint, Dtype, Result};

/// Identifies one chunk of a base's tensor. Each chunk of a delta starts with it, so the base is
/// checked as it is read, and how its files are sharded makes no difference.
pub(crate) fn hash(values: &[u8]) -> u64 {
    crate::common::checksums::crc64_nvme(values)
}

#[derive(Clone, Copy)]
pub(crate) struct BaseTensor<'a> {
    pub part: &'a Part,
    pub source: &'a dyn Source,
}

impl<'a> BaseTensor<'a> {
    /// A range of values in the fine-tune's dtype, so that a tensor that was only cast is unchanged.
    pub fn read(&self, values: Range<u64>, dtype: Dtype) -> Result<Bytes<'a>> {
        let own = self.part.dtype;
        let bytes =
            self.source.read(values.start * own.size() as u64..values.end * own.size() as u64)?;
        if own == dtype {
            return Ok(bytes);
        }
        Bytes::compute((values.end - values.start) * dtype.size() as u64, |out| {
            // An overflow gives infinity on both sides alike.
            convert(own, &bytes, dtype, out);
            Ok(())
        })
    }
}

/// A tensor's number, the dtype that it is read as, and a range of its values.
type Place = (usize, Dtype, Range<u64>);

/// A base as a decoder uses it.
pub(crate) struct Base<'a> {
    pub checkpoint: Checkpoint<'a>,
    by_name: HashMap<String, Vec<usize>>,
    /// The hashes that did not match. If each were computed again, the time would grow
    /// exponentially along a chain of bases in which files repeat a name.
    misses: Mutex<HashMap<Place, u64>>,
    /// Which of a name's tensors matched last. In a base of several models the same one will again.
    last_match: AtomicUsize,
}

impl<'a> Base<'a> {
    pub fn new(checkpoint: Checkpoint<'a>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (id, _, part) in checkpoint.manifest.tensors() {
            by_name.entry(part.name.clone()).or_default().push(id);
        }
        Self { checkpoint, by_name, misses: Mutex::default(), last_match: AtomicUsize::new(0) }
    }

    /// Its tensors of that name.
    pub fn named(&self, name: &str) -> impl Iterator<Item = BaseTensor<'_>> {
        let ids = self.by_name.get(name).into_iter().flatten();
        ids.map(|&id| self.checkpoint.base_tensor(id))
    }

    /// The values with this hash, from whichever file has them under this name.
    pub fn find(
        &self,
        name: &str,
        dtype: Dtype,
        values: Range<u64>,
        expected: u64,
    ) -> Result<Option<Bytes<'_>>> {
        let misses = || lock(&self.misses);
        let ids = self.by_name.get(name).map_or(&[][..], Vec::as_slice);
        let first = self.last_match.load(Relaxed).min(ids.len());
        for at in (first..ids.len()).chain(0..first) {
            let id = ids[at];
            let (tensor, key) = (self.checkpoint.base_tensor(id), (id, dtype, values.clone()));
            let may_match = misses().get(&key).is_none_or(|&known| known == expected);
            if may_match && tensor.part.dtype.converts_to(dtype) && values.end <= tensor.part.len()
            {
                let bytes = tensor.read(values.clone(), dtype)?;
                match hash(&bytes) {
                    found if found == expected => {
                        self.last_match.store(at, Relaxed);
                        return Ok(Some(bytes));
                    }
                    found => misses().insert(key, found),
                };
            }
        }
        Ok(None)
    }
}

impl Checkpoint<'_> {
    pub(crate) fn base_tensor(&self, id: usize) -> BaseTensor<'_> {
        BaseTensor { part: &self.manifest.parts[id], source: &*self.sources[id] }
    }
}
