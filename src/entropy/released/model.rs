//! From a stored distribution to its frequencies.

use super::buckets::{ESCAPE, SYMBOLS};
use super::listed::Listed;
use super::shaped::Shaped;
use crate::Result;
use crate::entropy::bits::BitReader;

/// The frequencies of an index table sum to 2 to this power.
pub(super) const INDEX_PRECISION: u32 = 11;

/// Shares out `1 << precision` in proportion to `weights`, whose sum is positive, and gives 1 or
/// more to each weight above zero.
pub(super) fn share_out(weights: &[f64], precision: u32, shares: &mut [u16]) {
    let total = 1_u16 << precision;
    let small = 1.5 * weights.iter().sum::<f64>() / f64::from(total);
    let (mut left, mut large) = (total, 0.0);
    for &weight in weights {
        left -= u16::from(weight > 0.0 && weight < small);
        large += if weight < small { 0.0 } else { weight };
    }
    // Rounding the running sum makes the total exact, and a share of 1.3 or more cannot vanish.
    let (ratio, mut sum, mut given) = (f64::from(left) / large, 0.0, 0);
    for (share, &weight) in shares.iter_mut().zip(weights) {
        sum += if weight < small { 0.0 } else { weight };
        let end = (sum * ratio + 0.5) as u16;
        (*share, given) = ((end - given).max(u16::from(weight > 0.0)), end);
    }
}

/// The distribution of the indices in one context.
pub(super) enum IndexModel {
    Shaped(Shaped),
    Listed(Listed),
}

/// Each symbol's frequency. One that has none is coded as [`ESCAPE`].
pub(super) type IndexTable = [u16; SYMBOLS];

impl IndexModel {
    pub fn read(bits: &mut BitReader<'_>) -> Result<Self> {
        Ok(match bits.flag()? {
            false => Self::Shaped(Shaped::read(bits)?),
            true => Self::Listed(Listed::read(bits, ESCAPE + 1..SYMBOLS)?),
        })
    }

    pub fn table(&self, odd: bool) -> IndexTable {
        let mut weights = match self {
            Self::Shaped(shaped) => shaped.weights(odd),
            Self::Listed(listed) => listed.weights(),
        };
        // Most symbols are far beyond the data. The one before the first stands in for the escape.
        let first = weights.iter().position(|&weight| weight > 0.0).unwrap_or(1);
        let last = weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(1);
        let weights = &mut weights[first - 1..=last];
        // A slot of its own would cost a rare symbol more than an escape does.
        let rare = weights.iter().sum::<f64>() / f64::from(4 << INDEX_PRECISION);
        let mut escape = rare;
        for weight in weights.iter_mut().filter(|weight| **weight < rare) {
            escape += std::mem::take(weight);
        }
        weights[0] = escape;
        let mut table = [0; SYMBOLS];
        share_out(weights, INDEX_PRECISION, &mut table[first - 1..]);
        table.swap(ESCAPE, first - 1);
        table
    }
}
