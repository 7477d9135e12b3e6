//! Encoding and decoding any values under any options.

#![no_main]

use dusq_fuzz::harness::round_trip;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(round_trip::seeds), |input: &[u8]| {
    round_trip::check(input);
});
