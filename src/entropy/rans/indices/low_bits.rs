//! Indices that are too large for the buckets, as they are from about 12 bits on.
//!
//! Their low bits are as good as random, so they are stored as they are, in a 16-bit plane for each
//! bit of each 16 values. The rest is coded without regard to the trellis, which then hardly matters.

use crate::Result;
use crate::entropy::lanes::{Lanes, MOST_LANES};
use crate::entropy::{INDEX_LIMIT, Receiver, trellis};
use crate::simd::{self, Kernel, LANES, Simd};

/// The most low bits that can be stored apart.
pub(super) const MOST: u32 = 15;
/// The buckets serve magnitudes well up to this many bits.
const SERVED_BITS: u32 = 12;
/// About what a larger one loses.
const LOST_BITS: u32 = 4;
const SAMPLE: usize = 256;

/// How many low bits are best stored apart. Each costs a whole bit to an index that is smaller.
pub(super) fn worth_storing(indices: &[i32]) -> u32 {
    let mut by_width = [0; INDEX_LIMIT.ilog2() as usize + 1];
    for index in indices.iter().step_by((indices.len() / SAMPLE) | 1) {
        by_width[(i32::BITS - index.unsigned_abs().leading_zeros()) as usize] += 1;
    }
    let lost = |count: &u32| -> u32 {
        let each = |width: u32| {
            if width > count + SERVED_BITS { LOST_BITS } else { count.saturating_sub(width) }
        };
        (0..).zip(by_width).map(|(width, indices)| indices * each(width)).sum()
    };
    (0..=INDEX_LIMIT.ilog2() - SERVED_BITS).min_by_key(lost).unwrap_or(0)
}

pub(super) fn stored_len(len: usize, count: u32) -> usize {
    len.div_ceil(LANES) * count as usize * size_of::<u16>()
}

/// Rounds `len` of the padded `indices` to multiples of 2 to the power `count`, and divides by that.
/// Returns the planes that restore them.
pub(super) fn split_off(indices: &mut [i32], len: usize, count: u32) -> Vec<u16> {
    match count {
        0 => Vec::new(),
        _ => simd::run(Split { indices: &mut indices[..len.next_multiple_of(LANES)], count }),
    }
}

struct Split<'a> {
    indices: &'a mut [i32],
    count: u32,
}

impl Kernel for Split<'_> {
    type Output = Vec<u16>;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Vec<u16> {
        let Self { indices, count } = self;
        let mut planes = Vec::with_capacity(indices.len() / LANES * count as usize);
        for indices in indices.as_chunks_mut().0 {
            let raised = s.add_i(s.load_i(indices), s.splat_i(1 << (count - 1)));
            *indices = s.lanes_i(s.sar(raised, count));
            for bit in (0..count).rev() {
                planes.push(s.mask_bits(s.gt_i(s.splat_i(0), s.shl(raised, 31 - bit))) as u16);
            }
        }
        planes
    }
}

/// Puts the low bits back, follows the trellis, and hands the points on.
pub(super) struct Joiner<'a> {
    planes: &'a [[u8; 2]],
    count: usize,
    lanes: Option<Lanes>,
    states: [i32; MOST_LANES],
    next: &'a mut dyn Receiver,
}

impl<'a> Joiner<'a> {
    pub fn new(
        planes: &'a [u8],
        count: u32,
        len: usize,
        trellis: bool,
        next: &'a mut dyn Receiver,
    ) -> Self {
        let lanes = trellis.then(|| Lanes::of(len));
        Self { planes: planes.as_chunks().0, count: count as usize, lanes, states: [0; _], next }
    }
}

impl Receiver for Joiner<'_> {
    fn classes(&self, start: usize, out: &mut [u8]) {
        self.next.classes(start, out);
    }

    fn destination(&self, start: usize) -> &[u8] {
        self.next.destination(start)
    }

    fn points(&mut self, start: usize, points: &mut [f32], len: usize) -> Result<()> {
        simd::run(Join { joiner: self, start, len, points: &mut points[LANES..] });
        self.next.points(start, points, len)
    }
}

struct Join<'a, 'b> {
    joiner: &'a mut Joiner<'b>,
    start: usize,
    len: usize,
    points: &'a mut [f32],
}

impl Kernel for Join<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { joiner: Joiner { planes, count, lanes, states, .. }, start, len, points } = self;
        let indices: &mut [i32] = bytemuck::cast_slice_mut(points);
        let numbers = s.load_i(&std::array::from_fn(|lane| lane as i32));
        let planes = planes[start / LANES * *count..].chunks_exact(*count);
        for (at, planes) in (0..len).step_by(LANES).zip(planes) {
            let mut index = s.round(s.with_bits(s.read(indices, at)));
            for &plane in planes {
                let bit =
                    s.low_bits(s.shr_each(s.splat_i(u16::from_le_bytes(plane).into()), numbers), 1);
                index = s.or(s.shl(index, 1), bit);
            }
            s.write(s.sub_i(index, s.splat_i(1 << (*count - 1))), indices, at);
        }
        if let Some(lanes) = lanes {
            trellis::follow(&mut states[..lanes.count], &mut indices[..len]);
        }
        for at in (0..len).step_by(LANES) {
            s.write(s.to_f32(s.read(indices, at)), indices, at);
        }
    }
}
