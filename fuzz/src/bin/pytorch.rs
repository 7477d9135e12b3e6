//! The readers of PyTorch's files and distributed checkpoints.

#![no_main]

use dusq_fuzz::harness::checkpoint;

libfuzzer_sys::fuzz_target!(init: dusq_fuzz::start(|| checkpoint::seeds_of("pytorch")), |input: &[u8]| {
    checkpoint::check(input);
});
