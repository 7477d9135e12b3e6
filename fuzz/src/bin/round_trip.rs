//! Encoding and decoding any values under any options.

#![no_main]

use dusq_fuzz::harness::round_trip;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(round_trip::seeds), |input: &[u8]| {
    // By a checksum, which the fuzzer cannot steer towards the slow check.
    if crc_fast::crc32_iscsi(input).is_multiple_of(32) {
        round_trip::check(input);
    } else {
        dusq_fuzz::choose_level(input);
        round_trip::check_quickly(input);
    }
});
