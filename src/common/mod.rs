//! What lies below every stage: types of elements and errors, sources of bytes, and buffers.

pub(crate) mod checksums;
pub(crate) mod dtype;
pub(crate) mod error;
pub(crate) mod map;
pub(crate) mod scratch;
pub(crate) mod source;
pub(crate) mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
