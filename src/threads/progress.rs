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
    /// The call that this is a part of, and how many of its bytes this stands for.
    whole: Option<(Progress, u64)>,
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
        let done = self.0.done.swap(0, Relaxed);
        if let Some((whole, _)) = &self.0.whole {
            whole.0.done.fetch_sub(self.scaled(done), Relaxed);
        }
        self.0.total.store(total, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        let done = self.0.done.fetch_add(bytes, Relaxed);
        if let Some((whole, _)) = &self.0.whole {
            whole.advance(self.scaled(done.saturating_add(bytes)) - self.scaled(done))?;
        }
        self.check()
    }

    /// A handle for a part of the work, which counts for `bytes` here and is cancelled with this.
    pub(crate) fn share(&self, bytes: u64) -> Self {
        Self(Arc::new(State { whole: Some((self.clone(), bytes)), ..State::default() }))
    }

    /// Counts all of a share as done.
    pub(crate) fn finish(&self) -> Result<()> {
        self.start(1);
        self.advance(1)
    }

    /// What so many of a share's bytes count for in the whole.
    fn scaled(&self, done: u64) -> u64 {
        let (total, share) = (self.0.total.load(Relaxed), self.0.whole.as_ref().map_or(0, |w| w.1));
        (u128::from(done.min(total)) * u128::from(share) / u128::from(total.max(1))) as u64
    }

    /// Fails with [`Error::Cancelled`] once [`Self::cancel`] has been called.
    pub fn check(&self) -> Result<()> {
        self.0.whole.iter().try_for_each(|(whole, _)| whole.check())?;
        if self.0.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
