//! Values with a bounded relative error, that keep their signs and their zeros.
//!
//! The logarithm of an optimizer's second moment is nearly a row's term plus a column's. It is
//! rounded about those terms, and entropy-coded. `docs/format/relative.md` has the layout.

mod decode;
mod encode;
mod fit;
mod flags;
mod head;

pub(crate) use decode::RelativeDecoder;
pub(crate) use fit::{fit, roughness};

use crate::entropy::math::log2;

/// Logarithms have this many units to an octave.
const OCTAVE: i32 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    /// In units, from 1 to an octave.
    step: i32,
}

impl Settings {
    /// A quarter of an octave, so that each value is within 10%.
    pub const DEFAULT: Self = Self { step: OCTAVE / 4 };

    /// The largest step at which no error exceeds this share of its value, if there is any.
    pub fn within(share: f64) -> Option<Self> {
        /// In units, for the error of the decoder's polynomial.
        const MARGIN: f64 = 0.1;
        let step = (2.0 * f64::from(OCTAVE) * log2(1.0 + share) - MARGIN) as i32;
        (step > 0).then_some(Self { step: step.min(OCTAVE) })
    }

    /// With the step times `factor`, as far as its range allows.
    pub fn scaled(self, factor: f64) -> Self {
        Self { step: ((f64::from(self.step) * factor).ceil() as i32).clamp(1, OCTAVE) }
    }

    /// About the most bits a value that it takes: a sign, and logarithms spread over a few octaves.
    pub fn most_bits(self) -> f64 {
        4.0 + log2(f64::from(OCTAVE) / f64::from(self.step))
    }
}
