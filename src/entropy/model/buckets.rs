//! The symbols that stand for indices. A magnitude under 8 has a *bucket* to itself. Above that
//! there are four buckets an octave, and raw bits tell their members apart.

use crate::simd::Simd;

/// Magnitudes are below this.
pub(crate) const INDEX_LIMIT: i32 = 1 << 21;
pub(crate) const BUCKETS: usize = 80;
/// The most raw bits that a bucket has.
pub(crate) const RAW_BITS: u32 = 18;

/// A symbol is this plus or minus its bucket.
pub(crate) const ZERO: usize = BUCKETS;
pub(crate) const ESCAPE: usize = 0;
pub(crate) const SYMBOLS: usize = 2 * BUCKETS;

/// The leading bits of a bucket's magnitudes, and how many raw bits follow them.
pub(crate) const fn parts(bucket: usize) -> (u32, u32) {
    let raw_bits = (bucket as u32 / 4).saturating_sub(1);
    (bucket as u32 - 4 * raw_bits, raw_bits)
}

/// Each index's symbol and raw bits.
#[inline(always)]
pub(crate) fn split<S: Simd>(s: S, index: S::I32) -> (S::I32, S::I32) {
    let magnitude = s.negate_where(index, index);
    // As a float, a magnitude starts with its octave and the two bits after its leading one.
    let float = s.bits(s.to_f32(magnitude));
    let octaves = s.sub_i(s.shr(float, 21), s.splat_i(4 * 128));
    let bucket = s.select_i(s.gt_i(magnitude, s.splat_i(7)), octaves, magnitude);
    let first = s.round(s.with_bits(s.and(float, s.splat_i(-1 << 21))));
    (s.add_i(s.splat_i(ZERO as i32), s.negate_where(index, bucket)), s.sub_i(magnitude, first))
}
