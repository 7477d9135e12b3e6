//! Probability models for the rANS coder: which symbols there are, and how their frequencies are
//! chosen and stored. Nothing here knows how the coder works.

pub(super) mod buckets;
mod listed;
mod shaped;

use buckets::{ESCAPE, SYMBOLS};
pub(super) use listed::Listed;
use shaped::Shaped;

use super::bits::{BitReader, BitWriter};
use super::math::log2;
use crate::Result;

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
    /// The model that codes itself and `counts` in the fewest bits, and its table. `odd` says
    /// that the indices come from a trellis's odd quantizer.
    pub fn fit(counts: &[u32; SYMBOLS], odd: bool) -> (Self, IndexTable) {
        let price = |model: Self, own_bits: u64| {
            let table = model.table(odd);
            (own_bits as f64 + coded_bits(counts, &table), model, table)
        };
        let shaped = Shaped::fit(counts, odd);
        let mut best = price(Self::Shaped(shaped), shaped.stored_bits());
        // A list takes three bits or more a symbol, so it need not be tried against a close fit.
        let seen = counts.iter().filter(|&&count| count > 0).count();
        if best.0 > entropy(counts) + 4.0 * seen as f64 {
            let listed = Listed::fit(counts);
            let own_bits = listed.stored_bits();
            let other = price(Self::Listed(listed), own_bits);
            if other.0 < best.0 {
                best = other;
            }
        }
        (best.1, best.2)
    }

    pub fn write(&self, out: &mut BitWriter<'_>) {
        out.flag(matches!(self, Self::Listed(_)));
        match self {
            Self::Shaped(shaped) => shaped.write(out),
            Self::Listed(listed) => listed.write(out),
        }
    }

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

/// The bits that symbols with these counts take under `table`.
fn coded_bits(counts: &[u32; SYMBOLS], table: &IndexTable) -> f64 {
    let bits = |frequency: u16| f64::from(INDEX_PRECISION) - log2(frequency.into());
    let escaped = bits(table[ESCAPE]) + 8.0;
    let seen = counts.iter().zip(table).filter(|(count, _)| **count > 0);
    seen.map(|(&count, &own)| f64::from(count) * if own > 0 { bits(own) } else { escaped }).sum()
}

/// The fewest bits that any table could code symbols with these counts in.
pub(super) fn entropy(counts: &[u32]) -> f64 {
    let information = |count: u32| f64::from(count) * log2(count.max(1).into());
    let seen = counts.iter().copied().filter(|&count| count > 0);
    information(counts.iter().sum()) - seen.map(information).sum::<f64>()
}
