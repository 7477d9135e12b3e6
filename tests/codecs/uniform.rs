use std::collections::HashMap;

use dusq::{Archive, Codec, Coder, Dtype, Options};
use proptest::prelude::*;

use crate::checked_round_trip;
use crate::common::{CHUNK, FLOATS, gaussian, laplacian, sqnr, to_bytes, to_floats};

const CODERS: [Coder; 2] = [Coder::Rans, Coder::Cabac];

fn options(step: f64, trellis: bool, coder: Coder) -> Options {
    let (step, entropy) = (Some(step), Some(coder));
    Options { step, no_trellis: !trellis, entropy, ..Options::new(Codec::Uniform) }
}

struct Outcome {
    /// For each weight, of the whole archive.
    bits: f64,
    codec: Codec,
    restored: Vec<f32>,
}

fn run(values: &[f32], dtype: Dtype, rows: usize, options: &Options) -> Outcome {
    let shape = [rows as u64, (values.len() / rows) as u64];
    let (archive, decoded) = checked_round_trip(&to_bytes(values, dtype), dtype, &shape, options);
    Outcome {
        bits: 8.0 * archive.len() as f64 / values.len() as f64,
        codec: Archive::from_bytes(&archive).unwrap().only_tensor().unwrap().codec(),
        restored: to_floats(&decoded, dtype),
    }
}

/// SQNR less 6.02 dB a bit, which does not depend on the step at high rates.
fn merit(values: &[f32], rows: usize, step: f64) -> f64 {
    let outcome = run(values, Dtype::F32, rows, &options(step, true, Coder::Rans));
    sqnr(values, &outcome.restored) - 6.0206 * outcome.bits
}

fn entropy(values: &[f32], step: f32) -> f64 {
    let mut counts = HashMap::new();
    for value in values {
        *counts.entry((value / step).round_ties_even() as i64).or_insert(0.0) +=
            1.0 / values.len() as f64;
    }
    counts.values().map(|share: &f64| -share * share.log2()).sum()
}

fn largest_error(values: &[f32], restored: &[f32]) -> f64 {
    let errors = values.iter().zip(restored).map(|(&a, &b)| (f64::from(a) - f64::from(b)).abs());
    errors.fold(0.0, f64::max)
}

fn zeros_are_kept(values: &[f32], restored: &[f32]) -> bool {
    values.iter().zip(restored).all(|(&value, &restored)| value != 0.0 || restored == 0.0)
}

fn shapes() -> impl Strategy<Value = (usize, usize)> {
    prop_oneof![
        4 => (1..40_usize, 2..40_usize),
        4 => (1..300_usize, 2..300_usize),
        1 => (500..2000_usize, 1..12_usize),
        1 => (460..470_usize, 570..580_usize),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn errors_are_bounded_and_zeros_stay(
        (rows, columns) in shapes(), exponent in -30..=30, fineness in -2..9, pruned in 0..3_usize,
        trellis: bool, coder in 0..2_usize, seed: u64,
    ) {
        let std = 10_f32.powi(exponent);
        let mut values = laplacian(rows * columns, std, seed);
        for (i, value) in values.iter_mut().enumerate() {
            let scale = (1 + i / columns % 5) * (1 + i % columns % 3);
            *value *= if i * i % 7 < 2 * pruned { 0.0 } else { scale as f32 / 4.0 };
        }
        let step = f64::from(std) / 2_f64.powi(fineness);
        let restored = run(&values, Dtype::F32, rows, &options(step, trellis, CODERS[coder])).restored;
        let bound = step * if trellis { 2.31 } else { 0.51 };
        prop_assert!(largest_error(&values, &restored) <= bound);
        prop_assert!(zeros_are_kept(&values, &restored));
    }
}

#[test]
fn without_the_trellis_it_rounds_and_comes_close_to_the_entropy() {
    let flat: Vec<_> = (0..CHUNK).map(|i| (i as f32 * 0.618).fract()).collect();
    // A sharp edge can fall inside a bucket, whose raw bits then cost more than they tell.
    for (values, bound) in
        [(laplacian(CHUNK, 1.0, 1), 1.01), (gaussian(CHUNK, 1.0, 2), 1.01), (flat, 1.03)]
    {
        for step in [0.5, 0.125, 1.0 / 64.0] {
            for coder in CODERS {
                let outcome = run(&values, Dtype::F32, 1, &options(step.into(), false, coder));
                let rounded = values.iter().map(|value| (value / step).round_ties_even() * step);
                assert!(rounded.eq(outcome.restored));
                let entropy = entropy(&values, step);
                assert!(outcome.bits < bound * entropy, "{coder:?} {} {entropy}", outcome.bits);
            }
        }
    }
}

#[test]
fn the_trellis_comes_close_to_the_rate_distortion_bound() {
    // For a Gaussian the bound is a merit of zero, and rounding gets −1.53 dB.
    let values = gaussian(CHUNK, 1.0, 3);
    for (step, floor) in [(0.5, -0.68), (0.1, -0.58), (0.02, -0.55), (1e-4, -0.55)] {
        let merit = merit(&values, 1, step);
        assert!(merit > floor, "{merit} at {step}");
    }
}

#[test]
fn tables_follow_the_scale_of_rows_and_columns() {
    let (plain, columns) = (gaussian(CHUNK, 1.0, 4), 512);
    // The factors' logarithms average zero, so ideal tables would need no more bits.
    let factor = |index: usize| 2_f32.powf((index * 7 % 16) as f32 / 5.0 - 1.5);
    let scaled = |(i, value): (usize, &f32)| value * factor(i / columns) * factor(i % columns);
    let scaled: Vec<_> = plain.iter().enumerate().map(scaled).collect();
    for trellis in [false, true] {
        let options = options(0.02, trellis, Coder::Rans);
        let [before, after] =
            [&plain, &scaled].map(|all| run(all, Dtype::F32, columns, &options).bits);
        assert!(after < before + 0.06, "{before} {after}");
    }
}

/// As in the delta of an embedding, few of whose rows were touched.
#[test]
fn rows_of_zeros_cost_little_with_or_without_column_means() {
    let (rows, columns) = (1200, 450);
    let (noise, means) = (gaussian(rows * columns, 1.0, 5), gaussian(columns, 4.0, 6));
    // The noise alone takes 5.4 bits. The rest is the archive's own fields, the coder's states, the
    // rows' scales and any means, which 9,000 weights share where one row in 61 is in use.
    for (spacing, share_of_means, bound) in [(61, 0.0, 6.35), (61, 1.0, 6.75), (4, 1.0, 5.7)] {
        let weight = |at: usize| match at / columns % spacing {
            0 => noise[at] + share_of_means * means[at % columns],
            _ => 0.0,
        };
        let values: Vec<_> = (0..noise.len()).map(weight).collect();
        let outcome = run(&values, Dtype::F32, rows, &options(0.05, true, Coder::Rans));
        let bits = outcome.bits * spacing as f64;
        assert!(bits < bound, "{bits} bits for each weight of one row in {spacing}");
        assert!(largest_error(&values, &outcome.restored) < 0.05 * 4.0);
        assert!(zeros_are_kept(&values, &outcome.restored));
    }
}

#[test]
fn column_means_and_smooth_kernels_cost_little_and_keep_zeros() {
    // Over two chunks, whose edge cuts a kernel and a row.
    let (rows, columns) = (600, 9 * 50);
    let (noise, common) = (gaussian(rows * columns, 1.0, 5), gaussian(rows * columns, 4.0, 6));
    let alone = run(&noise, Dtype::F32, rows, &options(0.05, true, Coder::Rans));
    // What the column shares is free. What a kernel shares makes one value in nine 12 times as large.
    for (shared, extra_bits) in [((|i| i % 450) as fn(usize) -> usize, 0.05), (|i| i / 9, 0.45)] {
        let mut values: Vec<_> = (0..noise.len()).map(|i| noise[i] + common[shared(i)]).collect();
        values[CHUNK - 3..CHUNK + 3].fill(0.0);
        values[77] = 0.0;
        for coder in CODERS {
            let outcome = run(&values, Dtype::F32, rows, &options(0.05, true, coder));
            assert!(outcome.bits < alone.bits + extra_bits, "{}", outcome.bits);
            assert!(largest_error(&values, &outcome.restored) < 0.05 * 4.0);
            assert!(zeros_are_kept(&values, &outcome.restored));
        }
    }
}

#[test]
fn a_tensor_of_99_percent_zeros_is_small() {
    let mut values = gaussian(CHUNK, 1.0, 7);
    let chance = gaussian(CHUNK, 1.0, 8);
    values
        .iter_mut()
        .zip(chance)
        .filter(|(_, chance)| *chance < 2.326)
        .for_each(|(value, _)| *value = 0.0);
    for coder in CODERS {
        for (trellis, step) in [(false, 0.1), (true, 0.05)] {
            let outcome = run(&values, Dtype::F32, 512, &options(step, trellis, coder));
            assert!(outcome.bits < 1.12 * entropy(&values, 0.1), "{coder:?} {}", outcome.bits);
            assert!(sqnr(&values, &outcome.restored) > 30.0);
            assert!(zeros_are_kept(&values, &outcome.restored));
        }
    }
}

#[test]
fn a_few_large_weights_among_zeros_are_not_taken_for_column_means() {
    let mut values = gaussian(4 * CHUNK, 1.0, 15);
    values.iter_mut().filter(|value| value.abs() < 3.3).for_each(|value| *value = 0.0);
    let [led, rounded] = [true, false]
        .map(|trellis| run(&values, Dtype::F32, 1024, &options(0.015, trellis, Coder::Rans)).bits);
    assert!(led < 2.0 * rounded, "{led} against {rounded}");
}

#[test]
fn an_outlier_is_never_clipped() {
    let mut values = laplacian(1 << 16, 8.0, 9);
    for coder in CODERS {
        for trellis in [false, true] {
            let options = options(1.0, trellis, coder);
            values[12_345] = 0.5;
            let before = run(&values, Dtype::F32, 256, &options).bits;
            for outlier in [-1e6, 2e6] {
                values[12_345] = outlier;
                let outcome = run(&values, Dtype::F32, 256, &options);
                assert!(largest_error(&values, &outcome.restored) <= 2.31);
                assert!(outcome.bits < before + 0.02, "{coder:?} {before} {}", outcome.bits);
            }
            // Beyond the largest index, the tensor is kept exact.
            for outlier in [3e6, -1e30, f32::INFINITY] {
                values[12_345] = outlier;
                let archive = dusq::encode(&values, &options).unwrap();
                assert!(dusq::decode::<f32>(&archive).unwrap() == values);
            }
        }
    }
}

#[test]
fn extreme_scales_give_the_usual_error() {
    for (std, dtype) in
        [(1e-41, Dtype::F32), (1e-30, Dtype::BF16), (1e30, Dtype::F64), (1e-5, Dtype::F16)]
    {
        let values = to_floats(&to_bytes(&gaussian(20_000, std, 10), dtype), dtype);
        let restored =
            run(&values, dtype, 100, &options(f64::from(std) / 8.0, true, Coder::Rans)).restored;
        let sqnr = sqnr(&values, &restored);
        assert!((23.8..24.6).contains(&sqnr), "{sqnr} at {std}");
    }
}

#[test]
fn values_near_the_largest_stay_finite() {
    for (dtype, largest) in FLOATS.into_iter().zip([f32::MAX, 65_504.0, 3.38e38, f32::MAX]) {
        let values: Vec<_> =
            gaussian(9000, 1.0, 11).iter().map(|x| x.clamp(-1.0, 1.0) * largest).collect();
        for trellis in [false, true] {
            let step = f64::from(largest) / 10.6;
            let outcome = run(&values, dtype, 100, &options(step, trellis, Coder::Rans));
            assert_eq!(outcome.codec, Codec::Uniform);
            assert!(outcome.restored.iter().all(|value| value.is_finite()));
            assert!(largest_error(&values, &outcome.restored) <= 2.4 * step);
        }
    }
}

#[test]
fn a_small_tensor_pays_little_for_its_tables() {
    let values = gaussian(4096, 1.0, 12);
    let all = |step| run(&values, Dtype::F32, 64, &options(step, true, Coder::Rans)).bits;
    // At this step every index is zero, and only the archive's own bytes are left.
    let bits = all(1.0 / 32.0) - all(100.0);
    let ideal = 16_f64.log2() + 2.047;
    assert!(bits < ideal + 0.17, "{bits} against {ideal}");
}

/// A row is decoded alone at first, and with its whole chunk when the next is in the same.
#[test]
fn rows_in_any_order_are_those_of_the_whole() {
    let (rows, columns) = (1200, 450);
    let (noise, common) = (laplacian(rows * columns, 1.0, 13), gaussian(rows * columns, 4.0, 14));
    let (nothing, column, kernel) = (|_| 0, |at| at % 450, |at| at / 9);
    type Shared = fn(usize) -> usize;
    let cases: [(Shared, _, _); 5] = [
        (nothing, 0.05, true),
        (nothing, 0.05, false),
        (nothing, 1e-4, true),
        (column, 0.05, true),
        (kernel, 0.05, true),
    ];
    for (shared, step, trellis) in cases {
        let weight = |at: usize| match at % 5003 {
            0 => 0.0,
            1 => 150.0,
            _ => noise[at] + common[shared(at)] - common[0],
        };
        let values = to_bytes(&(0..noise.len()).map(weight).collect::<Vec<_>>(), Dtype::F32);
        let (shape, options) = ([rows as u64, columns as u64], options(step, trellis, Coder::Rans));
        let (archive, whole) = checked_round_trip(&values, Dtype::F32, &shape, &options);
        let (archive, whole) =
            (Archive::from_bytes(archive).unwrap(), to_floats(&whole, Dtype::F32));
        let (tensor, mut out) = (archive.only_tensor().unwrap(), vec![0.0_f32; columns]);
        // Rows 6 and 582 lie across the end of a block and of a chunk.
        for row in [0, 600, 6, 1199, 581, 1000, 582, 300, 301, 302, 1164, 7] {
            tensor.decode_rows_into(row as u64..row as u64 + 1, &mut out).unwrap();
            assert!(out == whole[row * columns..][..columns], "row {row} at a step of {step}");
        }
    }
}
