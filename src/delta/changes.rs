//! A lossless delta's chunk in which few values changed, as a list of them.
//!
//! Beyond one pass to find them, the work is in proportion to their number. Gaps have a Rice code
//! that follows their recent mean, since some rows change far more than others.

use super::word::with_word;
use crate::Result;
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Put, Reader, little_endian};
use crate::entropy::bits::{BitReader, BitWriter};
use crate::simd::{self, Kernel, LANES, Simd};
use crate::tensor::CHUNK_LEN;

/// The widest values, in bytes, that can be listed.
pub(super) const WIDEST: usize = 4;
/// Where more than one value in this many changed, the codec is as small and faster.
const SPARSEST: usize = 20;
/// Bytes are compared in lanes of this many, and lanes in blocks of as many as a `u64` has bits.
const LANE: usize = 4;
const BLOCK: usize = 64 * LANE;
/// A gap whose quotient is this large is written whole.
const ESCAPE: u32 = 12;
const GAP_BITS: u32 = CHUNK_LEN.ilog2();
/// The mean of the gaps forgets one part in 2 to this power at each step.
const MEMORY: u32 = 3;
/// A field of this many bits fits a read together with any gap.
const SHORT_STEP: u32 = 26;

/// A place in a chunk, and what is added to the bits of the value there.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Change {
    place: u32,
    step: i32,
}

impl Change {
    fn magnitude(self) -> u32 {
        self.step.unsigned_abs() - 1
    }
}

/// Lists the changes from `base` to `values`, of `size` bytes each, unless there are too many.
pub(super) fn write(size: usize, values: &[u8], base: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let len = values.len() / size;
    let mut lanes = Scratch::new(values.len().div_ceil(BLOCK));
    let changed = simd::run(Compare { values, base, lanes: &mut lanes, most: len / SPARSEST })?;
    let mut changes = Scratch::new(changed * LANE / size + 1);
    simd::vectorized(
        #[inline(always)]
        || {
            let count = match size {
                1 => list::<1>(values, base, &lanes, changed, &mut changes),
                2 => list::<2>(values, base, &lanes, changed, &mut changes),
                _ => list::<4>(values, base, &lanes, changed, &mut changes),
            };
            (count <= len / SPARSEST).then(
                #[inline(always)]
                || code(&changes[..count], len, out),
            )
        },
    )
}

/// Sets a bit for each lane that differs, and counts them. It gives up beyond `most`.
struct Compare<'a> {
    values: &'a [u8],
    base: &'a [u8],
    lanes: &'a mut [u64],
    most: usize,
}

impl Kernel for Compare<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Option<usize> {
        let ((values, values_left), (base, base_left)) =
            (self.values.as_chunks::<BLOCK>(), self.base.as_chunks::<BLOCK>());
        let mut count = 0;
        for (index, ((values, base), lanes)) in
            values.iter().zip(base).zip(&mut *self.lanes).enumerate()
        {
            simd::prefetch_page(self.values, index * BLOCK);
            let mut differing = 0;
            for (vector, (values, base)) in
                values.chunks(LANES * LANE).zip(base.chunks(LANES * LANE)).enumerate()
            {
                simd::prefetch(values, 4096);
                let bits =
                    s.xor(bytemuck::pod_read_unaligned(values), bytemuck::pod_read_unaligned(base));
                // With the sign flipped, 0 is the least value of all.
                let flipped = s.xor(bits, s.splat_i(i32::MIN));
                differing |= u64::from(s.mask_bits(s.gt_i(flipped, s.splat_i(i32::MIN))))
                    << (LANES * vector);
            }
            *lanes = differing;
            count += differing.count_ones() as usize;
            if count > self.most {
                return None;
            }
        }
        if let Some(lanes) = self.lanes.get_mut(values.len()) {
            let pairs = values_left.chunks(LANE).zip(base_left.chunks(LANE));
            *lanes = pairs.rfold(0, |lanes, (value, base)| lanes << 1 | u64::from(value != base));
            count += lanes.count_ones() as usize;
        }
        Some(count)
    }
}

/// Fills `out` with the changes in the `changed` lanes, and returns their number. Whether a value
/// changed cannot be predicted, so each is written and only then counted or not.
#[inline(always)]
fn list<const SIZE: usize>(
    values: &[u8],
    base: &[u8],
    lanes: &[u64],
    changed: usize,
    out: &mut [Change],
) -> usize {
    const AT_ONCE: usize = 4;
    let (mut numbers, mut count) = (Scratch::<u32>::new(changed + AT_ONCE), 0);
    let numbers = &mut numbers[..];
    for (block, mut lanes) in (0..).zip(lanes.iter().copied()) {
        let end = count + lanes.count_ones() as usize;
        loop {
            for number in &mut numbers[count..count + AT_ONCE] {
                *number = block * u64::BITS + lanes.trailing_zeros();
                lanes &= lanes.wrapping_sub(1);
            }
            if lanes == 0 {
                break;
            }
            count += AT_ONCE;
        }
        count = end;
    }
    let (values, base, mut count) = (values.as_chunks::<SIZE>().0, base.as_chunks::<SIZE>().0, 0);
    for &lane in &numbers[..changed] {
        for within in 0..LANE / SIZE {
            let place = lane as usize * (LANE / SIZE) + within;
            let (Some(value), Some(base)) = (values.get(place), base.get(place)) else { break };
            let difference = little_endian(value).wrapping_sub(little_endian(base));
            let step = (difference as i32) << (32 - 8 * SIZE) >> (32 - 8 * SIZE);
            out[count] = Change { place: place as u32, step };
            count += usize::from(step != 0);
        }
    }
    count
}

/// The gaps' recent mean, times 2 to the power [`MEMORY`].
struct Mean(u32);

impl Mean {
    #[inline(always)]
    fn new(len: usize, count: usize) -> Self {
        Self(((len / count) as u32) << MEMORY)
    }

    /// The number of a gap's low bits that are written as they are.
    #[inline(always)]
    fn shift(&self) -> u32 {
        (self.0 >> MEMORY | 1).ilog2()
    }

    #[inline(always)]
    fn add(&mut self, gap: u32) {
        self.0 = self.0 - (self.0 >> MEMORY) + gap;
    }
}

/// Magnitudes have an Exp-Golomb code of some order, which needs no stop bit in its top class.
#[inline(always)]
fn class(magnitude: u32, order: u32) -> u32 {
    ((magnitude >> order) + 1).ilog2()
}

#[inline(always)]
fn code(changes: &[Change], len: usize, out: &mut Vec<u8>) {
    out.put_varint(changes.len() as u64);
    if changes.is_empty() {
        return;
    }
    let largest = changes.iter().fold(0, |largest, change| change.magnitude().max(largest));
    let order = best_order(changes, largest);
    let top = class(largest, order);
    out.extend([order as u8, top as u8]);

    let (mut bits, mut mean, mut next) = (BitWriter::new(out), Mean::new(len, changes.len()), 0);
    for &change in changes {
        let (gap, shift) = (change.place - next, mean.shift());
        let (gap_code, gap_len) = match gap >> shift {
            quotient @ ..ESCAPE => ((gap % (1 << shift) * 2 + 1) << quotient, quotient + 1 + shift),
            _ => (gap << ESCAPE, ESCAPE + GAP_BITS),
        };
        mean.add(gap);
        next = change.place + 1;

        let class = class(change.magnitude(), order);
        let stop = u32::from(class < top);
        let (prefix, prefix_len) = (u64::from(stop) << class, class + stop);
        let within = change.magnitude() - (((1 << class) - 1) << order);
        let (rest, rest_len) =
            (u64::from(within) << 1 | u64::from(change.step < 0), class + order + 1);
        if prefix_len + rest_len <= SHORT_STEP {
            let step_code = prefix | rest << prefix_len;
            bits.bits(u64::from(gap_code) | step_code << gap_len, gap_len + prefix_len + rest_len);
        } else {
            bits.bits(gap_code, gap_len);
            bits.bits(prefix, prefix_len);
            bits.bits(rest, rest_len);
        }
    }
}

/// The order that is shortest for a sample of the changes.
fn best_order(changes: &[Change], largest: u32) -> u32 {
    let cost = |&order: &u32| -> u32 {
        let (sample, top) =
            (changes.iter().step_by(changes.len().div_ceil(64)), class(largest, order));
        let classes = sample.map(|change| class(change.magnitude(), order));
        classes.map(|class| 2 * class + u32::from(class < top) + order).sum()
    };
    (0..=u32::BITS - largest.leading_zeros()).min_by_key(cost).unwrap_or(0)
}

/// The changes in a chunk of `len` values.
pub(super) fn read(mut reader: Reader<'_>, len: usize) -> Result<Vec<Change>> {
    let count = reader.varint()?;
    if count == 0 {
        return reader.finish().map(|()| Vec::new());
    }
    let [order, top] = reader.fixed::<[u8; 2]>()?.map(u32::from);
    require(count <= len as u64 && order + top < u32::BITS, "a list of changes is out of range")?;
    let mut changes = vec![Change { place: 0, step: 0 }; count as usize];
    simd::vectorized(
        #[inline(always)]
        || {
            let (mut bits, mut mean, mut next) =
                (BitReader::new(reader.0), Mean::new(len, changes.len()), 0);
            let low = |value: u64, count: u32| value % (1 << count);
            for change in &mut changes {
                let (word, shift) = (bits.peek(), mean.shift());
                let (gap, gap_len) = match word.trailing_zeros() {
                    quotient @ ..ESCAPE => (
                        u64::from(quotient) << shift | low(word >> (quotient + 1), shift),
                        quotient + 1 + shift,
                    ),
                    _ => (low(word >> ESCAPE, GAP_BITS), ESCAPE + GAP_BITS),
                };
                require(next + gap < len as u64, "a change lies outside its chunk")?;
                mean.add(gap as u32);
                change.place = (next + gap) as u32;
                next += gap + 1;

                let word = word >> gap_len;
                let mut class = (word | 1 << top).trailing_zeros();
                let mut rest = word >> (class + u32::from(class < top));
                let step_len = 2 * class + u32::from(class < top) + order + 1;
                if step_len <= SHORT_STEP {
                    bits.skip(gap_len + step_len)?;
                } else {
                    bits.skip(gap_len)?;
                    class = (bits.peek() | 1 << top).trailing_zeros();
                    bits.skip(class + u32::from(class < top))?;
                    rest = bits.peek();
                    bits.skip(class + order + 1)?;
                }
                let size =
                    ((((1 << class) - 1) << order) + low(rest >> 1, class + order) + 1) as i32;
                change.step = if rest % 2 == 1 { size.wrapping_neg() } else { size };
            }
            bits.rest().finish()
        },
    )?;
    Ok(changes)
}

/// Turns the base's `values`, of `size` bytes each, into the delta's.
pub(crate) fn apply(changes: &[Change], size: usize, values: &mut [u8]) {
    /// Places are too far apart for the processor to foresee.
    const AHEAD: usize = 32;
    with_word!(size, W => for (index, change) in changes.iter().enumerate() {
        if let Some(later) = changes.get(index + AHEAD) {
            simd::prefetch(values, later.place as usize * size_of::<W>());
        }
        let value = &mut values[change.place as usize * size_of::<W>()..][..size_of::<W>()];
        let sum = bytemuck::pod_read_unaligned::<W>(value).wrapping_add(change.step as W);
        value.copy_from_slice(&sum.to_le_bytes());
    });
}
