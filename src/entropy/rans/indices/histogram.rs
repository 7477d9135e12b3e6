//! How often indices of each size occur in each context, finely enough for any layout and shift.

use super::layout::{Layout, Side};
use crate::entropy::math::scattered;
use crate::entropy::rans::table::{Counts, SYMBOLS};
use crate::simd::{self, Kernel, LANES, Simd};

/// On each side of zero, bin 0 counts zeros and bin 1 the distance 0. After them there are four bins
/// an octave, which a float's leading bits give.
const BINS: usize = 64;
const BIN_SHIFT: u32 = f32::MANTISSA_DIGITS - 3;
const BIN_OF_ONE: u32 = (1_f32.to_bits() >> BIN_SHIFT) - 2;
/// Frequencies of 8 bits need no more values than this, so a longer run is sampled.
const ENOUGH: usize = 1 << 15;

fn bin(distance: u32) -> usize {
    ((distance as f32).to_bits() >> BIN_SHIFT).saturating_sub(BIN_OF_ONE).max(1) as usize
}

/// For positive and for negative indices, the number in the bins before each, and then in all.
#[derive(Clone)]
pub(super) struct Histogram([[f32; BINS + 1]; 2]);

impl Histogram {
    /// One for each of `count` contexts. `contexts` has each index's, and both are padded.
    pub fn all(indices: &[i32], contexts: &[u8], len: usize, count: usize) -> Vec<Self> {
        let stride = (len / ENOUGH).max(1);
        let mut counts = vec![0; (count * 2 * BINS).next_power_of_two()];
        simd::run(Count { indices, contexts, len, stride, counts: &mut counts });
        let running = |counts: &[u32]| {
            let (mut sums, mut sum) = ([0.0; BINS + 1], 0);
            for (out, count) in sums[1..].iter_mut().zip(counts) {
                sum += count * stride as u32;
                *out = sum as f32;
            }
            sums
        };
        let both = |counts: &[u32]| Self([running(&counts[..BINS]), running(&counts[BINS..])]);
        counts.chunks(2 * BINS).take(count).map(both).collect()
    }

    pub fn add(&mut self, other: &Self) {
        let pairs = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        pairs.for_each(|(sum, other)| *sum += other);
    }

    pub fn total(&self) -> f32 {
        self.0[0][BINS] + self.0[1][BINS]
    }

    /// The positive and the negative indices.
    pub fn sides(&self) -> [f32; 2] {
        [0, 1].map(|side| self.0[side][BINS] - self.0[side][1])
    }

    /// About the base-2 logarithm of the median distance.
    pub fn median_octave(&self) -> i32 {
        let [positive, negative] = &self.0;
        let half = (self.total() + positive[1]) / 2.0;
        let below = positive.iter().zip(negative).filter(|(a, b)| *a + *b <= half).count();
        (below as i32 - 3) / 4
    }

    /// How often each symbol occurs. Indices beyond the buckets are left out.
    #[inline(always)]
    pub fn symbols(&self, edges: &Edges, shift: u8) -> Counts {
        let mut counts = [self.0[0][1]; SYMBOLS];
        for (count, &(side, ends)) in counts.iter_mut().zip(&edges.0).skip(1) {
            let [first, end] =
                ends.map(|bin| if bin > 1 { bin + 4 * usize::from(shift) } else { bin });
            let [positive, negative] = [0, 1].map(|side| self.0[side][end] - self.0[side][first]);
            *count = match side {
                Side::Both => positive + negative,
                Side::Positive => positive,
                Side::Negative => negative,
            };
        }
        counts
    }
}

/// Each bucket of a layout, as its side and its range of bins.
pub(super) struct Edges([(Side, [usize; 2]); SYMBOLS]);

impl Edges {
    pub fn new(layout: &Layout) -> Self {
        Self(std::array::from_fn(|symbol| {
            (layout.side[symbol], [layout.first, layout.end].map(|edges| bin(edges[symbol].into())))
        }))
    }
}

/// Counts one vector of each `stride`.
struct Count<'a> {
    indices: &'a [i32],
    contexts: &'a [u8],
    len: usize,
    stride: usize,
    /// Its length is a power of two.
    counts: &'a mut [u32],
}

impl Kernel for Count<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { indices, contexts, len, stride, counts } = self;
        let last = counts.len() - 1;
        let counts = &mut counts[..=last];
        for at in scattered(len.div_ceil(LANES), stride).map(|vector| vector * LANES) {
            let index = s.read(indices, at);
            let magnitude = s.negate_where(index, index);
            let float = s.bits(s.to_f32(s.max_i(s.sub_i(magnitude, s.splat_i(1)), s.splat_i(0))));
            let bin = s.sub_i(s.shr(float, BIN_SHIFT), s.splat_i(BIN_OF_ONE as i32));
            let bin =
                s.max_i(s.min_i(bin, s.splat_i(BINS as i32 - 1)), s.min_i(magnitude, s.splat_i(1)));
            let side = s.or(s.shl(s.widen_u8(s.read(contexts, at)), 1), s.shr(index, 31));
            let places = s.lanes_i(s.or(s.shl(side, BINS.ilog2()), bin));
            match len.saturating_sub(at) {
                LANES.. => std::hint::black_box(&places)
                    .iter()
                    .for_each(|&place| counts[place as usize & last] += 1),
                left => places[..left].iter().for_each(|&place| counts[place as usize & last] += 1),
            }
        }
    }
}
