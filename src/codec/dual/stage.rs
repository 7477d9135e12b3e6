//! The encoder's first pass: samples become scaled, negated and perhaps rotated f32 in the cache,
//! and each block's energy is summed.
use bytemuck::Zeroable;

use super::group::{COLUMNS, GROUP, SIGNS, Vectors, rotate};
use crate::common::scratch::Scratch;
use crate::simd::{self, Float, Simd};

/// How far ahead of the loads memory is requested, in bytes.
const PREFETCH: usize = 8 << 10;
/// Groups in a strip as a rule, and in the largest block.
const STRIP: usize = 16;
const LONGEST_STRIP: usize = 32;
/// A strip's mode bits fit one integer.
const MOST_BLOCKS: usize = 64;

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

    /// Stages the group that `values` starts with, and sums its squares by lane.
    #[inline(always)]
    fn group<T: Float>(&self, s: S, values: &[u8], rotated: bool) -> (Vectors<S>, S::F32) {
        let values = &values[..GROUP * T::SIZE];
        let (mut staged, mut sums) = (Vectors::<S>::zeroed(), [s.splat(0.0); 2]);
        for (k, vector) in staged.iter_mut().enumerate() {
            let scaled =
                s.mul(T::load(s, values, k), if rotated { self.rotated[k] } else { self.plain });
            let square = s.mul(scaled, scaled);
            sums[k / 4] = if k % 4 == 0 { square } else { s.add(sums[k / 4], square) };
            // Adding zero clears the sign of −0: zero counts as negative.
            *vector = if rotated { scaled } else { s.add(scaled, s.splat(0.0)) };
        }
        let squares = s.add(sums[0], sums[1]);
        if rotated { (rotate(s, staged), s.mul(squares, s.splat(16.0))) } else { (staged, squares) }
    }

    /// Stages a last, partial group. It is never rotated.
    #[inline(always)]
    fn tail<T: Float>(&self, s: S, values: &[u8]) -> (Vectors<S>, S::F32) {
        let mut padded = [0; 4 * GROUP];
        padded[..values.len()].copy_from_slice(values);
        self.group::<T>(s, &padded, false)
    }
}

/// A few groups, staged together.
pub(super) struct Strip<S: Simd> {
    block: usize,
    groups: Scratch<Vectors<S>>,
    squares: [S::F32; LONGEST_STRIP],
    /// With room for the padding after a group's last block.
    energies: [f32; MOST_BLOCKS + COLUMNS],
}

impl<S: Simd> Strip<S> {
    #[inline(always)]
    pub fn new(block: usize) -> Self {
        let groups = Scratch::new((MOST_BLOCKS * block / GROUP).min(STRIP).max(block / GROUP));
        Self { block, groups, squares: Zeroable::zeroed(), energies: [0.0; MOST_BLOCKS + COLUMNS] }
    }

    /// In groups. It is a whole number of blocks.
    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.groups.len()
    }

    #[inline(always)]
    pub fn groups(&self) -> &[Vectors<S>] {
        &self.groups
    }

    /// Stages `values`, which fit, and returns the energy of each of their blocks. `SPLIT` says
    /// that blocks are smaller than a group.
    #[inline(always)]
    pub fn stage<T: Float, const SPLIT: bool>(
        &mut self,
        s: S,
        stager: &Stager<S>,
        values: &[u8],
        rotated: bool,
    ) -> &[f32] {
        let (block, len, staged) = (self.block, values.len() / T::SIZE, &mut self.groups[..]);
        let whole = values.chunks_exact(GROUP * T::SIZE);
        if !whole.remainder().is_empty() {
            (staged[len / GROUP], self.squares[len / GROUP]) =
                stager.tail::<T>(s, whole.remainder());
        }
        for (i, ((group, slot), sum)) in whole.zip(&mut *staged).zip(&mut self.squares).enumerate()
        {
            prefetch::<T>(values, i);
            (*slot, *sum) = stager.group::<T>(s, group, rotated);
        }
        let sums = &self.squares[..len.div_ceil(GROUP)];
        if SPLIT {
            let shift = (GROUP / block).ilog2();
            for (i, (group, sum)) in staged.iter().zip(sums).enumerate() {
                let energies = split_energies(s, group, *sum, block, rotated && i < len / GROUP);
                self.energies[i << shift..][..COLUMNS].copy_from_slice(&energies);
            }
        } else if block == GROUP {
            for (energy, sum) in self.energies.iter_mut().zip(sums) {
                *energy = s.sum(*sum);
            }
        } else {
            for (energy, sums) in self.energies.iter_mut().zip(sums.chunks(block / GROUP)) {
                let mut total = sums[0];
                for sum in &sums[1..] {
                    total = s.add(total, *sum);
                }
                *energy = s.sum(total);
            }
        }
        &self.energies[..(len + block - 1) >> block.ilog2()]
    }
}

/// Asks for half a group's worth of what follows `strip`. Staging takes the first steps and
/// quantizing the rest, so that memory is never idle.
#[inline(always)]
pub(super) fn prefetch<T: Float>(strip: &[u8], step: usize) {
    let bytes = GROUP * T::SIZE / 2;
    simd::prefetch_page(strip, step * bytes);
    for line in 0..bytes / 64 {
        simd::prefetch(strip, strip.len() / 2 + PREFETCH + step * bytes + 64 * line);
    }
}

/// The energies of a group's blocks, when it has several. Places past the last block hold zero.
#[inline(always)]
fn split_energies<S: Simd>(
    s: S,
    v: &Vectors<S>,
    squares: S::F32,
    block: usize,
    rotated: bool,
) -> [f32; COLUMNS] {
    let mut energies = [0.0; COLUMNS];
    if rotated {
        energies.copy_from_slice(&s.lanes(s.half_butterfly(squares))[..COLUMNS]);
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
