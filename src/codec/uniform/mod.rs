//! A uniform grid with an unbounded, entropy-coded index, so that nothing is ever clipped.
//!
//! Weights are measured in steps (`transform`), rounded (`round`) or led through a trellis
//! (`viterbi`), and coded with tables that follow the scale of their row and column (`classes`).
//! Where the model was measured, errors are also made to cancel each other (`feedback`).
//! `docs/format/uniform.md` has the layout.

mod classes;
mod curve;
mod decode;
mod encode;
mod estimate;
mod feedback;
mod fit;
mod head;
mod kernels;
mod logarithms;
mod noise;
mod round;
mod rows;
#[cfg(all(test, feature = "cli"))]
mod tests;
mod transform;
mod viterbi;
mod zeros;

use std::sync::Arc;

pub(crate) use decode::UniformDecoder;
pub(crate) use estimate::{Estimate, Estimator};
pub(crate) use feedback::Correlations;
pub(crate) use fit::fit;
pub(crate) use noise::{error_per_step, noise};

use crate::Coder;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    /// The spacing of the grid. The mean squared error is `step² / 12` without the trellis. With
    /// it, which uses every other point at a time, it is about `step² / 4`, for a bit less.
    pub step: f64,
    /// Without it the codec is the plain quantizer: it rounds each weight to the nearest point.
    /// With it, column means and 3×3 kernels are also transformed where that saves bits.
    pub trellis: bool,
    pub entropy: Coder,
    /// A factor on the step for each row. Factors are rounded, more coarsely where each serves
    /// few weights.
    pub row_factors: Option<Arc<[f32]>>,
    pub column_factors: Option<Arc<[f32]>>,
    /// With them, each column's error is fed to later columns, which cancel some of its damage.
    pub correlations: Option<Arc<Correlations>>,
    /// A factor on the decoded values, to undo the trellis's pull towards zero. The error that the
    /// encoder reports leaves it out.
    pub gain: f64,
}

impl Settings {
    /// One step for the whole tensor, with the trellis and rANS.
    pub fn new(step: f64) -> Self {
        Self {
            step,
            trellis: true,
            entropy: Coder::Rans,
            row_factors: None,
            column_factors: None,
            correlations: None,
            gain: 1.0,
        }
    }
}
