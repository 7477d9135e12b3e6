//! The calibration file, and the steps and feedback that follow from it.

#![no_main]

use dusq_fuzz::harness::calibration;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(calibration::seeds), |input: &[u8]| {
    dusq_fuzz::choose_level(input);
    calibration::check(input);
});
