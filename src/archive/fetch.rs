//! Reading a slow store in few, large requests, ahead of the threads that decode.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use super::windows::Window;
use crate::Result;
use crate::common::lock;
use crate::common::source::{Bytes, Store};

/// Requests that run in the background at once. Each waits a round trip for its first byte, while
/// the others keep the link busy.
const CONNECTIONS: usize = if cfg!(target_family = "wasm") { 0 } else { 16 };
/// Windows that are asked for beyond the one that is being decoded.
const WINDOWS_AHEAD: usize = 2 * CONNECTIONS;
/// Nothing is fetched ahead while this many bytes wait to be decoded.
const MOST_HELD: u64 = 256 << 20;

/// Windows in the order of their use. Each is fetched once, and freed when its chunks are read.
pub(super) struct Fetch {
    store: Arc<Store>,
    slots: Vec<Slot>,
    /// The slots' numbers, in the order of their offsets.
    by_offset: Vec<usize>,
    /// The heads that have been read. A tensor's decoder may be made again after its first window
    /// is freed, when other threads have gone far ahead, and that must not wait for a request.
    heads: Mutex<HashMap<Range<u64>, Arc<Vec<u8>>>>,
    held: AtomicU64,
    queue: Mutex<Queue>,
}

struct Slot {
    range: Range<u64>,
    /// Whether it has been queued or read.
    is_asked_for: AtomicBool,
    /// Whoever fetches holds the lock, so the others wait for the same request.
    state: Mutex<State>,
}

struct State {
    bytes: Option<Arc<Vec<u8>>>,
    reads_left: usize,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<usize>,
    workers: usize,
}

impl Fetch {
    pub fn new(store: Arc<Store>, windows: Vec<Window>) -> Self {
        let mut by_offset: Vec<_> = (0..windows.len()).collect();
        by_offset.sort_unstable_by_key(|&at| windows[at].range.start);
        let slots = windows.into_iter().map(|Window { range, reads }| Slot {
            range,
            is_asked_for: AtomicBool::new(false),
            state: Mutex::new(State { bytes: None, reads_left: reads }),
        });
        let (heads, held, queue) = Default::default();
        Self { store, slots: slots.collect(), by_offset, heads, held, queue }
    }

    /// The number of the window that holds `range`.
    pub fn find(&self, range: &Range<u64>) -> Option<usize> {
        let after = self.by_offset.partition_point(|&at| self.slots[at].range.start <= range.start);
        let at = self.by_offset[after.checked_sub(1)?];
        (range.end <= self.slots[at].range.end).then_some(at)
    }

    /// Whether window `at` has not been freed. It never waits for a request.
    pub fn is_live(&self, at: usize) -> bool {
        self.slots[at].state.try_lock().map_or(true, |state| state.reads_left > 0)
    }

    /// `range` of window `at`, unless that has been freed. Reading a chunk counts towards freeing
    /// it. Reading a head does not, since a decoder may be kept or made twice.
    pub fn read(
        &self,
        at: usize,
        range: &Range<u64>,
        is_chunk: bool,
    ) -> Result<Option<Bytes<'static>>> {
        let slot = &self.slots[at];
        slot.is_asked_for.store(true, Relaxed);
        let mut state = self.fetched(slot)?;
        let Some(bytes) = state.bytes.clone() else { return Ok(None) };
        state.reads_left -= usize::from(is_chunk);
        if state.reads_left == 0 {
            state.bytes = None;
            self.held.fetch_sub(bytes.len() as u64, Relaxed);
        }
        let [start, end] = [range.start, range.end].map(|at| (at - slot.range.start) as usize);
        if !is_chunk {
            lock(&self.heads).insert(range.clone(), Arc::new(bytes[start..end].to_vec()));
        }
        Ok(Some(Bytes::Shared(bytes, start..end)))
    }

    /// The head at `range`, if it has been read before.
    pub fn head(&self, range: &Range<u64>) -> Option<Bytes<'static>> {
        lock(&self.heads).get(range).map(|head| Bytes::Shared(head.clone(), 0..head.len()))
    }

    fn fetched<'s>(&self, slot: &'s Slot) -> Result<MutexGuard<'s, State>> {
        let mut state = lock(&slot.state);
        if state.bytes.is_none() && state.reads_left > 0 {
            let bytes = self.store.fetch(slot.range.clone())?;
            self.held.fetch_add(bytes.len() as u64, Relaxed);
            state.bytes = Some(Arc::new(bytes));
        }
        Ok(state)
    }

    /// Has window `first` and those that follow it fetched in the background. Threads decode
    /// different stretches of a model, so each pulls the windows that lie ahead of its own.
    pub fn read_ahead(self: &Arc<Self>, first: usize) {
        let mut queue = lock(&self.queue);
        for (at, slot) in self.slots.iter().enumerate().skip(first).take(WINDOWS_AHEAD) {
            if !slot.is_asked_for.swap(true, Relaxed) {
                queue.waiting.push_back(at);
            }
        }
        let wanted = if self.held.load(Relaxed) < MOST_HELD { queue.waiting.len() } else { 0 };
        for _ in 0..wanted.min(CONNECTIONS - queue.workers) {
            let fetch = self.clone();
            // Where there are no threads, each window is fetched by its first reader.
            let worker = std::thread::Builder::new().spawn(move || fetch.work());
            queue.workers += usize::from(worker.is_ok());
        }
    }

    fn work(&self) {
        while let Some(at) = self.next() {
            // The window's reader will try again, and report the error.
            drop(self.fetched(&self.slots[at]));
        }
    }

    /// The next window to fetch. Without one, the worker has to stop.
    fn next(&self) -> Option<usize> {
        let mut queue = lock(&self.queue);
        let next = (self.held.load(Relaxed) < MOST_HELD).then(|| queue.waiting.pop_front());
        queue.workers -= usize::from(next.flatten().is_none());
        next.flatten()
    }

    /// Starts no more requests.
    pub fn cancel(&self) {
        self.slots.iter().for_each(|slot| slot.is_asked_for.store(true, Relaxed));
        lock(&self.queue).waiting.clear();
    }
}
