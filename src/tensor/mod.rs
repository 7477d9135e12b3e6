//! Tensors as every stage sees them: their files, their layout and their values as floats.

#[cfg(feature = "encode")]
pub(crate) mod bulk;
mod checkpoint;
pub(crate) mod convert;
mod layout;
pub(crate) mod manifest;
pub(crate) mod shape;
pub(crate) mod statistics;

pub use checkpoint::Checkpoint;
pub(crate) use layout::{CHUNK_LEN, Layout};
