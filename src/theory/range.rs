//! The range of source variances that a design has to serve.

use std::{fmt, str::FromStr};

/// How many levels an average is taken over: `m` in the paper's equation 9.
const AVERAGED_LEVELS: usize = 2500;
/// Keeps every step, and its square, within `f32`.
const LEVEL_LIMIT: f64 = 300.0;
/// In a narrower range the two steps can hardly be told apart.
const LEAST_WIDTH: f64 = 0.1;

/// The deviation σ whose level 20·log₁₀ σ is `level` dB.
pub fn deviation_at(level: f64) -> f64 {
    10f64.powf(level / 20.0)
}

/// The level of a deviation, in dB.
pub fn level_of(deviation: f64) -> f64 {
    20.0 * deviation.log10()
}

/// An interval of levels, in dB. As text it is `LOW:HIGH`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "encode", derive(serde::Serialize))]
pub struct LevelRange {
    low: f64,
    high: f64,
}

/// The bounds given for a [`LevelRange`] do not make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a range is LOW:HIGH in dB, with both within ±{LEVEL_LIMIT} and HIGH at least {LEAST_WIDTH} above LOW"
)]
pub struct InvalidRange;

impl LevelRange {
    /// The paper's range, from −15 to +10 dB.
    pub const PAPER: Self = Self { low: -15.0, high: 10.0 };

    /// The range from `low` to `high`, which must be within ±300 dB and at least 0.1 dB apart.
    pub fn new(low: f64, high: f64) -> Result<Self, InvalidRange> {
        let valid = -LEVEL_LIMIT <= low && low + LEAST_WIDTH <= high && high <= LEVEL_LIMIT;
        valid.then_some(Self { low, high }).ok_or(InvalidRange)
    }

    /// The low end, in dB.
    pub fn low(self) -> f64 {
        self.low
    }

    /// The high end, in dB.
    pub fn high(self) -> f64 {
        self.high
    }

    /// The level that is this fraction of the way from the low end to the high end.
    pub fn at(self, fraction: f64) -> f64 {
        self.low + fraction * (self.high - self.low)
    }

    /// `count` evenly spaced levels, with both ends among them.
    pub fn levels(self, count: usize) -> impl Iterator<Item = f64> + Clone {
        (0..count).map(move |index| self.at(index as f64 / (count - 1).max(1) as f64))
    }

    /// The mean of a function of the deviation over 2,500 evenly spaced levels (equation 9).
    pub fn average(self, of_deviation: impl Fn(f64) -> f64) -> f64 {
        let values = self.levels(AVERAGED_LEVELS).map(deviation_at).map(of_deviation);
        values.sum::<f64>() / AVERAGED_LEVELS as f64
    }
}

impl FromStr for LevelRange {
    type Err = InvalidRange;

    fn from_str(text: &str) -> Result<Self, InvalidRange> {
        let (low, high) = text.split_once(':').ok_or(InvalidRange)?;
        let level = |text: &str| text.parse().map_err(|_| InvalidRange);
        Self::new(level(low)?, level(high)?)
    }
}

impl fmt::Display for LevelRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.low, self.high)
    }
}
