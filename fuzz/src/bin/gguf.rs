//! The reader of GGUF files, whole and split.

#![no_main]

use dusq_fuzz::harness::checkpoint;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(|| checkpoint::seeds_of("gguf")), |input: &[u8]| {
    checkpoint::check(input);
});
