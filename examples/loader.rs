//! A loader for archives from strangers. It needs none of the crate's default features.
//!
//!     cargo run --release --no-default-features --example loader -- model.dusq

use std::process::ExitCode;

use dusq::{Archive, Limits, Result, bf16};

/// What this program is prepared to hold. Each is checked before any tensor is decoded.
const LIMITS: Limits = Limits { decoded_bytes: 4 << 30, tensors: 10_000, index_bytes: 4 << 20 };

fn load(path: &std::ffi::OsStr) -> Result<()> {
    // This reads, and does not map, so a file that changes under us is only an error.
    let archive = Archive::open_with_limits(path, &LIMITS)?;
    let weights = || archive.tensors().filter(|tensor| tensor.dtype().is_float());

    // One buffer serves all tensors, as a staging buffer for a GPU would. The limits bound it.
    let largest = weights().map(|tensor| tensor.elements()).max().unwrap_or(0);
    let mut staging = vec![bf16::ZERO; largest as usize];
    for tensor in weights() {
        let values = &mut staging[..tensor.elements() as usize];
        tensor.decode_into(values)?;
        let peak = values.iter().fold(0.0_f32, |peak, value| peak.max(value.to_f32().abs()));
        // Names are untrusted text, which `{:?}` escapes.
        println!("{:?} {:?}: largest magnitude {peak}", tensor.name(), tensor.shape());
    }
    Ok(())
}

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: loader ARCHIVE");
        return ExitCode::FAILURE;
    };
    if let Err(error) = load(&path) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
