//! Damaged and hostile archives, interrupted writes, and checkpoints of great size.

#[path = "../common/mod.rs"]
mod common;
#[path = "../harness/mod.rs"]
mod harness;
#[path = "../reference/mod.rs"]
mod reference;

mod chunks;
mod cost;
mod damage;
mod kept;
mod pinned;
mod properties;
mod refused;
#[cfg(target_os = "linux")]
mod scale;
#[cfg(target_os = "linux")]
mod writing;

/// The result of `work`, and the most bytes that it held on the heap at once.
fn with_peak<T: Send>(work: impl FnOnce() -> T + Send) -> (T, u64) {
    // The count is kept for each thread, so there is just one, with no buffers from earlier work.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    pool.install(|| {
        let mut result = None;
        let peak = allocation_counter::measure(|| result = Some(work())).bytes_max;
        (result.unwrap(), peak)
    })
}
