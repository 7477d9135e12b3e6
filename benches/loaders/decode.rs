//! The Rust interface's part of `run.sh`.

use std::time::{Duration, Instant};

use decoder::{Archive, Result, on_this_thread};

/// The shortest of the runs that fit in half a second, and of at least three.
fn fastest(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let (started, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || started.elapsed() < Duration::from_millis(500) {
        let before = Instant::now();
        work()?;
        times.push(before.elapsed());
    }
    Ok(times.into_iter().min().unwrap_or_default().as_secs_f64() * 1e3)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bytes = std::fs::read(std::env::args().nth(1).ok_or("name an archive")?)?;
    let largest = Archive::from_bytes(&bytes)?.tensors().map(|tensor| tensor.elements()).max();
    let mut out = vec![0.0_f32; largest.unwrap_or_default() as usize];
    let decode = || {
        let archive = Archive::from_bytes(&bytes)?;
        let mut floats = archive.tensors().filter(|tensor| tensor.dtype().is_float());
        floats.try_for_each(|tensor| tensor.decode_into(&mut out[..tensor.elements() as usize]))
    };
    println!("{:.3}", on_this_thread(|| fastest(decode))?);
    Ok(())
}
