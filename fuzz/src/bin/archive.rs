//! Opening, verifying, decoding and restoring an archive, before and behind its checksums.

#![no_main]

use dusq_fuzz::harness::archive;
use libfuzzer_sys::fuzzer_mutate;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(archive::seeds), |input: &[u8]| {
    dusq_fuzz::choose_level(input);
    archive::check(input);
    archive::restore(input);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], len: usize, most: usize, seed: u32| {
    let change = |field: &mut Vec<u8>| {
        let (len, most) = (field.len(), field.len() + 16);
        field.resize(most, 0);
        let len = fuzzer_mutate(field, len, most);
        field.truncate(len);
    };
    match archive::mutate(&data[..len], seed.into(), change) {
        Some(changed) if seed.is_multiple_of(2) && changed.len() <= most => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        _ => fuzzer_mutate(data, len, most),
    }
});
