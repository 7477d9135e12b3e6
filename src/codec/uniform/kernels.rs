//! The orthonormal cosine transform of 3×3 convolution kernels. Their neighbouring weights are
//! alike, so it gathers their energy into a few places, and it leaves the error as large as it was.

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use crate::simd::{self, Kernel, LANES, Simd};

pub(super) const KERNEL: usize = 9;

const THIRD: f32 = 0.577_350_26;
const SIXTH: f32 = 0.408_248_3;
const BASIS: [[f32; 3]; 3] =
    [[THIRD, THIRD, THIRD], [FRAC_1_SQRT_2, 0.0, -FRAC_1_SQRT_2], [SIXTH, -2.0 * SIXTH, SIXTH]];

/// Values that are transformed at a time: whole kernels, and whole vectors.
const TILE: usize = 6 * KERNEL * LANES;

/// For each neighbour from two before to two after, its factor at each place of a run of kernels.
/// With these, a vector needs no shuffles wherever it starts.
type Taps = [[f32; KERNEL * LANES]; 5];

const fn taps(stride: usize, inverse: bool) -> Taps {
    let mut taps = [[0.0; KERNEL * LANES]; 5];
    let mut at = 0;
    while at < 3 * KERNEL * LANES {
        let (place, from) = (at / 3, at % 3);
        let to = place / stride % 3;
        taps[2 + from - to][place] = if inverse { BASIS[from][to] } else { BASIS[to][from] };
        at += 1;
    }
    taps
}

static TAPS: [[Taps; 2]; 2] = [[taps(1, false), taps(3, false)], [taps(1, true), taps(3, true)]];

/// Of the `len` values from number `start` on, those that make up whole kernels.
pub(super) fn whole(start: u64, len: usize) -> Range<usize> {
    let first = (KERNEL - (start % KERNEL as u64) as usize) % KERNEL;
    first.min(len)..len.min(first + len.saturating_sub(first) / KERNEL * KERNEL)
}

/// Transforms whole kernels in place.
pub(super) fn transform(values: &mut [f32], inverse: bool) {
    simd::run(Transform { values, taps: &TAPS[usize::from(inverse)] });
}

struct Transform<'a> {
    values: &'a mut [f32],
    taps: &'a [Taps; 2],
}

impl Kernel for Transform<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let [mut first, mut second] = [[0.0; LANES + TILE + LANES]; 2];
        for tile in self.values.chunks_mut(TILE) {
            first[LANES..][..tile.len()].copy_from_slice(tile);
            pass(s, &first, &mut second, tile.len(), &self.taps[0], 1);
            pass(s, &second, &mut first, tile.len(), &self.taps[1], 3);
            tile.copy_from_slice(&first[LANES..][..tile.len()]);
        }
    }
}

/// Both buffers have a vector's margin at each end.
#[inline(always)]
fn pass<S: Simd>(s: S, from: &[f32], to: &mut [f32], len: usize, taps: &Taps, stride: usize) {
    for place in (0..KERNEL * LANES).step_by(LANES) {
        let mut factors = [s.splat(0.0); 5];
        for (factor, taps) in factors.iter_mut().zip(taps) {
            *factor = s.read(taps, place);
        }
        for at in (place..len).step_by(KERNEL * LANES) {
            let near = &from[LANES + at - 2 * stride..][..LANES + 4 * stride];
            let mut sum = s.splat(0.0);
            for (neighbour, factor) in factors.into_iter().enumerate() {
                sum = s.add(sum, s.mul(factor, s.read(near, neighbour * stride)));
            }
            s.write(sum, to, LANES + at);
        }
    }
}
