//! Range asymmetric numeral systems with tables that fit in registers.
//!
//! A value is one of 16 *symbols*, each of which stands for a *bucket* of values, and *raw bits*
//! that say which member of the bucket it is. Frequencies have 8 bits and a coder's state has 16, so
//! a vector of bytes carries as many coders as it has lanes, and nothing needs a gather.
//! `docs/format/rans.md` has the layout.

mod bytes;
mod indices;
mod reader;
mod rounds;
mod search;
mod strays;
mod table;
mod writer;

pub(crate) use bytes::{decode_bytes, encode_bytes};
pub(crate) use indices::MOST_CLASSES;
pub(super) use indices::{decode, encode};
