//! Float tensors that are no weights stay exact, whatever they are called.

use std::f32::consts::TAU;

use dusq::{Archive, Checkpoint, Codec, Dtype, Options};

use crate::model::{Model, gaussian};

const SIDE: usize = 128;

fn table(rows: usize, columns: usize, value: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    (0..rows * columns).map(|at| value(at / columns, at % columns)).collect()
}

fn angle(position: usize, channel: usize) -> f32 {
    position as f32 * 1e-4_f32.powf(channel as f32 / SIDE as f32)
}

/// Orthonormal rows, by Gram and Schmidt's method.
fn rotation() -> Vec<f32> {
    let mut rows = gaussian(SIDE * SIDE, 1.0, 5);
    for row in 0..SIDE {
        let (done, row) = rows[..(row + 1) * SIDE].split_at_mut(row * SIDE);
        for other in done.chunks(SIDE) {
            let shared: f32 = row.iter().zip(other).map(|(a, b)| a * b).sum();
            row.iter_mut().zip(other).for_each(|(a, b)| *a -= shared * b);
        }
        let length = row.iter().map(|a| a * a).sum::<f32>().sqrt();
        row.iter_mut().for_each(|a| *a /= length);
    }
    rows
}

fn tables() -> Vec<(&'static str, Vec<usize>, Vec<f32>)> {
    let (noise, rotation) = (gaussian(512 * SIDE, 1.0, 3), rotation());
    let noise = |row: usize, column: usize| noise[row * SIDE + column];
    let window = |at: usize| 0.5 - 0.5 * (TAU * at as f32 / 256.0).cos();
    let interleaved = |p, c: usize| 0.1 * (angle(p, c / 2 * 2) + (c % 2) as f32 * TAU / 4.0).sin();
    let square = |name, value: &dyn Fn(usize, usize) -> f32| {
        (name, vec![SIDE, SIDE], table(SIDE, SIDE, value))
    };
    vec![
        ("rotary", vec![1, 1, 512, SIDE], table(512, SIDE, |p, c| angle(p, 2 * c % SIDE).cos())),
        ("positions", vec![512, SIDE], table(512, SIDE, interleaved)),
        (
            "scaled waves",
            vec![512, 1, SIDE],
            table(512, SIDE, |p, c| noise(0, c) * angle(p, c).sin()),
        ),
        (
            "windowed basis",
            vec![129, 1, 256],
            table(129, 256, |k, n| window(n) * (TAU * (k * n % 256) as f32 / 256.0).cos()),
        ),
        square("symmetric", &|r, c| noise(r, c) + noise(c, r) + if r == c { 30.0 } else { 0.0 }),
        square("triangular", &|r, c| if c <= r { noise(r, c) } else { 0.0 }),
        square("whitening", &|r, c| rotation[r * SIDE + c] * (1.0 + r as f32)),
        square("mask with a fill", &|r, c| if c > r { -1e4 } else { noise(r, c) }),
        square("offsets", &|r, c| (3000.0 * noise(r, c)).round()),
    ]
}

#[test]
fn computed_tables_stay_exact_even_when_named_like_a_layer() {
    for (what, shape, values) in tables() {
        let model = Model::transformer().with("extra.weight", &shape, values);
        for model in [model.clone(), model.in_bf16()] {
            let result = model.compress(&Options::default());
            assert!(result.is_exact("extra.weight"), "{what}");
            assert_eq!(result.report.quantized_tensors, 13, "{what}");
        }
    }
}

#[test]
fn computed_tables_stay_exact_alone() {
    for (what, shape, values) in tables() {
        let result = Model::default().with("x", &shape, values).compress(&Options::default());
        assert!(result.is_exact("x"), "{what}");
    }
}

#[test]
fn weights_that_resemble_a_table_are_quantized() {
    let noise = gaussian(4096 * SIDE, 0.02, 1);
    let weight = |row: usize, column: usize| noise[row * SIDE + column];
    let even = |r, c| (1e6 * weight(r, c)).fract() * 0.05;
    for (what, rows, values) in [
        ("freshly initialized", SIDE, table(SIDE, SIDE, even)),
        ("a removed row", SIDE, table(SIDE, SIDE, |r, c| if r == 64 { 0.0 } else { weight(r, c) })),
        (
            "pruned 2:4",
            SIDE,
            table(SIDE, SIDE, |r, c| if (r + c) % 4 < 2 { 0.0 } else { weight(r, c) }),
        ),
        (
            "unused tokens",
            4096,
            table(4096, SIDE, |r, c| weight(r.min(2900), c) + 0.02 * weight(r, c)),
        ),
    ] {
        let model = Model::transformer().with("extra.weight", &[rows, SIDE], values);
        assert_eq!(
            model.compress(&Options::default()).codec("extra.weight"),
            Codec::Uniform,
            "{what}"
        );
    }
}

#[test]
fn a_learned_table_is_known_by_its_name_or_is_too_small_to_risk() {
    let names =
        ["quantize.embedding.weight", "rvq.0.codebook.embed", "memory", "layers.0.attn.slots"];
    let model =
        names.iter().fold(Model::transformer(), |model, name| model.weight(name, &[256, 64]));
    let result = model.weight("mixer", &[2048, 64]).compress(&Options::default());
    assert!(names.iter().all(|name| result.is_exact(name)));
    assert_eq!(result.codec("mixer"), Codec::Uniform);

    let strangers =
        (0..20).fold(Model::default(), |model, n| model.weight(&format!("t{n}"), &[64 + n, 64]));
    assert_eq!(strangers.compress(&Options::default()).report.quantized_tensors, 20);
}

#[test]
fn a_table_of_data_with_labels_stays_exact() {
    let noise = gaussian(4000 * 8, 1.0, 1);
    let values = table(4000, 8, |row, column| match column {
        6 => 1.7e9 + 600.0 * row as f32,
        7 => f32::from(noise[row] > 0.0),
        _ => noise[row * 8 + column],
    });
    assert!(
        Model::default()
            .with("rows", &[4000, 8], values)
            .compress(&Options::default())
            .is_exact("rows")
    );
}

#[test]
fn the_side_tensors_of_a_quantized_layer_stay_exact() {
    let values: Vec<_> = (0..5).map(|seed| gaussian(SIDE * SIDE, 0.02, seed)).collect();
    let tensors = [
        ("a.proj.qweight", Dtype::I32),
        ("a.proj.weight_shift", Dtype::F32),
        ("a.proj.qweight.kernel_table", Dtype::F32),
        ("b.proj.weight_mask", Dtype::I32),
        ("b.proj.weight_orig", Dtype::F32),
    ];
    let tensors = tensors.iter().zip(&values).map(|(&(name, dtype), values)| {
        (name.to_owned(), dtype, vec![SIDE as u64; 2], bytemuck::cast_slice(values))
    });
    let mut bytes = Vec::new();
    let checkpoint = Checkpoint::from_tensors(tensors.collect::<Vec<_>>(), None).unwrap();
    checkpoint.encode_into(&Options::default(), &mut bytes).unwrap();
    let archive = Archive::from_bytes(&bytes).unwrap();
    let quantized = archive.tensors().filter(|tensor| tensor.codec().is_lossy());
    assert_eq!(quantized.map(|tensor| tensor.name()).collect::<Vec<_>>(), ["b.proj.weight_orig"]);
}
