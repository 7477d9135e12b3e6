//! Each codec against its specification.

#[path = "../common/mod.rs"]
mod common;
#[path = "../reference/mod.rs"]
mod reference;

mod codebook;
mod dual;
mod grids;
mod lossless;
mod relative;
mod unbiased;
mod uniform;

use dusq::{Dtype, Options};

/// Encodes and decodes an array, and checks that every SIMD level, every thread count and the
/// reference decoder agree. Returns the archive and the decoded bytes.
fn checked_round_trip(
    bytes: &[u8],
    dtype: Dtype,
    shape: &[u64],
    options: &Options,
) -> (Vec<u8>, Vec<u8>) {
    let (archive, decoded) = common::same_everywhere(|| {
        let archive = common::encode_array(bytes, dtype, shape, options);
        let decoded = common::decode_array(&archive);
        (archive, decoded)
    });
    let parts = reference::decode(&archive, &|_| unreachable!("there is no base"));
    assert!(parts[0].bytes == decoded, "the reference decoder differs");
    (archive, decoded)
}
