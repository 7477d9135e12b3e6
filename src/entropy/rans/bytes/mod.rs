//! A run of bytes under one table. Bytes that are about as frequent as each other share a bucket.

mod alphabet;
mod decode;
mod encode;
mod fit;

pub(crate) use decode::decode_bytes;
pub(crate) use encode::encode_bytes;
