//! The orthonormal cosine transform of 3×3 convolution kernels. Their neighbouring weights are
//! alike, so it gathers their energy into a few places, and it leaves the error as large as it was.

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use crate::scratch::Scratch;
use crate::simd::{self, Kernel, LANES, Simd};

pub(super) const KERNEL: usize = 9;

const THIRD: f32 = 0.577_350_26;
const SIXTH: f32 = 0.408_248_3;
const BASIS: [[f32; 3]; 3] =
    [[THIRD, THIRD, THIRD], [FRAC_1_SQRT_2, 0.0, -FRAC_1_SQRT_2], [SIXTH, -2.0 * SIXTH, SIXTH]];

/// The fewest values that make whole kernels and whole vectors.
const PERIOD: usize = KERNEL * LANES;
/// Values that are transformed at a time.
const TILE: usize = 16 * PERIOD;

/// For each neighbour from two before to two after, its factor at each place of a run of kernels.
/// With these, a vector needs no shuffles wherever it starts.
type Taps = [[f32; PERIOD]; 5];

const fn taps(stride: usize, inverse: bool) -> Taps {
    let mut taps = [[0.0; PERIOD]; 5];
    let mut at = 0;
    while at < 3 * PERIOD {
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
        // Vectors reach past both ends by factors of zero, so what lies there must be finite.
        let mut between = Scratch::new(LANES + TILE + LANES);
        let between = &mut between[..];
        between[..LANES].fill(0.0);
        for tile in self.values.chunks_mut(TILE) {
            let len = tile.len();
            between[LANES + len.next_multiple_of(LANES)..][..LANES].fill(0.0);
            pass::<S, 1>(s, (tile, 0), &mut between[LANES..], len, &self.taps[0]);
            pass::<S, 3>(s, (between, LANES), tile, len, &self.taps[1]);
        }
    }
}

/// Mixes `len` values, from number `first` of `from` on, with their neighbours `STRIDE` apart.
#[inline(always)]
fn pass<S: Simd, const STRIDE: usize>(
    s: S,
    (from, first): (&[f32], usize),
    to: &mut [f32],
    len: usize,
    taps: &Taps,
) {
    for place in (0..PERIOD).step_by(LANES) {
        let mut factors = [s.splat(0.0); 5];
        for (factor, taps) in factors.iter_mut().zip(taps) {
            *factor = s.read(taps, place);
        }
        let mut at = place;
        while at < len {
            let start = (first + at).wrapping_sub(2 * STRIDE);
            let near = match from.get(start..).and_then(|rest| rest.get(..LANES + 4 * STRIDE)) {
                Some(near) => near,
                None => &at_edge(from, start)[..],
            };
            let mut sum = s.splat(0.0);
            for (neighbour, factor) in factors.into_iter().enumerate() {
                sum = s.add(sum, s.mul(factor, s.read(near, neighbour * STRIDE)));
            }
            match to[at..].first_chunk_mut() {
                Some(to) => *to = s.lanes(sum),
                None => to[at..len].copy_from_slice(&s.lanes(sum)[..len - at]),
            }
            at += PERIOD;
        }
    }
}

/// The values from `start` on, which may have wrapped below zero, with zeros for those outside.
#[cold]
fn at_edge(values: &[f32], start: usize) -> [f32; 2 * LANES] {
    std::array::from_fn(|at| values.get(start.wrapping_add(at)).copied().unwrap_or(0.0))
}
