//! A distribution stored symbol by symbol, for data that no shape fits.

use std::ops::Range;

use crate::Result;
use crate::common::error::require;
use crate::entropy::bits::BitReader;

const LARGEST_CHANGE: u32 = 1 << 16;

/// Weights are stored as their square roots, in which an error costs every symbol the same.
pub(super) struct Listed {
    first: usize,
    /// From each root to the next, starting at zero.
    changes: Vec<i32>,
}

impl Listed {
    pub fn read(bits: &mut BitReader<'_>, symbols: Range<usize>) -> Result<Self> {
        let (first, len) = (bits.bits(8)? as usize, bits.bits(8)? as usize + 1);
        let known = symbols.start <= first && first + len <= symbols.end;
        require(known, "a probability table lists unknown symbols")?;
        let changes = bits.list(len as u64, LARGEST_CHANGE)?;
        require(changes.iter().any(|&change| change != 0), "a probability table is empty")?;
        Ok(Self { first, changes })
    }

    pub fn weights<const N: usize>(&self) -> [f64; N] {
        let (mut weights, mut root) = ([0.0; N], 0);
        for (weight, change) in weights[self.first..].iter_mut().zip(&self.changes) {
            root += change;
            *weight = f64::from(root) * f64::from(root);
        }
        weights
    }
}
