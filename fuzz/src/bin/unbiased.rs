//! The unbiased decoder, on any head and chunk.

#![no_main]

use dusq::Codec;
use dusq_fuzz::harness::chunk::{self, Case, Focus};

const FOCUS: Focus = Focus::Codec(Codec::Unbiased);

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(|| chunk::seeds(FOCUS)), |input: &[u8]| {
    dusq_fuzz::choose_level(input);
    Case::parse(input, FOCUS).check();
});
