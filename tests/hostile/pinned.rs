//! The encoder's bytes, which must be the same on every CPU and system.
//!
//! A change that is meant to alter them updates `tests/archives/encoded.txt` with what the failure
//! prints. Archives that were written before must still open; `kept.rs` tests that.

use dusq::{Checkpoint, Dtype, Options};

use crate::harness::samples::{self, Weights, to_bytes};
use crate::harness::{calibration, on_every_level};

/// A block of a transformer and a convolution, so that the rules for names decide the steps.
fn network(options: &Options) -> Vec<u8> {
    let layers: [(&str, Weights, Dtype, &[u64]); 5] = [
        ("embed_tokens.weight", Weights::Embedding, Dtype::BF16, &[4200, 64]),
        ("layers.0.attn.q_proj.weight", Weights::Scaled, Dtype::F32, &[64, 64]),
        ("layers.0.mlp.up_proj.weight", Weights::Plain, Dtype::F16, &[160, 64]),
        ("layers.0.mlp.down_proj.weight", Weights::Sparse, Dtype::F32, &[64, 160]),
        ("stem.conv.weight", Weights::Kernels, Dtype::F32, &[32, 16, 3, 3]),
    ];
    let bytes = layers.map(|(_, kind, dtype, shape)| to_bytes(&kind.generate(shape, 1), dtype));
    let tensors = layers.iter().zip(&bytes);
    let tensors = tensors
        .map(|(&(name, _, dtype, shape), bytes)| (name.into(), dtype, shape.into(), &bytes[..]));
    let mut archive = Vec::new();
    Checkpoint::from_tensors(tensors, None).unwrap().encode_into(options, &mut archive).unwrap();
    archive
}

#[test]
fn the_encoder_writes_the_pinned_bytes() {
    let (settings, calibrations) = (samples::settings(), calibration::seeds());
    let found = on_every_level(|_| {
        let plain = settings.iter().map(|(name, options)| (name.to_string(), network(options)));
        let calibrated = calibrations.iter().enumerate().map(|(number, seed)| {
            (format!("calibrated-{number}"), calibration::compress(seed).unwrap())
        });
        let line = |(name, bytes): (String, Vec<u8>)| {
            format!("{name} {} {:016x}\n", bytes.len(), crc_fast::crc64_nvme(&bytes))
        };
        plain.chain(calibrated).map(line).collect::<String>()
    });
    let pinned = include_str!("../archives/encoded.txt");
    assert!(found.lines().eq(pinned.lines()), "the encoder now writes:\n{found}");
}
