//! Compressing with measured sensitivities, judged by the damage that they define.

use std::collections::{BTreeMap, HashMap};

use dusq::bulk::Status;
use dusq::{Codec, Options, SimdLevel};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::{NamedTempFile, TempDir};

use crate::model::{Compressed, Model, assert_says, assert_within, bits, gaussian};

const RANK: usize = 12;
/// The share of each column's variance that it has in common with others.
const SHARED: f32 = 0.9;
const NAME: &str = "layers.0.mlp.up_proj.weight";
const OTHER: &str = "layers.1.mlp.up_proj.weight";

/// A calibration file's tensors, each with its shape.
#[derive(Clone)]
struct Statistics(BTreeMap<String, (Vec<usize>, Vec<f32>)>);

impl Statistics {
    /// Made-up sensitivities for each matrix, which differ by about an octave.
    fn of(model: &Model) -> Self {
        let mut all = BTreeMap::new();
        for (seed, (name, (shape, values))) in (100..).step_by(3).zip(&model.tensors) {
            let &[rows, columns] = &shape[..] else { continue };
            let lines = |len, seed| gaussian(len, 1.0, seed).into_iter().map(f32::exp).collect();
            let mut factor = gaussian(columns * RANK, 1.0, seed + 2);
            for row in factor.chunks_mut(RANK) {
                let scale = (SHARED / row.iter().map(|value| value * value).sum::<f32>()).sqrt();
                row.iter_mut().for_each(|value| *value *= scale);
            }
            let sample = values[rows / 2 * columns..][..columns.min(256)].to_vec();
            all.insert(format!("{name}/rows"), (vec![rows], lines(rows, seed)));
            all.insert(format!("{name}/columns"), (vec![columns], lines(columns, seed + 1)));
            all.insert(format!("{name}/correlations"), (vec![columns, RANK], factor));
            all.insert(format!("{name}/sample"), (vec![sample.len()], sample));
        }
        Self(all)
    }

    fn get(&mut self, name: &str, what: &str) -> &mut Vec<f32> {
        &mut self.0.get_mut(&format!("{name}/{what}")).unwrap().1
    }

    fn without(mut self, ending: &str) -> Self {
        self.0.retain(|name, _| !name.ends_with(ending));
        self
    }

    fn save(&self, notes: &[(&str, &str)]) -> NamedTempFile {
        let usual = [("format", "dusq-calibration-1"), ("model", "measured-model")];
        let notes: HashMap<_, _> =
            usual.iter().chain(notes).map(|&(key, text)| (key.into(), text.into())).collect();
        let views = self.0.iter().map(|(name, (shape, values))| {
            let bytes = bytemuck::cast_slice(values);
            (name, TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap())
        });
        let file = NamedTempFile::with_suffix(".calibration").unwrap();
        std::fs::write(&file, safetensors::serialize(views, Some(notes)).unwrap()).unwrap();
        file
    }

    fn compress(&self, model: &Model, options: &Options) -> Compressed {
        model.compress(&using(&self.save(&[]), options))
    }

    fn refusal(&self, model: &Model) -> String {
        model.refusal(&using(&self.save(&[]), &bits(4.0)))
    }

    /// The formula of the file's specification.
    fn damage(&self, model: &Model, result: &Compressed) -> f64 {
        let mut total = 0.0;
        for (name, (_, weights)) in &model.tensors {
            let get = |what| self.0.get(&format!("{name}/{what}")).map(|(_, values)| values);
            let (Some(rows), Some(columns)) = (get("rows"), get("columns")) else { continue };
            let restored = result.values(name);
            let pairs = restored.chunks(columns.len()).zip(weights.chunks(columns.len()));
            for (row, (restored, weights)) in rows.iter().zip(pairs) {
                let (mut own, mut shared) = (0.0, [0.0; RANK]);
                for (at, factor) in get("correlations").unwrap().chunks(RANK).enumerate() {
                    let error = (restored[at] - weights[at]) * columns[at].sqrt();
                    own += (1.0 - SHARED) * error * error;
                    shared.iter_mut().zip(factor).for_each(|(sum, part)| *sum += part * error);
                }
                total += f64::from(row * (own + shared.iter().map(|sum| sum * sum).sum::<f32>()));
            }
        }
        total / 2.0
    }
}

fn using(file: &NamedTempFile, options: &Options) -> Options {
    Options { calibration: Some(file.path().into()), ..options.clone() }
}

fn two_layers(shape: [usize; 2]) -> Model {
    Model::default().weight(NAME, &shape).weight(OTHER, &shape)
}

/// The damage with all the statistics, and with all but the correlations, over that with none.
fn ratios(model: &Model, options: &Options) -> [f64; 2] {
    let statistics = Statistics::of(model);
    let plain = statistics.damage(model, &model.compress(options));
    [statistics.clone(), statistics.clone().without("/correlations")]
        .map(|given| statistics.damage(model, &given.compress(model, options)) / plain)
}

#[test]
fn steps_and_feedback_come_close_to_theory() {
    // Sensitivities are log-normal, so steps save e^-½ for the rows and again for the columns.
    // Feedback leaves each column its own tenth, and some more for the last columns of a row.
    // The first shape has a chunk that ends within a row, then a short one with fewer lanes.
    for (shape, left) in [([500, 576], 0.13), ([64, 2048], 0.12), ([900, 160], 0.17)] {
        for no_trellis in [false, true] {
            let [all, steps] = ratios(&two_layers(shape), &Options { no_trellis, ..bits(5.0) });
            assert_within(steps, 0.28..=0.52);
            assert_within(all / steps, 0.1..=left);
        }
    }
}

#[test]
fn at_few_bits_the_weights_that_matter_do_not_shrink() {
    let model = two_layers([512, 512]);
    let mut statistics = Statistics::of(&model).without("/correlations");
    let restored = statistics.compress(&model, &bits(2.0)).values(NAME);
    let [rows, columns] = ["rows", "columns"].map(|what| statistics.get(NAME, what).clone());
    let weights = &model.tensors[NAME].1;
    let product = |values: &[f32]| -> f64 {
        let term = |at: usize| rows[at / 512] * columns[at % 512] * weights[at] * values[at];
        (0..values.len()).map(|at| f64::from(term(at))).sum()
    };
    assert_within(product(&restored) / product(weights), 0.99..=1.01);
}

#[test]
fn rows_of_any_length_gain() {
    // A row's step takes about 3 bits to store, which uses up half the gain in a row of 9.
    for (columns, most) in [(9, 0.7), (24, 0.6), (147, 0.6), (250, 0.6)] {
        let [all, steps] = ratios(&two_layers([1200, columns]), &bits(5.0));
        assert!(steps < most && all <= steps, "{columns}: {all}, {steps}");
    }
}

#[test]
fn smooth_kernels_gain_from_their_transform_and_from_feedback() {
    let mut flat = two_layers([128, 576]);
    for name in [NAME, OTHER] {
        for kernel in flat.values(name).chunks_mut(9) {
            let shared = kernel[0];
            kernel.iter_mut().skip(1).for_each(|value| *value = shared + *value / 2.0);
        }
    }
    let mut model = flat.clone();
    model.tensors.values_mut().for_each(|(shape, _)| *shape = vec![128, 64, 3, 3]);
    let mut statistics = Statistics::of(&flat);
    for name in [NAME, OTHER] {
        statistics.get(name, "columns").fill(1.0);
    }
    let damage = |model: &Model, given: &Statistics| {
        statistics.damage(model, &given.compress(model, &bits(5.0)))
    };
    let both = damage(&model, &statistics);
    assert!(both < 0.5 * damage(&flat, &statistics));
    assert!(both < 0.15 * damage(&model, &statistics.clone().without("/correlations")));
}

#[test]
fn the_size_is_met_and_shared_between_tensors() {
    let model = two_layers([256, 256]);
    let mut statistics = Statistics::of(&model);
    statistics.get(NAME, "rows").iter_mut().for_each(|row| *row *= 16.0);
    for asked in [2.5, 4.0] {
        let result = statistics.compress(&model, &bits(asked));
        assert_within(result.report.bits_per_weight / asked, 0.99..=1.0);
        assert_within(result.bits(NAME) - result.bits(OTHER), 1.6..=2.2);
    }
}

#[test]
fn zeros_stay_zero() {
    let patterns: [fn(usize, f32) -> bool; 4] = [
        |_, value| value.abs() < 0.013,
        |_, value| value.abs() < 0.045,
        |at, _| at / 1024 % 50 < 30,
        |at, _| at % 4 < 2,
    ];
    for (is_pruned, no_trellis) in patterns.iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut model = two_layers([200, 1024]);
        for (at, value) in model.values(NAME).iter_mut().enumerate() {
            *value = if is_pruned(at, *value) { 0.0 } else { *value };
        }
        let options = Options { no_trellis, ..bits(3.0) };
        let result = Statistics::of(&model).compress(&model, &options);
        assert_eq!(result.codec(NAME), Codec::Uniform);
        let original = &model.tensors[NAME].1;
        assert_eq!(result.noise_among(NAME, |at| original[at] == 0.0), 0.0);
        assert!(result.sqnr(NAME) > 9.0, "{}", result.sqnr(NAME));
    }
}

#[test]
fn what_no_input_reached_gets_the_usual_precision() {
    let model = two_layers([256, 256]).weight("pooler.dense.weight", &[256, 256]);
    let mut statistics = Statistics::of(&model).without("/correlations");
    statistics.0.retain(|name, _| !name.starts_with("pooler"));
    statistics.get(NAME, "rows")[..64].fill(0.0);
    statistics.get(OTHER, "rows").fill(0.0);
    let result = statistics.compress(&model, &bits(4.0));
    let unreached = result.noise_among(NAME, |at| at < 64 * 256);
    assert!(unreached < result.noise_among(NAME, |at| at >= 64 * 256));
    for name in [OTHER, "pooler.dense.weight"] {
        assert_within(result.bits(name), 3.2..=4.8);
    }
}

#[test]
fn a_dead_filter_stays_dead() {
    let mut model =
        Model::default().weight("conv1.weight", &[128, 576]).weight("conv2.weight", &[128, 576]);
    let statistics = Statistics::of(&model);
    model.values("conv1.weight")[..4 * 576].iter_mut().for_each(|value| *value *= 1e-9);
    // The columns share a mean, which the codec takes out of every row.
    model.values("conv1.weight")[4 * 576..].iter_mut().for_each(|value| *value += 0.02);
    model.tensors.values_mut().for_each(|(shape, _)| *shape = vec![128, 64, 3, 3]);
    let result = statistics.compress(&model, &bits(4.0));
    let noise = |dead| result.noise_among("conv1.weight", |at| (at < 4 * 576) == dead);
    assert!(noise(true) < 1e-4 * noise(false), "{} {}", noise(true), noise(false));
}

#[test]
fn the_bytes_depend_on_neither_threads_nor_back_end() {
    let model = two_layers([700, 384]);
    let (folder, file) = (tempfile::tempdir().unwrap(), Statistics::of(&model).save(&[]));
    let source = model.save(folder.path().join("model.safetensors"));
    for codec in [["--bits", "3.5"], ["--codec", "codebook"]] {
        let archives = SimdLevel::available().zip([1, 3, 2, 4]).map(|(back_end, threads)| {
            let output = folder.path().join("model.dusq");
            assert_cmd::cargo::cargo_bin_cmd!("dusq")
                .env("DUSQ_SIMD", back_end.to_string())
                .args(["compress", "--force", "--threads", &threads.to_string()])
                .args(codec)
                .args([
                    &source,
                    &"--calibration".into(),
                    &file.path().into(),
                    &"-o".into(),
                    &output,
                ])
                .assert()
                .success();
            std::fs::read(output).unwrap()
        });
        let archives: Vec<_> = archives.collect();
        assert!(archives.iter().all(|archive| *archive == archives[0]));
    }
}

#[test]
fn a_fine_tune_and_its_delta_gain_from_the_statistics_of_its_base() {
    let (base, folder) = (two_layers([256, 512]), tempfile::tempdir().unwrap());
    let statistics = Statistics::of(&base);
    let mut tuned = base.clone();
    for (seed, name) in [(7, NAME), (8, OTHER)] {
        let changes = gaussian(256 * 512, 0.002, seed);
        tuned.values(name).iter_mut().zip(changes).for_each(|(value, change)| *value += change);
    }
    for base in [vec![], vec![base.save(folder.path().join("base.safetensors"))]] {
        let options = Options { base, ..bits(3.5) };
        let result = statistics.compress(&tuned, &options);
        assert_eq!(result.is_delta(NAME), !options.base.is_empty());
        let plain = statistics.damage(&tuned, &tuned.compress(&options));
        assert_within(statistics.damage(&tuned, &result) / plain, 0.03..=0.09);
    }
}

#[test]
fn a_prefix_added_rows_and_shared_correlations_are_followed() {
    let base = two_layers([256, 256]);
    let mut statistics = Statistics::of(&base);
    *statistics.get(OTHER, "correlations") = statistics.get(NAME, "correlations").clone();
    let expected = statistics.compress(&base, &bits(4.0));
    let [from, to] = [OTHER, NAME].map(|name| format!("{name}/correlations"));
    let shared = statistics.clone().without(&from).save(&[(&from, &to)]);
    assert!(base.compress(&using(&shared, &bits(4.0))).bytes == expected.bytes);

    let mut grown = Model::default();
    for (name, (_, values)) in &base.tensors {
        let values = [&values[..], &gaussian(8 * 256, 0.02, 9)].concat();
        grown = grown.with(&format!("model.{name}"), &[264, 256], values);
    }
    let (result, name) = (statistics.compress(&grown, &bits(4.0)), format!("model.{NAME}"));
    let rows = statistics.get(NAME, "rows");
    let ratio = result.noise_among(&name, |at| rows.get(at / 256).is_some_and(|&row| row < 0.5))
        / result.noise_among(&name, |at| rows.get(at / 256).is_some_and(|&row| row > 2.0));
    assert_within(ratio, 6.0..=20.0);
}

#[test]
fn a_codebook_puts_its_centres_where_errors_count() {
    let mut model = two_layers([256, 256]);
    model.values(NAME)[..16 * 256].iter_mut().for_each(|value| *value /= 30.0);
    let mut statistics = Statistics::of(&model);
    statistics.get(NAME, "rows")[..16].iter_mut().for_each(|row| *row *= 900.0);
    let options = Options { clusters: Some(32), ..Options::new(Codec::Codebook) };
    let [plain, weighted] = [model.compress(&options), statistics.compress(&model, &options)];
    assert!(statistics.damage(&model, &weighted) < 0.3 * statistics.damage(&model, &plain));
}

#[test]
fn a_bulk_job_is_not_done_once_its_statistics_have_changed() {
    let (model, folder) = (two_layers([64, 128]), TempDir::new().unwrap());
    let inputs = [model.save(folder.path().join("model.safetensors"))];
    let file = Statistics::of(&model).save(&[]);
    let status = || {
        let outcomes = dusq::bulk::compress(&inputs, None, false, &using(&file, &bits(5.0)));
        outcomes.unwrap().remove(0).status
    };
    assert!(matches!([status(), status()], [Status::Done(_), Status::Skipped]));
    file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(matches!(status(), Status::Failed(_)));
}

#[test]
fn the_statistics_of_another_model_are_refused_by_name() {
    let statistics = Statistics::of(&two_layers([128, 128]));
    let retrained = Model::default().weight("a.weight", &[8]).weight("b.weight", &[8]);
    let retrained = retrained.weight(NAME, &[128, 128]).weight(OTHER, &[128, 128]);
    for other in [Model::transformer(), two_layers([128, 256]), retrained] {
        assert_says(&statistics.refusal(&other), "made for another model, \"measured-model\"");
    }
}

#[test]
fn a_faulty_file_is_refused_with_its_fault() {
    let model = two_layers([128, 128]);
    let sound = Statistics::of(&model);
    for (what, value, fault) in [
        ("rows", -1.0, "negative"),
        ("columns", f32::INFINITY, "negative or not finite"),
        ("correlations", f32::NAN, "not finite"),
    ] {
        let mut statistics = sound.clone();
        statistics.get(NAME, what)[3] = value;
        assert_says(&statistics.refusal(&model), &format!("{what}\" has values that are {fault}"));
    }
    assert_says(&sound.clone().without("/rows").refusal(&model), "it has no rows for");
    let mut statistics = sound.clone();
    statistics.0.get_mut(&format!("{NAME}/correlations")).unwrap().0 = vec![64, 2 * RANK];
    assert_says(&statistics.refusal(&model), "[64, 24]");
    for (format, fault) in [("pt", "no calibration file"), ("dusq-calibration-2", "a newer dusq")] {
        let file = sound.save(&[("format", format)]);
        assert_says(&model.refusal(&using(&file, &bits(4.0))), fault);
    }
    let file = sound.save(&[]);
    let with_sqnr = Options { sqnr: Some(20.0), ..Options::default() };
    for options in [with_sqnr, Options::new(Codec::Dual)] {
        assert_says(&model.refusal(&using(&file, &options)), "`calibration`");
    }
}

#[test]
fn statistics_that_claim_too_much_do_no_harm() {
    let model = two_layers([256, 512]);
    let mut statistics = Statistics::of(&model);
    statistics.get(NAME, "columns")[..200].fill(1e-30);
    assert!(statistics.compress(&model, &bits(6.0)).sqnr(NAME) > 8.0);
    for claimed in [1.0, 1e30] {
        let mut statistics = Statistics::of(&model);
        statistics.get(NAME, "correlations").fill(claimed);
        let result = statistics.compress(&model, &bits(6.0));
        assert!(result.sqnr(NAME) > 8.0, "{claimed}: {}", result.sqnr(NAME));
    }
}
