//! By default, large values cost the smaller ones beside them no precision.

use dusq::{Archive, Checkpoint, Codec, Options, Progress};
use tempfile::TempDir;

use crate::model::{Compressed, Model, assert_within, gaussian, power};

const SIDE: usize = 512;
/// Names of which the rules know the first three.
const NAMES: [&str; 5] = [
    "layers.0.attn.q_proj.weight",
    "layers.0.mlp.gate_proj.weight",
    "layers.0.attn.qkv.weight",
    "layers.0.mixer.weight",
    "adapter.weight",
];

/// A model with one more tensor, whose values are Gaussian times `scale` of their row and column.
fn with_scales(name: &str, shape: &[usize], scale: impl Fn(usize, usize) -> f32) -> Model {
    let (mut model, columns) = (Model::transformer().weight(name, shape), shape[shape.len() - 1]);
    let values = model.values(name).iter_mut().enumerate();
    values.for_each(|(at, value)| *value *= scale(at / columns, at % columns));
    model
}

/// The SQNR of the values at `places`, about their own mean.
fn sqnr(original: &[f32], restored: &[f32], places: impl Iterator<Item = usize> + Clone) -> f64 {
    let mean = places.clone().map(|at| f64::from(original[at])).sum::<f64>()
        / places.clone().count() as f64;
    let spread = power(places.clone().map(|at| (f64::from(original[at]) - mean) as f32));
    10.0 * (spread / power(places.map(|at| restored[at] - original[at]))).log10()
}

/// The lowest SQNR of a row or column, counting only the values that are `ordinary` for it.
fn worst_line(
    (model, result): (&Model, &Compressed),
    name: &str,
    ordinary: impl Fn(usize, usize) -> bool,
) -> f64 {
    let (original, restored) = (&model.tensors[name].1, result.values(name));
    let lines = (0..SIDE).flat_map(|line| [(line * SIDE, 1), (line, SIDE)]);
    let each = lines.map(|(first, stride)| {
        let places = (0..SIDE).map(move |n| first + n * stride);
        sqnr(original, &restored, places.filter(|at| ordinary(at / SIDE, at % SIDE)))
    });
    each.fold(f64::INFINITY, f64::min)
}

#[test]
fn giant_rows_and_columns_leave_the_others_their_usual_precision_and_size() {
    let patterns: [fn(usize, usize) -> bool; 3] = [
        |_, column| column % 128 == 0,
        |row, _| row % 128 == 5,
        |row, column| (7 * row + column) % 997 == 0,
    ];
    for name in NAMES {
        let usual = with_scales(name, &[SIDE, SIDE], |_, _| 1.0).compress(&Options::default());
        for (number, is_giant) in patterns.iter().enumerate() {
            for giant in [1e3, 1e4, 1e5] {
                let model =
                    with_scales(
                        name,
                        &[SIDE, SIDE],
                        |r, c| if is_giant(r, c) { giant } else { 1.0 },
                    );
                let result = model.compress(&Options::default());
                let ordinary = (0..SIDE * SIDE).filter(|at| !is_giant(at / SIDE, at % SIDE));
                let got = sqnr(&model.tensors[name].1, &result.values(name), ordinary);
                let case = format!(
                    "{name}, pattern {number}, {giant}: {got} dB, {} bits",
                    result.bits(name)
                );
                assert!(got > usual.sqnr(name) - 2.0, "{case}");
                assert!(number == 2 || result.bits(name) < usual.bits(name) + 4.0, "{case}");
            }
        }
    }
}

#[test]
fn every_row_and_column_keeps_25_decibels() {
    let (spread, chance) = (gaussian(SIDE, 6.0, 9), gaussian(SIDE * SIDE, 1.0, 99));
    type Scale<'a> = &'a dyn Fn(usize, usize) -> f32;
    let faint = |is: bool| if is { 1e-5 } else { 1.0 };
    let cases: [(&str, Scale<'_>); 5] = [
        ("a faint row", &|row, _| faint(row == 77)),
        ("a faint column", &|_, column| faint(column == 300)),
        ("rows of all sizes", &|row, _| spread[row].exp2()),
        ("columns of all sizes", &|_, column| spread[column].exp2()),
        ("rows a little below it", &|row, _| {
            if row % 16 == 0 { 0.04 + row as f32 / 4096.0 } else { 1.0 }
        }),
    ];
    for name in NAMES {
        for (what, scale) in cases {
            let model = with_scales(name, &[SIDE, SIDE], scale);
            let worst =
                worst_line((&model, &model.compress(&Options::default())), name, |_, _| true);
            assert!(worst >= 25.0, "{name}, {what}: {worst}");
        }
        // A third of the values are giants, at places that follow no row or column.
        let is_giant = |row: usize, column: usize| chance[row * SIDE + column].abs() < 0.43;
        let model =
            with_scales(name, &[SIDE, SIDE], |r, c| if is_giant(r, c) { 300.0 } else { 1.0 });
        let worst = worst_line((&model, &model.compress(&Options::default())), name, |r, c| {
            !is_giant(r, c)
        });
        assert!(worst >= 20.0, "{name}: {worst}");
    }
}

#[test]
fn an_offset_does_not_count_as_spread() {
    let mut model = Model::default().with("places", &[4096, 4], gaussian(4096 * 4, 0.01, 1));
    let offsets = [40.7, -74.0, 0.0, 0.0];
    model
        .values("places")
        .iter_mut()
        .zip(offsets.iter().cycle())
        .for_each(|(x, offset)| *x += offset);
    let restored = model.compress(&Options::default()).values("places");
    for column in 0..4 {
        assert!(sqnr(&model.tensors["places"].1, &restored, (column..4096 * 4).step_by(4)) >= 25.0);
    }
}

#[test]
fn only_a_convolutions_dead_channels_are_exempt() {
    let (name, taps) = ("stage.1.conv.weight", 64 * 9);
    let mut model = Model::transformer().weight(name, &[128, 64, 3, 3]);
    let usual = model.compress(&Options::default()).bits(name);
    model.values(name)[..32 * taps].iter_mut().for_each(|value| *value *= 1e-12);
    assert!(model.compress(&Options::default()).bits(name) < 0.9 * usual);
}

#[test]
fn stacked_experts_fare_as_they_do_apart() {
    let (stack, len) = ("layers.0.mlp.experts.gate_up_proj", 256 * 128);
    let apart_name = |expert| format!("layers.0.mlp.experts.{expert}.gate_up_proj.weight");
    for range in [1.0_f32, 16.0] {
        let stacked =
            with_scales(stack, &[8, 256, 128], |row, _| range.powf((row / 256) as f32 / 7.0));
        let values = &stacked.tensors[stack].1;
        let apart =
            values.chunks(len).enumerate().fold(Model::transformer(), |model, (expert, values)| {
                model.with(&apart_name(expert), &[256, 128], values.to_vec())
            });
        let (stacked, apart) =
            (stacked.compress(&Options::default()), apart.compress(&Options::default()));
        for expert in 0..8 {
            let got = sqnr(values, &stacked.values(stack), expert * len..(expert + 1) * len);
            assert_within(got - apart.sqnr(&apart_name(expert)), -0.5..=0.5);
        }
        assert!(stacked.bytes.len() <= apart.bytes.len() * 101 / 100);
    }
}

#[test]
fn the_pieces_of_a_fused_matrix_fare_alike() {
    let scales = [4.0, 0.05, 1.0];
    for name in NAMES {
        for by_column in [false, true] {
            let shape = if by_column { [128, 384] } else { [384, 128] };
            let piece =
                |row: usize, column: usize| if by_column { column / 128 } else { row / 128 };
            let usual = with_scales(name, &shape, |_, _| 1.0).compress(&Options::default());
            let model = with_scales(name, &shape, |row, column| scales[piece(row, column)]);
            let restored = model.compress(&Options::default()).values(name);
            for number in 0..3 {
                let places =
                    (0..384 * 128).filter(|at| piece(at / shape[1], at % shape[1]) == number);
                let got = sqnr(&model.tensors[name].1, &restored, places);
                assert_within(got - usual.sqnr(name), -1.0..=1.0);
            }
        }
    }
}

#[test]
fn giants_cannot_hide_the_worst_tensor() {
    let name = NAMES[3];
    let model =
        with_scales(name, &[SIDE, SIDE], |_, column| if column % 128 == 0 { 1e4 } else { 1.0 });
    let result = model.compress(&Options { sqnr: Some(30.0), ..Options::default() });
    assert!(result.sqnr(name) >= 30.0 && result.codec(name) == Codec::Uniform);
    let folder = TempDir::new().unwrap();
    let original = Checkpoint::open(model.save(folder.path().join("model.safetensors"))).unwrap();
    let measured = |result: &Compressed| {
        let restored = Archive::from_bytes(&result.bytes).unwrap().into();
        dusq::compare(&original, &restored, &Progress::default()).unwrap().worst.unwrap()
    };
    for worst in [result.report.worst.clone().unwrap(), measured(&result)] {
        assert_eq!(worst.name, name);
        assert!(worst.bulk_sqnr_db < 1.0, "{worst:?}");
    }
    let safe = model.compress(&Options::default());
    let (estimated, measured) = (safe.report.worst.clone().unwrap(), measured(&safe));
    assert!(measured.bulk_sqnr_db > 28.0);
    assert_within(estimated.bulk_sqnr_db - measured.bulk_sqnr_db, -2.0..=2.0);
}

#[test]
fn a_row_too_faint_for_an_f32_keeps_its_tensor_exact() {
    let mut values: Vec<_> = gaussian(128 * 128, 1.0, 1).into_iter().map(f64::from).collect();
    values[5 * 128..][..128].iter_mut().for_each(|value| *value *= 1e-60);
    let array =
        Checkpoint::from_array(dusq::Dtype::F64, &[128, 128], bytemuck::cast_slice(&values));
    let mut archive = Vec::new();
    array.unwrap().encode_into(&Options::default(), &mut archive).unwrap();
    assert!(dusq::decode::<f64>(&archive).unwrap() == values);
}
