//! What the fuzz targets share with the seeded tests in `tests/hostile/`.
//!
//! Each target is a function of arbitrary bytes that panics on a fault, and a list of seeds.

#![allow(dead_code)]

pub mod archive;
pub mod calibration;
pub mod checkpoint;
pub mod chunk;
pub mod exports;
pub mod forge;
pub mod round_trip;
pub mod samples;

use std::sync::{Mutex, PoisonError};

use dusq::{Error, SimdLevel};

/// The result of `work`, which must be the same on every SIMD level. It is told its turn.
pub fn on_every_level<T: PartialEq>(mut work: impl FnMut(u8) -> T) -> T {
    // The level belongs to the process.
    static LEVEL: Mutex<()> = Mutex::new(());
    let _held = LEVEL.lock().unwrap_or_else(PoisonError::into_inner);
    let mut results = SimdLevel::available().zip(0..).map(|(level, turn)| {
        level.force().unwrap();
        (level, work(turn))
    });
    let (_, expected) = results.next().unwrap();
    results.for_each(|(level, result)| assert!(result == expected, "{level} differs"));
    expected
}

/// Whether the error puts the blame on the archive.
pub fn blames_the_archive(error: &Error) -> bool {
    use Error::{Base, Damaged, Limit, NotAnArchive, Unsupported};
    matches!(error, NotAnArchive | Unsupported(_) | Damaged(_) | Limit { .. } | Base(_))
}

/// The next `N` bytes of a fuzzer's input, padded with zeros.
fn take<const N: usize>(input: &mut &[u8]) -> [u8; N] {
    std::array::from_fn(|_| input.split_off_first().copied().unwrap_or(0))
}
