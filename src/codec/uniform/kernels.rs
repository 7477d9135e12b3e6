//! The orthonormal cosine transform of 3×3 convolution kernels. Their neighbouring weights are
//! alike, so it gathers their energy into a few places, and it leaves the error as large as it was.

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use bytemuck::cast;

use crate::simd::{self, Kernel, LANES, Simd};

pub(super) const KERNEL: usize = 9;

const THIRD: f32 = 0.577_350_26;
const SIXTH: f32 = 0.408_248_3;
const BASIS: [[f32; 3]; 3] =
    [[THIRD, THIRD, THIRD], [FRAC_1_SQRT_2, 0.0, -FRAC_1_SQRT_2], [SIXTH, -2.0 * SIXTH, SIXTH]];

/// The fewest values that make whole kernels and whole vectors.
const PERIOD: usize = KERNEL * LANES;

/// For each neighbour from two before to two after, its factor at each place of a period.
#[repr(align(64))]
struct Taps([[f32; PERIOD]; 5]);

const fn taps(stride: usize, inverse: bool) -> Taps {
    let mut taps = [[0.0; PERIOD]; 5];
    let mut at = 0;
    while at < 3 * PERIOD {
        let (place, from) = (at / 3, at % 3);
        let to = place / stride % 3;
        taps[2 + from - to][place] = if inverse { BASIS[from][to] } else { BASIS[to][from] };
        at += 1;
    }
    Taps(taps)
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
        let (periods, rest) = self.values.as_chunks_mut();
        let mut last = [0.0; PERIOD];
        last[..rest.len()].copy_from_slice(rest);
        for period in periods.iter_mut().chain([&mut last]) {
            let along_rows = pass::<S, 1>(s, &cast(*period), &self.taps[0]);
            *period = cast(pass::<S, 3>(s, &along_rows, &self.taps[1]));
        }
        rest.copy_from_slice(&last[..rest.len()]);
    }
}

/// Mixes each value with its neighbours, which are `STRIDE` apart.
#[inline(always)]
fn pass<S: Simd, const STRIDE: usize>(
    s: S,
    from: &[S::F32; KERNEL],
    taps: &Taps,
) -> [S::F32; KERNEL] {
    let mut to = *from;
    macro_rules! each {
        ($($v:literal)*) => {$({
            // Where the neighbours wrap round, their factors are zero.
            let (before, own, after) = (from[($v + KERNEL - 1) % KERNEL], from[$v], from[($v + 1) % KERNEL]);
            let near = [
                s.slide(before, own, LANES - 2 * STRIDE),
                s.slide(before, own, LANES - STRIDE),
                own,
                s.slide(own, after, STRIDE),
                s.slide(own, after, 2 * STRIDE),
            ];
            to[$v] = s.splat(0.0);
            for (near, taps) in near.into_iter().zip(&taps.0) {
                to[$v] = s.add(to[$v], s.mul(near, s.read(taps, $v * LANES)));
            }
        })*};
    }
    each!(0 1 2 3 4 5 6 7 8);
    to
}
