//! Every SIMD level against the others and the reference decoder, over different old contents.

#![no_main]

use dusq_fuzz::harness::chunk::{self, Case, Focus};

const FOCUS: Focus = Focus::Everything;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(|| chunk::seeds(FOCUS)), |input: &[u8]| {
    Case::parse(input, FOCUS).compare();
});
