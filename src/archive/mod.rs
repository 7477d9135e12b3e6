//! The `.dusq` container, as `docs/format.md` specifies it.
//!
//! A *stream* is a run of values under one codec, and a part of the manifest is the concatenation
//! of its streams. A *blob* is a stream's head or one of its chunks.

#[cfg(feature = "encode")]
mod detach;
mod fetch;
mod frame;
mod index;
mod limits;
mod patch;
mod reader;
mod recent;
mod remote;
mod slice;
mod spans;
mod streams;
mod tensor;
mod windows;
mod writer;

#[cfg(feature = "encode")]
pub(crate) use detach::write_detached;
pub(crate) use frame::MAGIC;
pub(crate) use index::{Blob, Index, Stream};
pub use limits::Limits;
pub use patch::TensorMut;
pub use reader::Archive;
pub use remote::Prefetch;
pub use slice::{decode, decode_into};
pub use tensor::Tensor;
pub(crate) use writer::{FixedSink, Sink, Writer};

pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    crate::common::checksums::crc32_iscsi(bytes)
}
