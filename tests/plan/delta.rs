//! When a difference from the base is stored, and how finely.

use dusq::{Codec, Options};
use tempfile::TempDir;

use crate::model::{Compressed, Model, assert_says, assert_within, bits, gaussian};

const UP: &str = "layers.0.mlp.up_proj.weight";
const DOWN: &str = "layers.0.mlp.down_proj.weight";
const QUERY: &str = "layers.0.attn.q_proj.weight";

/// The base, with each named tensor moved by a share of its deviation.
fn tuned(moves: &[(&str, f32)]) -> Model {
    let mut model = Model::transformer();
    for (seed, &(name, share)) in (100..).zip(moves) {
        let values = model.values(name);
        let noise = gaussian(values.len(), 0.02 * share, seed);
        values.iter_mut().zip(noise).for_each(|(value, noise)| *value += noise);
    }
    model
}

fn with_base(folder: &TempDir, options: Options) -> Options {
    Options {
        base: vec![Model::transformer().save(folder.path().join("base.safetensors"))],
        ..options
    }
}

#[test]
fn a_default_delta_is_as_precise_as_the_default_and_smaller() {
    let (folder, model) = (TempDir::new().unwrap(), tuned(&[(UP, 0.2), (DOWN, 1e-4)]));
    let alone = model.compress(&Options::default());
    let delta = model.compress(&with_base(&folder, Options::default()));
    assert_within(delta.sqnr(UP) - alone.sqnr(UP), -0.3..=0.3);
    assert_within(alone.bits(UP) - delta.bits(UP), 2.1..=2.6);
    // The small change is at -80 dB, and most of it must survive.
    assert!(delta.sqnr(DOWN) > 89.0 && delta.bits(DOWN) < 2.3);
    assert!(delta.is_exact(QUERY) && delta.bits(QUERY) < 0.01);
}

#[test]
fn dual_gives_way_to_the_default_where_the_difference_is_large() {
    let folder = TempDir::new().unwrap();
    let model = tuned(&[(UP, 0.1), (DOWN, 0.4), (QUERY, 3.0)]).weight("new.weight", &[256, 256]);
    let result = model.compress(&with_base(&folder, Options::new(Codec::Dual)));
    let got = |name| (result.codec(name), result.is_delta(name));
    assert_eq!(got(UP), (Codec::Dual, true));
    assert_eq!(got(DOWN), (Codec::Uniform, true));
    assert_eq!(got(QUERY), (Codec::Uniform, false));
    assert_eq!(got("new.weight"), (Codec::Uniform, false));
    assert!([DOWN, QUERY, "new.weight"].iter().all(|name| result.sqnr(name) > 30.0));
}

#[test]
fn sizes_floors_and_dry_runs_hold_for_deltas() {
    let (folder, model) = (TempDir::new().unwrap(), tuned(&[(UP, 0.1), (DOWN, 0.01)]));
    let run = |options| -> Compressed { model.compress(&with_base(&folder, options)) };
    assert_within(run(bits(0.5)).report.bits_per_weight, 0.495..=0.5);
    assert_within(run(Options { sqnr: Some(55.0), ..Options::default() }).sqnr(DOWN), 55.0..=55.3);
    let dry = run(Options { dry_run: true, ..Options::default() }).report.output_bytes;
    assert_within(dry as f64 / run(Options::default()).bytes.len() as f64, 0.97..=1.03);
}

#[test]
fn an_unrelated_base_is_refused_under_every_codec() {
    let folder = TempDir::new().unwrap();
    let mut other = Model::transformer();
    let weights = other.tensors.values_mut().filter(|(shape, _)| shape.len() == 2);
    weights.for_each(|(_, values)| values.reverse());
    for codec in Codec::ALL {
        let message = other.refusal(&with_base(&folder, Options::new(*codec)));
        assert_says(
            &message,
            "unrelated: 0 of 13 weight tensors are close to it, and 13 have a match",
        );
    }
}

#[test]
fn a_few_large_changes_are_a_delta_too() {
    let (folder, mut model) = (TempDir::new().unwrap(), Model::transformer());
    let all = model.tensors.values_mut().flat_map(|(_, values)| values.iter_mut().step_by(63));
    all.for_each(|value| *value = 1.0);
    for options in [Options::new(Codec::Lossless), Options::new(Codec::Dual), Options::default()] {
        let result = model.compress(&with_base(&folder, options));
        assert!(result.is_delta(UP) && result.bits(UP) < 0.7 && result.sqnr(UP) > 45.0);
    }
}

#[test]
fn frozen_tensors_cost_next_to_nothing_against_a_lossy_base() {
    let folder = TempDir::new().unwrap();
    let base = folder.path().join("base.dusq");
    std::fs::write(&base, Model::transformer().compress(&Options::default()).bytes).unwrap();
    let (embedding, mut model) = ("embed_tokens.weight", tuned(&[(UP, 0.1)]));
    model.values(embedding)[64 * 777..][..64].fill(0.05);
    for codec in [None, Some(Codec::Dual)] {
        let result =
            model.compress(&Options { codec, base: vec![base.clone()], ..Options::default() });
        assert!(result.bits(UP) > 2.0);
        assert!(result.bits(DOWN) < 0.15 && result.sqnr(DOWN) > 35.0, "{}", result.bits(DOWN));
        assert!(result.bits(embedding) < 0.15, "{}", result.bits(embedding));
        assert!(result.noise_among(embedding, |at| at / 64 == 777) < 1e-5);
    }
}

#[test]
fn frozen_means_within_the_noise_that_the_base_really_has() {
    let folder = TempDir::new().unwrap();
    let on = |name: &str, options: Options| {
        let base = folder.path().join(name);
        std::fs::write(&base, Model::transformer().compress(&options).bytes).unwrap();
        Options { base: vec![base], ..Options::default() }
    };
    let noise = Model::transformer().compress(&Options::default()).noise_among(UP, |_| true);
    // This change is as large as the default's noise, and far above that of a finer base.
    let model = tuned(&[(UP, noise.sqrt() as f32 / 0.02)]);
    let fine = model.compress(&on("fine.dusq", bits(10.0)));
    assert!(fine.bits(DOWN) < 0.15 && fine.sqnr(DOWN) > 50.0, "{}", fine.bits(DOWN));
    assert!(fine.noise_among(UP, |_| true) < noise / 5.0);
    // The default's precision is not given up to a coarse base.
    assert!(model.compress(&on("coarse.dusq", bits(4.0))).sqnr(DOWN) > 33.0);

    // A frozen link has coarser steps than the first, but the same noise.
    let (mut options, link) = (on("first.dusq", bits(10.0)), folder.path().join("second.dusq"));
    std::fs::write(&link, model.compress(&options).bytes).unwrap();
    options.base = vec![link];
    assert!(model.compress(&options).bits(DOWN) < 0.15);
}

#[test]
fn most_of_a_dual_deltas_shrinkage_is_undone() {
    let (folder, mut model) = (TempDir::new().unwrap(), tuned(&[(UP, 0.1)]));
    let restored = model.compress(&with_base(&folder, Options::new(Codec::Dual))).values(UP);
    let (mut kept, mut whole) = (0.0, 0.0);
    for ((base, tuned), restored) in
        Model::transformer().values(UP).iter().zip(model.values(UP)).zip(restored)
    {
        kept += f64::from((*tuned - base) * (restored - base));
        whole += f64::from((*tuned - base).powi(2));
    }
    assert_within(kept / whole, 0.95..=1.0);
}
