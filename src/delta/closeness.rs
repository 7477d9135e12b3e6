//! How much a base would save, judged from a few values of each tensor.

use std::iter::successors;

use super::BaseTensor;
use crate::{Dtype, Result};

const RUN: u64 = 32;
/// Runs start here and at each tripling of it, so a tensor with more rows has the same first ones.
const FIRST_RUN: u64 = 61;
/// A difference with a quarter of the energy saves this much. Less is not worth a base.
const LEAST_BITS: f64 = 1.0;
/// What an identical tensor counts for.
const MOST_BITS: f64 = 16.0;

/// Some values of a float tensor, as the bytes of f32. Any other tensor gives none.
pub(crate) fn sample(tensor: BaseTensor<'_>) -> Result<Vec<u8>> {
    let len = if tensor.part.dtype.is_float() { tensor.part.len() } else { 0 };
    let starts = successors(Some(FIRST_RUN), |start| start.checked_mul(3));
    let mut values = Vec::new();
    for start in starts.take_while(|start| start + RUN <= len) {
        values.extend_from_slice(&tensor.read(start..start + RUN, Dtype::F32)?);
    }
    Ok(values)
}

/// The bits a weight that a difference from `base` saves, given both samples; 0 if they are far
/// apart.
pub(crate) fn saved_bits(own: &[u8], base: &[u8]) -> f64 {
    let (mut energy, mut difference) = (0.0, 0.0);
    for (own, base) in own.as_chunks().0.iter().zip(base.as_chunks().0) {
        let [own, base] = [own, base].map(|bytes| f64::from(f32::from_le_bytes(*bytes)));
        energy += own * own;
        difference += (own - base) * (own - base);
    }
    // Zeros, infinities and NaN give NaN here, and so nothing.
    let bits = 0.5 * libm::log2(energy / difference);
    if bits >= LEAST_BITS { bits.min(MOST_BITS) } else { 0.0 }
}
