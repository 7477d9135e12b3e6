//! `bits`, `size`, `sqnr` and `dry_run`.

use dusq::{Codec, Coder, Options};

use crate::model::{Model, assert_says, assert_within, bits, gaussian};

fn size(bytes: u64) -> Options {
    Options { size: Some(bytes), ..Options::default() }
}

fn sqnr(decibels: f64) -> Options {
    Options { sqnr: Some(decibels), ..Options::default() }
}

#[test]
fn bits_land_within_a_percent_below() {
    let lone = Model::default().weight("x", &[20_000]);
    for model in [Model::transformer(), Model::transformer().in_bf16(), lone] {
        for target in [0.7, 2.0, 4.25, 9.5] {
            let report = model.compress(&bits(target)).report;
            assert_within(report.bits_per_weight / target, 0.99..=1.0);
        }
    }
}

#[test]
fn a_size_is_met_whatever_else_is_asked() {
    let keep = vec!["layers.0.attn.*".to_owned()];
    let rule = vec!["*up_proj*:codebook,clusters=16".parse().unwrap()];
    for options in [
        size(600_000),
        Options { no_trellis: true, ..size(600_000) },
        Options { entropy: Some(Coder::Cabac), ..size(600_000) },
        Options { keep, rule, ..size(600_000) },
    ] {
        let bytes = Model::transformer().compress(&options).bytes.len();
        assert_within(bytes as f64, 594_000.0..=600_000.0);
    }
}

#[test]
fn room_enough_gives_the_lossless_archive() {
    for model in [Model::transformer(), Model::transformer().in_bf16()] {
        let lossless = model.compress(&Options::new(Codec::Lossless)).bytes;
        assert!(model.compress(&bits(32.0)).bytes == lossless);
    }
}

#[test]
fn a_size_out_of_reach_names_the_smallest() {
    let model = Model::transformer().weight("bias", &[10_000]);
    let message = model.refusal(&size(1000));
    let (_, rest) = message.split_once("take ").unwrap();
    let smallest: u64 = rest.split(' ').next().unwrap().parse().unwrap();
    assert!(model.compress(&size(smallest)).report.output_bytes <= smallest);
    assert_says(&model.refusal(&size(smallest - 1)), "cannot be reached");
}

#[test]
fn sqnr_is_a_floor_for_each_tensor() {
    let mut model = Model::transformer()
        .with("tiny", &[64, 64], gaussian(4096, 1e-30, 1))
        .with("heavy", &[64, 64], gaussian(4096, 1.0, 2).iter().map(|x| x.powi(5)).collect())
        .weight("sparse", &[512, 128]);
    model.values("sparse").iter_mut().filter(|x| x.abs() < 0.04).for_each(|x| *x = 0.0);
    for (model, floor) in [(&model, 8.0), (&model, 30.0), (&model.clone().in_bf16(), 45.0)] {
        for no_trellis in [false, true] {
            let result = model.compress(&Options { no_trellis, ..sqnr(floor) });
            for name in model.tensors.keys() {
                assert!(result.sqnr(name) >= floor, "{name}: {} < {floor}", result.sqnr(name));
            }
            assert_within(result.sqnr("embed_tokens.weight") - floor, 0.0..=0.3);
        }
    }
    assert!(!model.compress(&sqnr(200.0)).report.lossy);
}

#[test]
fn a_size_is_met_when_one_chunk_is_unlike_the_others() {
    for (chunk, others) in [(0.0, 1.0), (0.1, 1.0), (1.0, 0.0)] {
        let mut values = gaussian(1 << 22, 0.02, 1);
        for (number, values) in values.chunks_mut(1 << 18).enumerate() {
            values.iter_mut().for_each(|value| *value *= if number == 8 { chunk } else { others });
        }
        let size = dusq::encode(&values, &bits(1.0)).unwrap().len();
        assert_within(8.0 * size as f64 / values.len() as f64, 0.99..=1.0);
    }
}

#[test]
fn a_dry_run_sees_the_few_rows_of_a_sparse_tensor() {
    let mut values = vec![0.0; 4096 * 256];
    values[1001 * 256..][..3 * 256].copy_from_slice(&gaussian(3 * 256, 0.02, 1));
    let model = Model::default().with("x", &[4096, 256], values);
    let options = Options { step: Some(1e-4), ..Options::default() };
    let real = model.compress(&options).bytes.len();
    let dry = model.compress(&Options { dry_run: true, ..options }).report.output_bytes;
    assert_within(dry as f64 / real as f64, 0.98..=1.02);
}

#[test]
fn a_dry_run_predicts_the_real_one() {
    let model = Model::transformer();
    let codecs = Codec::ALL.iter().copied().map(Options::new);
    for options in codecs.chain([bits(3.0), sqnr(20.0)]) {
        let real = model.compress(&options);
        let dry = model.compress(&Options { dry_run: true, ..options });
        assert!(dry.bytes.is_empty() && real.report.plan.is_none());
        assert_within(dry.report.output_bytes as f64 / real.bytes.len() as f64, 0.985..=1.015);
        let plan = dry.report.plan.unwrap();
        assert_eq!(plan.len(), model.tensors.len());
        for tensor in plan {
            assert_eq!(tensor.codec, real.codec(&tensor.name));
            assert_within(tensor.bits_per_weight - real.bits(&tensor.name), -0.25..=0.25);
        }
    }
}
