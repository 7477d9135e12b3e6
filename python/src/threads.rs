//! Running work without the GIL, in a way that Ctrl-C can stop and a fork cannot break.
//!
//! Rayon's global pool is never used: a forked child would wait for threads that it does not have.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use dusq::Progress;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::exception;

/// `None` is one a core.
pub type Threads = Option<NonZeroU16>;

/// Work on this many values is one chunk: it has no use for threads, and is over in a moment.
const BRIEF: u64 = 1 << 18;
pub const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// By process and thread count. Locked only under the GIL, and so never during a fork. A child
/// keeps its parent's pools, since dropping them would wake threads that are not there.
static POOLS: Mutex<BTreeMap<(u32, Threads), Arc<ThreadPool>>> = Mutex::new(BTreeMap::new());

/// Runs `work` in a pool, while this thread watches for signals.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: Threads,
    work: impl FnOnce(&Progress) -> dusq::Result<T> + Send,
) -> PyResult<T> {
    run_interruptibly(py, threads, || (), work)
}

/// As [`run`], for work that may be waiting, and not see that it is cancelled until `interrupt`.
pub fn run_interruptibly<T: Send>(
    py: Python<'_>,
    threads: Threads,
    interrupt: impl Fn() + Sync,
    work: impl FnOnce(&Progress) -> dusq::Result<T> + Send,
) -> PyResult<T> {
    let (pool, progress) = (pool(threads)?, &Progress::default());
    let (mut result, mut signals) = (None, Ok(()));
    py.detach(|| {
        let (running, finished) = mpsc::channel::<()>();
        pool.in_place_scope(|scope| {
            scope.spawn(|_| {
                let _running = running;
                result = Some(work(progress));
            });
            while finished.recv_timeout(SIGNAL_CHECK) == Err(RecvTimeoutError::Timeout) {
                if signals.is_ok() {
                    // An interpreter that is shutting down has no signals to deliver.
                    signals = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
                }
                if signals.is_err() {
                    progress.cancel();
                    interrupt();
                }
            }
        });
    });
    signals?;
    result.expect("the scope waits for the work, and passes its panic on").map_err(exception)
}

/// As [`run`], but on this thread if there are few `values`: waking a pool would take longer.
pub fn run_sized<T: Send>(
    py: Python<'_>,
    threads: Threads,
    values: u64,
    work: impl FnOnce(&Progress) -> dusq::Result<T> + Send,
) -> PyResult<T> {
    if values > BRIEF {
        return run(py, threads, work);
    }
    py.detach(|| dusq::on_this_thread(|| work(&Progress::default()))).map_err(exception)
}

fn pool(threads: Threads) -> PyResult<Arc<ThreadPool>> {
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (std::process::id(), threads);
    if let Some(pool) = pools.get(&key) {
        return Ok(pool.clone());
    }
    let pool =
        ThreadPoolBuilder::new().num_threads(threads.map_or(0, |count| count.get().into())).build();
    let pool =
        pool.map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))?;
    Ok(pools.entry(key).or_insert(Arc::new(pool)).clone())
}
