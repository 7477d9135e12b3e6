//! Running work in the caller's rayon pool.
//!
//! All parallel work goes through here, because a pool's threads have the floating-point mode of
//! the thread that started them, and because [`on_this_thread`] must reach no pool.

use std::cell::Cell;

use rayon::prelude::*;

use crate::Result;
use crate::simd::StandardFloats;

thread_local! {
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` so that dusq's calls in it use only this thread, and start no rayon pool.
pub fn on_this_thread<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ALONE.set(self.0);
        }
    }
    let _restore = Restore(IS_ALONE.replace(true));
    work()
}

/// Where there can be no threads this is a constant, and rayon stays out of the download.
fn is_alone() -> bool {
    cfg!(all(target_family = "wasm", not(target_feature = "atomics"))) || IS_ALONE.get()
}

/// The number of threads that work is shared among.
pub(crate) fn thread_count() -> usize {
    if is_alone() { 1 } else { rayon::current_num_threads() }
}

/// Maps `items` in parallel and keeps their order. A lone item stays on this thread, since waking
/// the pool takes longer than coding a small array.
pub(crate) fn map<T: Send, U: Send>(
    items: Vec<T>,
    f: impl Fn(T) -> Result<U> + Send + Sync,
) -> Result<Vec<U>> {
    let task = |item| in_standard_mode(|| f(item));
    if items.len() <= 1 || is_alone() {
        return items.into_iter().map(task).collect();
    }
    items.into_par_iter().map(task).collect()
}

/// Runs `f` on the items in parallel, starting them in their order.
pub(crate) fn for_each<T: Send>(
    mut items: impl Iterator<Item = T> + Send,
    f: impl Fn(T) -> Result<()> + Send + Sync,
) -> Result<()> {
    let task = |item| in_standard_mode(|| f(item));
    if is_alone() { items.try_for_each(task) } else { items.par_bridge().try_for_each(task) }
}

/// Runs both, at once if a thread is free.
pub(crate) fn join<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    let (a, b) = (|| in_standard_mode(a), || in_standard_mode(b));
    if is_alone() { (a(), b()) } else { rayon::join(a, b) }
}

fn in_standard_mode<T>(work: impl FnOnce() -> T) -> T {
    let _mode = StandardFloats::enter();
    work()
}
