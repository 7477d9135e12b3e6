//! The dual codec beside ggml and the machine's limits, in one run.
//!
//!     benches/peers/setup.sh
//!     cargo bench --bench peers

mod ggml;
mod kernels;

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut types = Vec::new();
    for build in ["conda-forge.so", "native.so"] {
        let path: PathBuf = [env!("CARGO_MANIFEST_DIR"), "target/peers", build].iter().collect();
        types.extend(
            ggml::load(&path)
                .map_err(|error| format!("run benches/peers/setup.sh first: {error}"))?,
        );
    }
    Ok(kernels::run(&types)?)
}
