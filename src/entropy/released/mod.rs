//! Decoders for the rANS streams that dusq 0.1 wrote, whose tables are too large for registers.
//! `docs/format/table-rans.md` has their layout.

mod buckets;
mod bytes;
mod indices;
mod listed;
mod model;
mod shaped;
mod stream;

pub(crate) use bytes::decode_bytes;
pub(super) use indices::decode;
