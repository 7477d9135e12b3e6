//! Chunks that were decoded for only some of their values, since the next read may want others.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::Result;
use crate::common::lock;
use crate::common::scratch::Scratch;

/// It bounds the time of a search.
const MOST_CHUNKS: usize = 512;

/// A stream's number and a chunk's.
type Key = (usize, usize);
type Chunks = VecDeque<(Key, Arc<Scratch>)>;

#[derive(Default)]
pub(super) struct Recent {
    /// The bytes that are kept beside the newest chunk.
    room: AtomicUsize,
    /// The newest first.
    chunks: Mutex<Chunks>,
    last_missed: Mutex<Option<Key>>,
}

impl Recent {
    pub fn set_room(&self, bytes: usize) {
        self.room.store(bytes, Relaxed);
    }

    pub fn get(&self, key: Key) -> Option<Arc<Scratch>> {
        self.chunks().iter().find(|(kept, _)| *kept == key).map(|(_, values)| values.clone())
    }

    /// Whether a chunk that is not kept is worth keeping. Reads that jump about would only replace
    /// one chunk with the next, so without room it must be asked for twice in a row.
    pub fn is_worth_keeping(&self, key: Key) -> bool {
        self.room.load(Relaxed) > 0 || lock(&self.last_missed).replace(key) == Some(key)
    }

    /// Keeps what `decode` gives. The oldest go first, so that it can reuse their memory.
    pub fn add(&self, key: Key, decode: impl FnOnce() -> Result<Scratch>) -> Result<Arc<Scratch>> {
        let (mut chunks, mut held) = (self.chunks(), 0);
        let fitting = chunks.iter().take(MOST_CHUNKS).take_while(|(_, values)| {
            held += values.capacity();
            held <= self.room.load(Relaxed)
        });
        let fitting = fitting.count();
        chunks.truncate(fitting);
        drop(chunks);
        let values = Arc::new(decode()?);
        self.chunks().push_front((key, values.clone()));
        Ok(values)
    }

    fn chunks(&self) -> MutexGuard<'_, Chunks> {
        lock(&self.chunks)
    }
}
