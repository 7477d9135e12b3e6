//! From file to file, in one call each way.
//!
//!     cargo run --release --example files -- MODEL ARCHIVE RESTORED

use std::process::ExitCode;

fn main() -> Result<ExitCode, dusq::Error> {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    let [model, archive, restored] = &paths[..] else {
        eprintln!("usage: files MODEL ARCHIVE RESTORED");
        return Ok(ExitCode::FAILURE);
    };
    let report = dusq::compress(model, archive, &dusq::Options::default())?;
    println!("{} tensors at {:.2} bits a weight", report.tensors, report.bits_per_weight);
    let report = dusq::decompress(archive, restored, &dusq::RestoreOptions::default())?;
    println!("{} bytes restored in {:.2} s", report.output_bytes, report.seconds);
    Ok(ExitCode::SUCCESS)
}
