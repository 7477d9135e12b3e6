//! What every fuzz target needs. The checks themselves are in `tests/harness/`.

#[path = "../../tests/harness/mod.rs"]
pub mod harness;
#[path = "../../tests/reference/mod.rs"]
mod reference;

use std::path::PathBuf;

use dusq::SimdLevel;

/// Keeps all work on this thread, and gives an empty corpus its seeds.
pub fn start(seeds: impl FnOnce() -> Vec<Vec<u8>>) {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let corpus = std::env::args_os().map(PathBuf::from).find(|path| path.is_dir());
    if let Some(corpus) = corpus.filter(|corpus| corpus.read_dir().unwrap().next().is_none()) {
        for (number, seed) in seeds().into_iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

/// Spreads inputs over the SIMD levels, each always to the same.
pub fn choose_level(input: &[u8]) {
    let sum: usize = input.iter().map(|&byte| usize::from(byte)).sum();
    let level = SimdLevel::available().nth(sum % SimdLevel::available().count());
    level.unwrap().force().unwrap();
}
