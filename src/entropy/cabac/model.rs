//! The adaptive probabilities, and the estimate of local magnitude that chooses among them.

use std::hint::select_unpredictable;

/// How many "greater than" flags come before the Exp-Golomb remainder.
pub(super) const RUN: usize = 24;
/// The longest Exp-Golomb prefix.
pub(super) const PREFIX: usize = 32;

/// Expected magnitudes are told apart by half octaves, from 2⁻³ up.
const BANDS: usize = 64;
const BAND_ZERO: u32 = 0.125_f32.to_bits() >> 22;
/// Up to here the flags count by ones; the stride then doubles with each octave.
const LAST_UNIT_BAND: usize = 10;

/// The adaptive probability of one kind of decision.
#[derive(Clone, Copy)]
pub(super) struct Probability {
    /// In units of 2⁻³².
    yes: u32,
    /// In units of 2⁻²⁰. It falls like 1/n, and rounding stops it just under 2⁻¹⁰.
    rate: u32,
}

impl Probability {
    /// `yes` against `no`, trusted as much as 16 observations.
    fn odds(yes: u64, no: u64) -> Self {
        Self { yes: ((yes << 32) / (yes + no)) as u32, rate: 1 << 16 }
    }

    /// In units of 2⁻¹⁶, and never 0 or 1.
    #[inline(always)]
    pub fn of_yes(self) -> u64 {
        u64::from(self.yes >> 16 | 1)
    }

    #[inline(always)]
    pub fn learn(&mut self, yes: bool) {
        let rate = u64::from(self.rate);
        let gap = select_unpredictable(yes, !self.yes, self.yes);
        let change = ((u64::from(gap) * rate) >> 20) as u32;
        self.yes = self.yes.wrapping_add(select_unpredictable(yes, change, change.wrapping_neg()));
        self.rate -= ((rate * rate) >> 20) as u32;
    }
}

/// The probabilities for one band of expected magnitude under one quantizer.
#[derive(Clone, Copy)]
pub(super) struct Bank {
    /// The base-2 logarithm of the distance between "greater than" flags.
    pub shift: u32,
    /// By whether the previous value was zero.
    pub nonzero: [Probability; 2],
    /// By the value's own sign.
    pub greater: [[Probability; RUN]; 2],
}

impl Bank {
    /// Starts from a geometric distribution of the band's mean.
    fn new(band: usize) -> Self {
        let shift = (band.saturating_sub(LAST_UNIT_BAND).div_ceil(2)) as u32;
        let sixteenths = (2 + band as u64 % 2) << (band / 2);
        // A value that gets far past the mean is likely to go on.
        let greater = |flag| Probability::odds((sixteenths >> shift).max(4 * flag as u64), 16);
        Self {
            shift,
            nonzero: [Probability::odds(sixteenths.min(1 << 16), 8); 2],
            greater: [std::array::from_fn(greater); 2],
        }
    }
}

pub(super) struct Banks {
    pub by_band: [[Bank; 2]; BANDS],
    /// By the last three signs, which reach the row above in a 3×3 kernel.
    pub negative: [Probability; 64],
    pub prefix: [Probability; PREFIX],
}

impl Banks {
    pub fn new() -> Self {
        Self {
            by_band: std::array::from_fn(|band| [Bank::new(band); 2]),
            negative: [Probability::odds(1, 1); 64],
            prefix: [Probability::odds(1, 1); PREFIX],
        }
    }
}

/// The signs of the last three values, two bits each: 0 for zero, 1 positive, 2 negative.
#[derive(Clone, Copy, Default)]
pub(super) struct Signs(usize);

impl Signs {
    #[inline(always)]
    pub fn push(&mut self, nonzero: bool, negative: bool) {
        self.0 = self.0 << 2 | (usize::from(nonzero) + usize::from(negative));
    }

    #[inline(always)]
    pub fn last_three(self) -> usize {
        self.0 % 64
    }

    #[inline(always)]
    pub fn last_was_nonzero(self) -> usize {
        usize::from(self.0 & 3 != 0)
    }
}

/// A moving average of magnitude over scale. It lags one value behind, so that a decoder can
/// choose the next bank while it is still busy with the present value.
#[derive(Clone, Copy)]
pub(super) struct Tracker {
    mean: f32,
    next: f32,
    rate: f32,
}

impl Tracker {
    /// `window` is the base-2 logarithm of how many values the average remembers.
    pub fn new(mean: f32, window: u8) -> Self {
        Self { mean, next: mean, rate: 1.0 / (1_u32 << window) as f32 }
    }

    #[inline(always)]
    pub fn band(&self, scale: f32) -> usize {
        band_of(self.mean * scale)
    }

    /// What [`Self::band`] will be after the next observation, whatever that is.
    #[inline(always)]
    pub fn next_band(&self, scale: f32) -> usize {
        band_of(self.next * scale)
    }

    /// What is averaged. The sixteenth keeps the mean off the subnormals.
    #[inline(always)]
    pub fn seen(magnitude: u32, scale: f32) -> f32 {
        (magnitude as f32 + 1.0 / 16.0) / scale
    }

    #[inline(always)]
    pub fn observe(&mut self, magnitude: u32, scale: f32) {
        let seen = Self::seen(magnitude, scale);
        // One outlier must not rule the mean.
        let cap = self.mean * 16.0 + 4.0 / scale;
        let seen = if seen < cap { seen } else { cap };
        self.mean = self.next;
        self.next += (seen - self.next) * self.rate;
    }
}

#[inline(always)]
fn band_of(expected: f32) -> usize {
    ((expected.to_bits() >> 22).saturating_sub(BAND_ZERO) as usize).min(BANDS - 1)
}
