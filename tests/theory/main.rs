//! The dual-mode quantizer's theory, and the `design` and `analyze` commands built on it.

#[cfg(feature = "encode")]
mod codec;
mod equations;

#[cfg(feature = "cli")]
mod analyze;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "cli")]
mod design;

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected} ± {tolerance}");
}
