//! What lies below every stage: types of elements and errors, sources of bytes, and buffers.

pub(crate) mod checksums;
pub(crate) mod dtype;
pub(crate) mod error;
pub(crate) mod map;
pub(crate) mod scratch;
pub(crate) mod source;
pub(crate) mod wire;
