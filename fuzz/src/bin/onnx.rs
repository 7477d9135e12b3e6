//! The reader of ONNX files and their external data.

#![no_main]

use dusq_fuzz::harness::checkpoint;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(|| checkpoint::seeds_of("onnx")), |input: &[u8]| {
    checkpoint::check(input);
});
