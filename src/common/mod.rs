//! What lies below every stage: types of elements and errors, sources of bytes, buffers and threads.

pub(crate) mod dtype;
pub(crate) mod error;
pub(crate) mod map;
pub(crate) mod parallel;
pub(crate) mod progress;
pub(crate) mod scratch;
pub(crate) mod source;
pub(crate) mod wire;
