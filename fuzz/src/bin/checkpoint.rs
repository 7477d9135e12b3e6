//! The readers of every format, and of model folders.

#![no_main]

use dusq_fuzz::harness::checkpoint;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(checkpoint::seeds), |input: &[u8]| {
    checkpoint::check(input);
});
