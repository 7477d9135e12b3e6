//! The encoder's first pass: samples become scaled, negated and perhaps rotated f32 in the cache,
//! and each block's energy is summed.

use bytemuck::Zeroable;

use super::group::{COLUMNS, GROUP, SIGNS, VECTORS, Vectors, rotate};
use crate::simd::{self, Float, Simd};

/// How far ahead of the loads memory is requested, in bytes.
const PREFETCH: usize = 4096;

/// A power of two that brings `magnitude` near 1, so that squares neither overflow nor vanish.
/// Scaling by it is exact.
pub(super) fn normaliser(magnitude: f32) -> f32 {
    let exponent = (magnitude.to_bits() >> 23 & 0xff).clamp(1, 250);
    f32::from_bits((254 - exponent) << 23)
}

pub(super) struct Stager<S: Simd> {
    plain: S::F32,
    /// With the sign flips, and the quarter that makes the transform orthonormal.
    rotated: Vectors<S>,
}

impl<S: Simd> Stager<S> {
    #[inline(always)]
    pub fn new(s: S, scale: f32) -> Self {
        let mut rotated = Vectors::<S>::zeroed();
        for (factor, signs) in rotated.iter_mut().zip(&SIGNS) {
            *factor = s.mul(s.load(signs), s.splat(-0.25 * scale));
        }
        Self { plain: s.splat(-scale), rotated }
    }

    /// Stages the group that `values` starts with.
    #[inline(always)]
    pub fn group<T: Float>(&self, s: S, values: &[u8], rotated: bool) -> Vectors<S> {
        let values = &values[..GROUP * T::SIZE];
        for line in 0..GROUP * T::SIZE / 64 {
            simd::prefetch(values, PREFETCH + 64 * line);
        }
        let mut staged = Vectors::<S>::zeroed();
        for (k, vector) in staged.iter_mut().enumerate() {
            let loaded = T::load(s, values, k);
            *vector = if rotated {
                s.mul(loaded, self.rotated[k])
            } else {
                // Adding zero clears the sign of −0: zero counts as negative.
                s.add(s.mul(loaded, self.plain), s.splat(0.0))
            };
        }
        if rotated {
            rotate(s, &mut staged);
        }
        staged
    }

    /// Stages a last, partial group. It is never rotated.
    #[inline(always)]
    pub fn tail<T: Float>(&self, s: S, values: &[u8]) -> Vectors<S> {
        let mut padded = [0; 4 * GROUP];
        padded[..values.len()].copy_from_slice(values);
        self.group::<T>(s, &padded, false)
    }
}

/// Each lane's sum of squares over a group.
#[inline(always)]
pub(super) fn squares<S: Simd>(s: S, v: &Vectors<S>) -> S::F32 {
    let mut pairs = [v[0]; VECTORS / 2];
    for (k, pair) in pairs.iter_mut().enumerate() {
        *pair = s.add(s.mul(v[k], v[k]), s.mul(v[k + 4], v[k + 4]));
    }
    s.add(s.add(pairs[0], pairs[2]), s.add(pairs[1], pairs[3]))
}

/// The energies of a group's blocks, when it has several. Places past the last block hold zero.
#[inline(always)]
pub(super) fn split_energies<S: Simd>(
    s: S,
    v: &Vectors<S>,
    block: usize,
    rotated: bool,
) -> [f32; COLUMNS] {
    let mut energies = [0.0; COLUMNS];
    if rotated {
        energies.copy_from_slice(&s.lanes(s.half_butterfly(squares(s, v)))[..COLUMNS]);
    } else {
        for (energy, vector) in energies.iter_mut().zip(v) {
            *energy = s.sum(s.mul(*vector, *vector));
        }
    }
    for half in [4, 2] {
        if half * block >= GROUP {
            let parts = std::mem::take(&mut energies);
            for i in 0..half {
                energies[i] = if rotated {
                    parts[i] + parts[i + half]
                } else {
                    parts[2 * i] + parts[2 * i + 1]
                };
            }
        }
    }
    energies
}
