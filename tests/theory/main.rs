//! The dual-mode quantizer's theory, and the `design` and `analyze` commands built on it.

#[path = "../common/mod.rs"]
mod common;

mod analyze;
mod codec;
mod command;
mod design;
mod equations;

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected} ± {tolerance}");
}
