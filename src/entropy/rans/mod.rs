//! Interleaved range asymmetric numeral systems: up to 64 coders that share one stream of 16-bit
//! words, and run 16 to a vector. `docs/format/rans.md` has the layout.

mod bytes;
mod index_decode;
mod index_encode;
mod stream;

pub(crate) use bytes::{decode_bytes, encode_bytes};
pub(super) use index_decode::decode;
pub(super) use index_encode::encode;
