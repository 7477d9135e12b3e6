//! The symbols that stand for indices. A magnitude under 8 has a *bucket* to itself. Above that
//! there are four buckets an octave, and raw bits tell their members apart.

pub(super) const BUCKETS: usize = 80;

/// A symbol is this plus or minus its bucket.
pub(super) const ZERO: usize = BUCKETS;
pub(super) const ESCAPE: usize = 0;
pub(super) const SYMBOLS: usize = 2 * BUCKETS;

/// The leading bits of a bucket's magnitudes, and how many raw bits follow them.
pub(super) const fn parts(bucket: usize) -> (u32, u32) {
    let raw_bits = (bucket as u32 / 4).saturating_sub(1);
    (bucket as u32 - 4 * raw_bits, raw_bits)
}
