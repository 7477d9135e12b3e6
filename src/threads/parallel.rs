//! Running work in the caller's rayon pool.

use rayon::prelude::*;

use crate::Result;

/// Maps `items` in parallel and keeps their order. A lone item stays on this thread, since waking
/// the pool takes longer than coding a small array.
pub(crate) fn map<T: Send, U: Send>(
    items: Vec<T>,
    f: impl Fn(T) -> Result<U> + Send + Sync,
) -> Result<Vec<U>> {
    if items.len() <= 1 {
        return items.into_iter().map(f).collect();
    }
    items.into_par_iter().map(f).collect()
}
