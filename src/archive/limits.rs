//! What a caller lets an archive ask for.

use crate::{Error, Result};

/// Bounds on an archive, checked when it is opened. The defaults are well above real models.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes in all tensors and files, decoded. 4 TiB by default.
    pub decoded_bytes: u64,
    /// Tensors. Each of them, and each header or side file, counts as one. 4,194,304 by default.
    pub tensors: u64,
    /// Bytes in the index, decoded; and in its paths, counted once for each tensor. 256 MiB by
    /// default.
    pub index_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { decoded_bytes: 1 << 42, tensors: 1 << 22, index_bytes: 1 << 28 }
    }
}

/// A sum that may not pass a limit, nor 64 bits, so that no later sum of the same can overflow.
pub(super) struct Total {
    what: &'static str,
    sum: u64,
    limit: u64,
}

impl Total {
    pub fn new(what: &'static str, limit: u64) -> Self {
        Self { what, sum: 0, limit: limit.min(u64::MAX - 1) }
    }

    /// Hands `claimed` back.
    pub fn add(&mut self, claimed: u64) -> Result<u64> {
        self.sum = self.sum.saturating_add(claimed);
        within(self.what, self.sum, self.limit).map(|()| claimed)
    }
}

pub(super) fn within(what: &'static str, claimed: u64, limit: u64) -> Result<()> {
    if claimed <= limit { Ok(()) } else { Err(Error::Limit { what, claimed, limit }) }
}
