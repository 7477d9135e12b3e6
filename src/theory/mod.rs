//! The equations of the 2-bit dual-mode quantizer, for a Laplacian source.
//!
//! They are those of Perić, Denić, Jovanović, Milosavljević and Savić, *Performance Analysis of a
//! 2-bit Dual-Mode Uniform Scalar Quantizer for Laplacian Source*, Information Technology and
//! Control 51(4), 2022. Every value is computed when it is asked for. A *deviation* is a standard
//! deviation σ, and a *level* is 20·log₁₀ σ, in dB.
//!
//! ```
//! use dusq::theory::{Design, LevelRange, Scheme};
//!
//! let paper = Design::new(LevelRange::PAPER, 128);
//! assert!((paper.average_sqnr(Scheme::Dual) - 5.55).abs() < 0.01);
//!
//! // Blocks of 64 weights whose deviations lie between 0.005 and 0.05.
//! let mine = Design::new(LevelRange::new(-46.0, -26.0)?, 64);
//! assert!(mine.dual.small_step < mine.dual.large_step);
//! # Ok::<(), dusq::theory::InvalidRange>(())
//! ```

mod design;
mod quantizer;
mod range;
mod scheme;
mod solve;

pub use design::{Design, DualMode};
pub use quantizer::Quantizer;
pub use range::{InvalidRange, LevelRange, deviation_at, level_of};
pub use scheme::Scheme;
pub use solve::{Iteration, optimal_step, peak_deviation, switching_deviation};
