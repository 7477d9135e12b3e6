use dusq::{Archive, Codec, Dtype, Options};
use proptest::prelude::*;

use crate::checked_round_trip;
use crate::common::{CHUNK, FLOATS, gaussian, laplacian, sqnr, to_bytes, to_floats};

fn fitted(block: usize) -> Options {
    Options { block: Some(block), ..Options::new(Codec::Dual) }
}

fn published(block: usize, std: f64) -> Options {
    Options { reference_std: Some(std), ..fitted(block) }
}

fn round_trip(values: &[f32], options: &Options) -> Vec<f32> {
    dusq::decode(&dusq::encode(values, options).unwrap()).unwrap()
}

fn is_rotated(archive: &[u8]) -> bool {
    // The head of the only stream follows the signature.
    archive[8] >= 128
}

/// The paper's quantizer on one block, or `None` if rounding could put its variance on either side.
fn paper(block: &[f32], std: f64) -> Option<Vec<f32>> {
    let variance = block.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / block.len() as f64;
    let ratio = variance / (0.68235 * std).powi(2);
    let step = if ratio <= 1.0 { 0.42 * (1.08739 * std) } else { 1.08739 * std } as f32;
    let level = |x: f32| if x.abs() < step { 1.0 } else { 3.0 } * if x > 0.0 { 1.0 } else { -1.0 };
    ((ratio - 1.0).abs() > 1e-5).then(|| block.iter().map(|&x| level(x) * (step / 2.0)).collect())
}

fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 2..700_usize, 4 => 700..20_000_usize, 1 => CHUNK - 200..CHUNK + 5000]
}

proptest! {
    #![proptest_config(crate::common::seeded(128))]

    #[test]
    fn the_published_setting_is_the_papers_quantizer(len in lengths(), log_block in 4..=12, exponent in -30..=30, seed: u64) {
        let (block, std) = (1_usize << log_block, 10_f64.powi(exponent));
        let mut values = laplacian(len, 0.68 * std as f32, seed);
        // The edges of the cells.
        let edges = [0.0, -0.0, 1.08739 * std, -1.08739 * std, 0.42 * (1.08739 * std), -0.42 * (1.08739 * std)];
        values.iter_mut().step_by(37).zip(edges.iter().cycle()).for_each(|(value, &edge)| *value = edge as f32);
        let (_, decoded) = checked_round_trip(&to_bytes(&values, Dtype::F32), Dtype::F32, &[len as u64], &published(block, std));
        for (original, decoded) in values.chunks(block).zip(to_floats(&decoded, Dtype::F32).chunks(block)) {
            prop_assert!(paper(original, std).is_none_or(|expected| expected == decoded));
        }
    }

    #[test]
    fn any_length_block_dtype_and_scale_works(
        len in lengths(),
        log_block in 4..=12,
        dtype in prop::sample::select(&FLOATS),
        exponent in -37..=36,
        zeros in prop::option::of((0.0..1.0, 1..900_usize)),
        seed: u64,
    ) {
        let std = 10_f32.powi(if dtype == Dtype::F16 { exponent / 10 } else { exponent });
        let mut values = laplacian(len, std, seed);
        let run = zeros.map_or(0..0, |(place, run)| {
            let start = 1 + (place * (len - 1) as f64) as usize;
            start..len.min(start + run)
        });
        values[run.clone()].fill(0.0);
        let bytes = to_bytes(&values, dtype);
        let decoded = to_floats(&checked_round_trip(&bytes, dtype, &[len as u64], &fitted(1_usize << log_block)).1, dtype);
        let measured = sqnr(&to_floats(&bytes, dtype), &decoded);
        // Among a few values, zeros too few for a run can take most of the error.
        let floor = match len - run.len() { 4000.. => 8.5, 128.. => 5.0, _ => 0.0 };
        prop_assert!(measured > floor, "{measured} dB");
        if run.len() >= 64 {
            prop_assert!(decoded[run].iter().all(|&value| value == 0.0));
        }
    }
}

#[test]
fn sqnr_follows_the_closed_form() {
    let closed_form = |r: f64| {
        let root = std::f64::consts::SQRT_2;
        -10.0 * (1.0 + r * r / 4.0 - root * r * (0.5 + (-root * r).exp())).log10()
    };
    // Deviations far enough from the threshold that nearly all blocks have one mode.
    for (std, step) in
        [(0.2, 0.42 * 1.08739), (0.42, 0.42 * 1.08739), (1.0, 1.08739), (3.0, 1.08739)]
    {
        let values = laplacian(1 << 21, std, 1);
        let measured = sqnr(&values, &round_trip(&values, &published(128, 1.0)));
        assert!(
            (measured - closed_form(step / f64::from(std))).abs() < 0.03,
            "{measured} dB at {std}"
        );
    }
    assert!((closed_form(1.08739) - 7.07).abs() < 0.005);
}

#[test]
fn fitting_gives_9_db_at_2_bits_on_a_laplacian_of_any_scale() {
    for (seed, std) in [1e-41, 1e-30, 0.02, 1.0, 1e30].into_iter().enumerate() {
        let values = laplacian(600_001, std, seed as u64);
        let mut archive = Vec::new();
        let report = dusq::encode_into(&values, &Options::new(Codec::Dual), &mut archive).unwrap();
        let measured = sqnr(&values, &dusq::decode(&archive).unwrap());
        assert!(measured >= 9.0, "{measured} dB at {std}");
        assert!(8.0 * archive.len() as f64 / (values.len() as f64) < 2.02);
        assert!((report.estimated_sqnr_db.unwrap() - measured).abs() < 0.3);
    }
}

#[test]
fn the_payload_is_2_bits_a_sample_and_1_a_block() {
    for (len, block) in [(4096_usize, 16), (4099, 128), (100_001, 4096), (5, 32)] {
        let bytes = dusq::encode(&laplacian(len, 1.0, 2), &fitted(block)).unwrap();
        let (head, run_count) = (9, 1);
        let expected = head + run_count + len.div_ceil(4) + len.div_ceil(block).div_ceil(8);
        assert_eq!(
            Archive::from_bytes(&bytes).unwrap().only_tensor().unwrap().stored_bytes(),
            expected as u64
        );
    }
}

#[test]
fn rotation_is_used_only_where_it_helps() {
    let flat: Vec<_> =
        (0..50_000_u32).map(|i| i.wrapping_mul(2_654_435_761) as f32 / 2e9 - 1.07).collect();
    let archive = dusq::encode(&flat, &fitted(128)).unwrap();
    assert!(!is_rotated(&archive));
    assert!(sqnr(&flat, &dusq::decode(&archive).unwrap()) > 11.9);
    let peaked = laplacian(50_000, 1.0, 3);
    assert!(is_rotated(&dusq::encode(&peaked, &fitted(128)).unwrap()));
    assert!(!is_rotated(&dusq::encode(&peaked, &published(128, 1.0)).unwrap()));
}

#[test]
fn both_steps_are_fitted_to_rows_of_two_scales() {
    let mut values = gaussian(256 * 1024, 1.0, 4);
    values.chunks_mut(1024).step_by(2).flatten().for_each(|value| *value *= 20.0);
    let decoded = round_trip(&values, &fitted(128));
    for (original, decoded) in values.chunks(1024).zip(decoded.chunks(1024)) {
        assert!(sqnr(original, decoded) > 8.0);
    }
}

#[test]
fn values_near_a_dtypes_maximum_stay_finite() {
    for (dtype, largest) in [(Dtype::F16, 65_504.0), (Dtype::F32, f32::MAX), (Dtype::BF16, 3.38e38)]
    {
        let values: Vec<_> =
            laplacian(20_000, 0.3, 5).iter().map(|x| x.clamp(-1.0, 1.0) * largest).collect();
        let decoded = to_floats(
            &checked_round_trip(&to_bytes(&values, dtype), dtype, &[20_000], &fitted(128)).1,
            dtype,
        );
        assert!(decoded.iter().all(|value| value.is_finite()));
        assert!(sqnr(&values, &decoded) > 8.8, "{dtype}");
    }
}

#[test]
fn a_few_live_rows_among_zeros_are_fitted_and_the_zeros_cost_nothing() {
    let mut values = vec![0.0; 4000 * 576];
    for row in [7, 1900, 1901, 3999] {
        values[row * 576..][..576].copy_from_slice(&laplacian(576, 1e-3, row as u64));
    }
    let (archive, decoded) =
        checked_round_trip(&to_bytes(&values, Dtype::F32), Dtype::F32, &[4000, 576], &fitted(128));
    let decoded = to_floats(&decoded, Dtype::F32);
    assert!(sqnr(&values, &decoded) > 8.0);
    assert!(
        values.iter().zip(&decoded).all(|(&original, &decoded)| original != 0.0 || decoded == 0.0)
    );
    assert!(archive.len() < 4000, "{} bytes", archive.len());
}

#[test]
fn zeros_that_a_chunks_edge_cuts_off_a_run_stay_zero() {
    let len = 2 * CHUNK + 9;
    let mut values = laplacian(len, 1.0, 9);
    let runs = [CHUNK - 3..CHUNK + 70, 2 * CHUNK - 60..len];
    runs.iter().for_each(|run| values[run.clone()].fill(0.0));
    let bytes = to_bytes(&values, Dtype::F32);
    let decoded = checked_round_trip(&bytes, Dtype::F32, &[len as u64], &fitted(128)).1;
    let decoded = to_floats(&decoded, Dtype::F32);
    assert!(runs.into_iter().flatten().all(|sample| decoded[sample] == 0.0));
}

#[test]
fn nan_or_infinity_anywhere_keeps_the_tensor_exact() {
    for (place, value) in
        [(0, f32::NAN), (CHUNK + 77, f32::INFINITY), (2 * CHUNK + 4, f32::NEG_INFINITY)]
    {
        let mut values = laplacian(2 * CHUNK + 5, 1.0, 6);
        values[place] = value;
        let bytes = to_bytes(&values, Dtype::BF16);
        let archive = crate::common::same_everywhere(|| {
            crate::common::encode_array(&bytes, Dtype::BF16, &[values.len() as u64], &fitted(128))
        });
        assert!(crate::common::decode_array(&archive) == bytes);
    }
}

#[test]
fn f64_beyond_the_range_of_f32_is_kept_exact() {
    for scale in [1e-200, 1e200] {
        let values: Vec<_> =
            laplacian(5000, 1.0, 7).iter().map(|&value| f64::from(value) * scale).collect();
        assert_eq!(
            dusq::decode::<f64>(&dusq::encode(&values, &fitted(128)).unwrap()).unwrap(),
            values
        );
    }
}

#[test]
fn a_buffer_too_large_for_the_cache_gets_the_same_values_at_any_alignment() {
    let values = laplacian(1 << 16, 1.0, 8).repeat(110);
    let bytes = dusq::encode(&values, &fitted(128)).unwrap();
    let archive = Archive::from_bytes(&bytes).unwrap();
    let (tensor, len) = (archive.only_tensor().unwrap(), values.len());
    let mut expected = vec![0.0_f32; len];
    for (index, piece) in expected.chunks_mut(1 << 16).enumerate() {
        tensor.decode_rows_into((index as u64) << 16..(index as u64 + 1) << 16, piece).unwrap();
    }
    crate::common::same_everywhere(|| {
        let mut buffer = vec![0_u8; 4 * len + 128];
        for offset in [0, 1, 16, 32].map(|offset| offset + buffer.as_ptr().align_offset(64)) {
            let out = &mut buffer[offset..][..4 * len];
            tensor.decode_bytes_into(0..len as u64, Dtype::F32, out).unwrap();
            assert!(out == bytemuck::cast_slice::<_, u8>(&expected));
        }
    });
}

#[test]
fn bad_settings_are_refused() {
    for options in [
        fitted(0),
        fitted(8),
        fitted(100),
        fitted(8192),
        published(128, 0.0),
        published(128, f64::NAN),
    ] {
        assert!(matches!(
            dusq::encode(&[1.0_f32, 2.0], &options),
            Err(dusq::Error::InvalidArgument(_))
        ));
    }
}
