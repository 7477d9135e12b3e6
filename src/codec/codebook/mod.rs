//! k-means per tensor: each weight becomes the entropy-coded index of its nearest centre.

mod decode;
mod encode;
mod fit;
mod head;
#[cfg(test)]
mod tests;

pub(crate) use decode::CodebookDecoder;
pub(crate) use encode::fit;
#[cfg(feature = "cli")]
pub(crate) use fit::cluster_each;
pub use fit::{Clustering, cluster};

use crate::entropy::Coder;
use crate::{Error, Result};

const MOST_CLUSTERS: usize = 4096;

/// How the codebook codec finds its centres.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The number of centres, from 2 to 4,096.
    pub clusters: usize,
    /// How far the start follows the weights' density, from 0 (evenly spaced) to 1.
    pub pdf_factor: f64,
    /// Whether the start bounds the density from above as well as from below.
    pub upper_bound: bool,
    /// Whether to escape from the local minimum that Lloyd's iteration ends in. The result is then
    /// close to the optimum from any start. Without it the method is the published one.
    pub regroup: bool,
    /// What codes the indices.
    pub entropy: Coder,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            clusters: 256,
            pdf_factor: 0.75,
            upper_bound: true,
            regroup: true,
            entropy: Coder::Rans,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { clusters, pdf_factor, .. } = *self;
        let fault = if !(2..=MOST_CLUSTERS).contains(&clusters) {
            format!("the number of clusters must be from 2 to {MOST_CLUSTERS}, not {clusters}")
        } else if !(0.0..=1.0).contains(&pdf_factor) {
            format!("the PDF factor must be from 0 to 1, not {pdf_factor}")
        } else {
            return Ok(());
        };
        Err(Error::InvalidArgument(fault))
    }
}
