//! Watching and cancelling work from another thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::{Error, Result};

/// A handle on a running call. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<State>);

#[derive(Debug, Default)]
struct State {
    done: AtomicU64,
    total: AtomicU64,
    cancelled: AtomicBool,
}

impl Progress {
    /// The uncompressed bytes handled so far in this pass, and their total.
    pub fn position(&self) -> (u64, u64) {
        let total = self.0.total.load(Relaxed);
        (self.0.done.load(Relaxed).min(total), total)
    }

    /// Makes the call stop soon with [`Error::Cancelled`], leaving no output file.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    pub(crate) fn start(&self, total: u64) {
        self.0.done.store(0, Relaxed);
        self.0.total.store(total, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.0.done.fetch_add(bytes, Relaxed);
        self.check()
    }

    /// Fails with [`Error::Cancelled`] once [`Self::cancel`] has been called.
    pub fn check(&self) -> Result<()> {
        if self.0.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
