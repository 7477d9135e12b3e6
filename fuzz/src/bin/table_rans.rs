//! The decoder for the rANS of dusq 0.1, under a head that is always sound.

#![no_main]

use dusq_fuzz::harness::chunk::{self, Case, Focus};

const FOCUS: Focus = Focus::TableRans;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(|| chunk::seeds(FOCUS)), |input: &[u8]| {
    dusq_fuzz::choose_level(input);
    Case::parse(input, FOCUS).check();
});
