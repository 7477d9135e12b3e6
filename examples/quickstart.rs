//! Makes up a small model and a fine-tune of it, and compresses them in the three usual ways.
//!
//!     cargo run --release --example quickstart

use std::error::Error;
use std::path::Path;

use dusq::{Checkpoint, Codec, Options, Progress};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use safetensors::tensor::{Dtype, TensorView};

const LAYERS: usize = 8;
const WIDTH: usize = 1024;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let [base, tuned, archive] =
        ["base.safetensors", "tuned.safetensors", "out.dusq"].map(|name| folder.path().join(name));
    let mut normal = StdRng::seed_from_u64(1).sample_iter::<f32, _>(rand_distr::StandardNormal);
    let mut weights: Vec<_> =
        normal.by_ref().take(LAYERS * WIDTH * WIDTH).map(|x| 0.02 * x).collect();
    save(&base, &weights)?;
    weights.iter_mut().zip(normal).for_each(|(weight, x)| *weight += 0.001 * x);
    save(&tuned, &weights)?;

    for (flags, options) in [
        ("", Options::default()),
        ("--bits 4", Options { bits: Some(4.0), ..Options::default() }),
        (
            "--base base.safetensors --codec dual",
            Options { base: vec![base], ..Options::new(Codec::Dual) },
        ),
    ] {
        let report = dusq::compress(&tuned, &archive, &Options { force: true, ..options })?;
        let comparison = dusq::compare(
            &Checkpoint::open(&tuned)?,
            &Checkpoint::open(&archive)?,
            &Progress::default(),
        )?;
        println!("dusq compress tuned.safetensors {flags}");
        println!(
            "    {:.1} MB to {:.1} MB in {:.0} ms: {:.2} bits a weight, SQNR {:.1} dB",
            report.input_bytes as f64 / 1e6,
            report.output_bytes as f64 / 1e6,
            report.seconds * 1e3,
            report.bits_per_weight,
            comparison.overall.sqnr_db.unwrap_or(f64::INFINITY),
        );
    }
    Ok(())
}

fn save(path: &Path, weights: &[f32]) -> Result<(), Box<dyn Error>> {
    let mut tensors = Vec::new();
    for (layer, matrix) in weights.chunks(WIDTH * WIDTH).enumerate() {
        let view = TensorView::new(Dtype::F32, vec![WIDTH, WIDTH], bytemuck::cast_slice(matrix))?;
        tensors.push((format!("layers.{layer}.weight"), view));
    }
    Ok(safetensors::serialize_to_file(tensors, None, path)?)
}
