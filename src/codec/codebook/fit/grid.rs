//! Bins that are even through the bulk of a tensor and widen geometrically into its tails, so
//! that a far outlier costs the bulk no resolution.

use crate::simd;
use crate::tensor::statistics::median;

/// Values that are converted and keyed at a time.
pub const BLOCK: usize = 1024;

/// More bins than this would not stay in cache.
const MOST_BINS: usize = 1 << 18;

/// A value's key is the bit pattern of its distance from the middle plus `knee`, less that of
/// `knee`, and complemented below the middle. Keys rise with values; a bin is a run of keys.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// A power of two that keeps distances from overflowing.
    gain: f32,
    middle: f32,
    knee: f32,
    shift: u32,
    first_bin: i32,
    bins: usize,
}

impl Grid {
    /// A grid over `low..=high` with some dozens of bins for each of `clusters`.
    pub fn new(sample: &[f32], low: f32, high: f32, clusters: usize) -> Self {
        let gain = if low.abs().max(high.abs()) > 1e37 { 0.125 } else { 1.0 };
        let mut values: Vec<f32> = sample.iter().map(|value| value * gain).collect();
        let middle = median(&mut values, f32::total_cmp).unwrap_or(low * gain);
        values.retain_mut(|value| {
            *value = (*value - middle).abs();
            *value > 0.0
        });
        let spread =
            median(&mut values, f32::total_cmp).unwrap_or((high * gain - low * gain) / 64.0);
        // A power of two, so that no bin straddles an octave and keys are linear within each.
        let knee = f32::from_bits(spread.to_bits() & 0x7f80_0000);
        let grid = Self { gain, middle, knee, shift: 0, first_bin: 0, bins: 0 };
        let per_octave = (4 * clusters).next_power_of_two().clamp(256, 8192);
        // Without a knee the spread is subnormal, and takes up only part of an octave.
        let octave_bits = spread.to_bits().checked_ilog2().unwrap_or(0).min(23);
        grid.finest_from(octave_bits.saturating_sub(per_octave.ilog2()), low, high)
    }

    /// The same grid with bins of 2^`shift` keys, or the narrowest of which there are few enough.
    pub fn finest_from(mut self, shift: u32, low: f32, high: f32) -> Self {
        self.shift = shift;
        loop {
            self.first_bin = self.key(low) >> self.shift;
            self.bins = (self.key(high) >> self.shift).abs_diff(self.first_bin) as usize + 1;
            if self.bins <= MOST_BINS {
                return self;
            }
            self.shift += 1;
        }
    }

    pub fn bins(&self) -> usize {
        self.bins
    }

    #[inline(always)]
    pub fn key(&self, value: f32) -> i32 {
        let distance = value * self.gain - self.middle;
        let key = (distance.abs() + self.knee).to_bits().wrapping_sub(self.knee.to_bits()) as i32;
        if distance < 0.0 { !key } else { key }
    }

    /// Fills `out` for as many of `values` as it has room for.
    pub fn locate(&self, values: &[f32], out: &mut Located) {
        let grid = *self;
        simd::vectorized(
            #[inline(always)]
            move || {
                for ((bin, place), &value) in out.bins.iter_mut().zip(&mut out.places).zip(values) {
                    let key = grid.key(value);
                    (*bin, *place) = (grid.bin(key), grid.place(key));
                }
            },
        );
    }

    /// Keys outside the grid get its last bin.
    #[inline(always)]
    pub fn bin(&self, key: i32) -> u32 {
        ((key >> self.shift).wrapping_sub(self.first_bin) as u32).min(self.bins as u32 - 1)
    }

    /// Where in its bin a key lies.
    #[inline(always)]
    fn place(&self, key: i32) -> u32 {
        key as u32 & ((1 << self.shift) - 1)
    }

    pub fn middle(&self) -> f64 {
        f64::from(self.middle) / f64::from(self.gain)
    }

    pub fn width(&self, bin: usize) -> f64 {
        self.distance(bin, f64::from(1 << self.shift)) - self.distance(bin, 0.0)
    }

    /// The signed distance from the middle of a (fractional) place in a bin.
    pub fn distance(&self, bin: usize, place: f64) -> f64 {
        let key = (bin as i32 + self.first_bin) << self.shift;
        let at = |key: i32| f64::from(f32::from_bits(self.knee.to_bits() + key as u32));
        let knee = f64::from(self.knee);
        let distance = if key >= 0 {
            at(key) - knee + place * (at(key + 1) - at(key))
        } else {
            let nearest = !key >> self.shift << self.shift;
            knee - at(!key) + place * (at(nearest + 1) - at(nearest))
        };
        distance / f64::from(self.gain)
    }
}

/// The bins of a block of values, and their places in those bins.
pub struct Located {
    pub bins: [u32; BLOCK],
    pub places: [u32; BLOCK],
}

impl Located {
    pub const EMPTY: Self = Self { bins: [0; BLOCK], places: [0; BLOCK] };
}
