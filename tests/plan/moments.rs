//! An optimizer's state beside its model.

use dusq::{Codec, Options};
use tempfile::TempDir;

use crate::model::{Compressed, Model, assert_within, bits, gaussian};

const WEIGHT: &str = "layers.0.mlp.up_proj.weight";
const FIRST: &str = "optim.state.layers.0.mlp.up_proj.weight.exp_avg";
const SECOND: &str = "optim.state.layers.0.mlp.up_proj.weight.exp_avg_sq";

/// The model after so many steps, with moments whose rows and columns differ widely. Every seventh
/// row has had no gradient, and one value in each other row next to none.
fn checkpoint(step: u64) -> Model {
    let mut model = Model::transformer();
    for (seed, (name, (shape, mut values))) in (0..).step_by(10).zip(model.tensors.clone()) {
        let (len, columns) = (values.len(), *shape.last().unwrap());
        let [by_row, by_column, own] = [0, 1, 2].map(|k| gaussian(len, 1.0, 1000 + seed + k));
        let [drift, direction] = [3, 4].map(|k| gaussian(len, 1.0, step << 20 | (seed + k)));
        let root = |at: usize| match (at / columns % 7, at % columns) {
            (3, _) => 0.0,
            (row, column) if row == column => 1e-12,
            _ => {
                1e-4 * (2.0 * by_row[at / columns] + by_column[at % columns] + own[at] / 4.0).exp2()
            }
        };
        let first = (0..len).map(|at| 0.2 * root(at) * direction[at]).collect();
        let second = (0..len).map(|at| root(at).powi(2) * (drift[at] / 10.0).exp2()).collect();
        values.iter_mut().zip(drift).for_each(|(value, drift)| *value += 1e-3 * drift);
        let state = |key: &str| format!("optim.state.{name}.{key}");
        model =
            model.with(&state("exp_avg"), &shape, first).with(&state("exp_avg_sq"), &shape, second);
        model = model.with(&state("step"), &[], vec![step as f32]).with(&name, &shape, values);
    }
    model
}

fn assert_steps_are_kept(model: &Model, result: &Compressed) {
    for name in model.tensors.keys().filter(|name| name.ends_with("exp_avg")) {
        let names = [name.clone(), format!("{name}_sq")];
        let [m, v] = names.each_ref().map(|name| &model.tensors[name].1);
        let [new_m, new_v] = names.each_ref().map(|name| result.values(name));
        let mut error = 0.0;
        for at in 0..m.len() {
            assert!((new_v[at] - v[at]).abs() <= 0.1 * v[at], "{name}_sq");
            assert!((new_m[at] - m[at]).abs() <= 1.001 * m[at].abs(), "{name}");
            error += (new_m[at] - m[at]).powi(2) / v[at].max(f32::MIN_POSITIVE);
        }
        assert!((error / m.len() as f32).sqrt() < 0.25 * 0.2, "{name}");
    }
}

#[test]
fn a_checkpoint_takes_a_sixth_and_its_delta_an_eighth() {
    let (folder, first, second) = (TempDir::new().unwrap(), checkpoint(1), checkpoint(2));
    let (whole, base) = (first.compress(&Options::default()), folder.path().join("base.dusq"));
    assert_steps_are_kept(&first, &whole);
    assert!(whole.report.ratio > 6.0, "{}", whole.report.ratio);
    assert_eq!([FIRST, SECOND].map(|name| whole.codec(name)), [Codec::Uniform, Codec::Relative]);
    let alone = Model::transformer().compress(&Options::default());
    assert_within(whole.sqnr(WEIGHT) - alone.sqnr(WEIGHT), -0.3..=0.3);

    std::fs::write(&base, &whole.bytes).unwrap();
    for codec in [None, Some(Codec::Dual)] {
        let delta =
            second.compress(&Options { codec, base: vec![base.clone()], ..Options::default() });
        assert_steps_are_kept(&second, &delta);
        assert!(delta.report.ratio > 8.0 && delta.is_delta(SECOND) && !delta.is_delta(FIRST));
        assert!(delta.bits(SECOND) < whole.bits(SECOND) - 0.5);
    }
}

#[test]
fn the_reported_error_is_the_weights_alone() {
    let mut model = checkpoint(1);
    model.tensors.get_mut(FIRST).unwrap().1.iter_mut().for_each(|value| *value *= 1e6);
    model.tensors.get_mut(SECOND).unwrap().1.iter_mut().for_each(|value| *value *= 1e12);
    let report = model.compress(&Options::default()).report;
    assert!(report.estimated_sqnr_db.unwrap() > 30.0 && report.warnings.is_empty(), "{report:?}");
}

#[test]
fn options_for_the_weights_leave_the_moments_their_own_treatment() {
    let model = checkpoint(1);
    let layers = Options { rule: vec!["*.mlp.*:dual".parse().unwrap()], ..Options::default() };
    for options in [bits(3.5), Options::new(Codec::Codebook), layers] {
        assert_steps_are_kept(&model, &model.compress(&options));
    }
    assert_within(model.compress(&bits(3.5)).report.bits_per_weight, 3.465..=3.5);
    let dry = model.compress(&Options { dry_run: true, ..Options::default() }).report.output_bytes;
    assert_within(dry as f64 / model.compress(&Options::default()).bytes.len() as f64, 0.97..=1.03);
}

#[test]
fn keep_rules_and_floors_reach_the_moments() {
    let model = checkpoint(1);
    let ruled = |rule: &str| {
        model.compress(&Options { rule: vec![rule.parse().unwrap()], ..Options::default() })
    };
    let kept = model.compress(&Options { keep: vec!["optim.*".into()], ..Options::default() });
    for exact in [kept, ruled("*.mlp.*:lossless"), model.compress(&Options::new(Codec::Lossless))] {
        assert!(exact.is_exact(FIRST) && exact.is_exact(SECOND));
    }
    let finer = ruled("optim.*:bits=6");
    assert_steps_are_kept(&model, &finer);
    let floored = model.compress(&Options { sqnr: Some(30.0), ..Options::default() });
    for name in [FIRST, SECOND] {
        assert_within(finer.bits(name), 5.2..=6.1);
        assert!(floored.sqnr(name) >= 30.0 && !floored.is_exact(name));
    }
}

#[test]
fn other_state_stays_exact_and_master_weights_are_weights() {
    let squares = gaussian(128 * 128, 1.0, 1).iter().map(|x| x * x).collect();
    let state = ["optim.state.0.z", "optim.state.0.grad_avg", "state.1.slow_buffer"];
    let all = state.iter().chain(&["optim.state.0.master_weight", "state.1.momentum_buffer"]);
    let model = all.fold(Model::transformer(), |model, name| model.weight(name, &[128, 128]));
    let result =
        model.with("optim.state.0.square_avg", &[128, 128], squares).compress(&Options::default());
    assert!(state.iter().all(|name| result.is_exact(name)));
    assert!(result.is_exact("optim.state.0.square_avg"));
    assert_within(result.bits("optim.state.0.master_weight"), 5.0..=9.0);
    assert_within(result.bits("state.1.momentum_buffer"), 2.6..=3.0);
}
