//! With no options: what stays exact, and what the rest gets.

use dusq::{Codec, Options, SimdLevel};

use crate::model::{Model, assert_within, bits, gaussian};

const SQUARE: &[usize] = &[256, 256];
const LEN: usize = 256 * 256;

#[test]
fn matrices_get_six_to_seven_bits() {
    for model in [Model::transformer(), Model::transformer().in_bf16()] {
        let result = model.compress(&Options::default());
        assert_within(result.report.bits_per_weight, 6.0..=7.0);
        for (name, _) in model.tensors.iter().filter(|(_, (shape, _))| shape.len() == 2) {
            assert!(result.sqnr(name) > 28.0, "{name}: {}", result.sqnr(name));
        }
    }
}

#[test]
fn what_is_no_weight_stays_exact_under_every_codec() {
    let mask =
        |on: f32, off: f32| (0..LEN).map(move |at| if at % 256 > at / 256 { off } else { on });
    let mut with_nan = gaussian(LEN, 1.0, 7);
    with_nan[LEN - 1] = f32::NAN;
    let others = Model::default()
        .weight("bias", &[LEN])
        .weight("small", &[16, 16])
        .weight("proj.scales", SQUARE)
        .with("causal", &[1, 1, 256, 256], mask(1.0, 0.0).collect())
        .with("additive", SQUARE, mask(0.0, f32::NEG_INFINITY).collect())
        .with("second_moment", SQUARE, gaussian(LEN, 1e-3, 8).iter().map(|x| x * x).collect())
        .with("gains", SQUARE, gaussian(LEN, 0.4, 9).iter().map(|x| x + 1.0).collect())
        .with("zeros", SQUARE, vec![0.0; LEN])
        .with("constant", SQUARE, vec![-0.3; LEN])
        .with("with_nan", SQUARE, with_nan);
    let model = others.clone().weight("weight", &[1024, 1024]);
    let codecs = [Options::new(Codec::Dual), Options::new(Codec::Codebook)];
    for options in [Options::default(), bits(12.0)].iter().chain(&codecs) {
        let result = model.compress(options);
        assert!(!result.is_exact("weight"));
        for name in others.tensors.keys() {
            assert!(result.is_exact(name), "{name} with {options:?}");
        }
        assert!(result.bits("zeros") + result.bits("constant") < 0.01);
    }
}

#[test]
fn a_lone_array_gets_what_was_asked_for() {
    let positive: Vec<_> = gaussian(500, 1.0, 1).iter().map(|x| x * x).collect();
    let model = Model::default().with("x", &[500], positive);
    for codec in Codec::ALL {
        assert_eq!(model.compress(&Options::new(*codec)).codec("x"), *codec);
    }
    assert!(model.compress(&Options::default()).is_exact("x"));
    let centred = Model::default().weight("x", &[LEN]).compress(&Options::default());
    assert_within(centred.bits("x"), 6.0..=7.0);
}

#[test]
fn a_tensor_that_is_smaller_exact_is_exact() {
    let grid = |step: f32| {
        gaussian(LEN, 1.0, 1).iter().map(|x| (x / step).round() * 0.013 + 0.0).collect()
    };
    let model = Model::default()
        .with("ternary", SQUARE, grid(2.5))
        .with("six_bits", SQUARE, grid(0.1))
        .with("twelve_bits", SQUARE, grid(0.001));
    let result = model.compress(&Options::default());
    assert!(result.is_exact("ternary") && result.bits("ternary") < 2.0);
    assert!(result.is_exact("six_bits") && result.bits("six_bits") < 6.5);
    assert_eq!(result.codec("twelve_bits"), Codec::Uniform);
}

#[test]
fn pruned_weights_stay_zero_and_cost_little() {
    let mut model = Model::default().weight("pruned", &[1024, 256]).weight("dense", &[1024, 256]);
    model.values("pruned").iter_mut().filter(|x| x.abs() < 0.05).for_each(|x| *x = 0.0);
    let result = model.compress(&Options::default());
    let restored = result.values("pruned");
    assert!(model.values("pruned").iter().zip(restored).all(|(x, y)| (*x == 0.0) == (y == 0.0)));
    assert!(result.bits("pruned") < 0.3 && result.sqnr("pruned") > 30.0);
}

#[test]
fn the_scale_of_the_weights_makes_no_difference() {
    let name = "layers.0.mlp.up_proj.weight";
    let usual = Model::transformer().compress(&Options::default());
    for scale in [1e-30, 1e30] {
        let mut model = Model::transformer();
        model.values(name).iter_mut().for_each(|x| *x *= scale);
        let result = model.compress(&Options::default());
        assert_within(result.sqnr(name) - usual.sqnr(name), -0.3..=0.3);
        assert_within(result.bits(name) - usual.bits(name), -0.05..=0.05);
    }
}

#[test]
fn a_far_outlier_does_not_coarsen_the_rest() {
    let name = "layers.0.mlp.down_proj.weight";
    let mut model = Model::transformer();
    let usual = model.compress(&Options::default()).noise_among(name, |at| at > 512);
    model.values(name)[3] = 2000.0;
    assert!(model.compress(&Options::default()).noise_among(name, |at| at > 512) < 2.0 * usual);
}

#[test]
fn every_cpu_and_thread_count_gives_the_same_bytes() {
    let model = Model::transformer().weight("large.weight", &[1100, 577]).in_bf16();
    for options in [Options::default(), bits(3.3)] {
        let mut archives = Vec::new();
        for (level, threads) in SimdLevel::available().zip([1, 2, 3]) {
            level.force().unwrap();
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            archives.push(pool.install(|| model.compress(&options).bytes));
        }
        assert!(archives.windows(2).all(|pair| pair[0] == pair[1]));
    }
}
