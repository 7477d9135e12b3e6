//! What a caller lets an archive ask for.

use crate::{Error, Result};

/// Bounds on an archive, checked when it is opened. The defaults are well above real models.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes in all tensors and files, decoded. 4 TiB by default.
    pub decoded_bytes: u64,
    /// Tensors. Each of them, and each header or side file, counts as one. 4,194,304 by default.
    pub tensors: u64,
    /// Bytes in the index, decoded. 256 MiB by default.
    pub index_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { decoded_bytes: 1 << 42, tensors: 1 << 22, index_bytes: 1 << 28 }
    }
}

pub(super) fn within(what: &'static str, claimed: u64, limit: u64) -> Result<()> {
    if claimed <= limit { Ok(()) } else { Err(Error::Limit { what, claimed, limit }) }
}
