//! Sends gradients at 2 bits a value, with reused buffers and a pool of the caller's own.
//!
//!     cargo run --release --example slices

use dusq::{Codec, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
    let options = Options::new(Codec::Dual);
    let (mut message, mut received) = (Vec::new(), vec![0.0_f32; 1 << 20]);

    for step in 1..=3 {
        let gradient: Vec<f32> = (0..1 << 20).map(|_| rand::random_range(-1e-3..1e-3)).collect();
        pool.install(|| dusq::encode_into(&gradient, &options, &mut message))?;
        pool.install(|| dusq::decode_into(&message, &mut received))?;

        let energy: f32 = gradient.iter().map(|sent| sent * sent).sum();
        let error: f32 =
            gradient.iter().zip(&received).map(|(sent, got)| (sent - got).powi(2)).sum();
        println!(
            "step {step}: {} bytes, SQNR {:.1} dB",
            message.len(),
            10.0 * (energy / error).log10()
        );
    }
    Ok(())
}
