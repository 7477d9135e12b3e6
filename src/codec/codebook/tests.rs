use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use super::head::{Head, narrow};
use super::*;
use crate::codec::{Decoder, EncodeError, Encoder, Input, Output};
use crate::common::source::Memory;
use crate::tensor::Layout;
use crate::tensor::convert::widen;
use crate::{Dtype, Progress};

fn with(clusters: usize) -> Settings {
    Settings { clusters, ..Settings::default() }
}

fn gaussian(len: usize) -> Vec<f32> {
    StdRng::seed_from_u64(1).sample_iter(StandardNormal).take(len).collect()
}

fn laplacian(len: usize) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(2);
    (0..len).map(|_| rng.sample::<f32, _>(Exp1) - rng.sample::<f32, _>(Exp1)).collect()
}

/// The restored values, and the bytes that they took.
fn round_trip(
    values: &[f32],
    dtype: Dtype,
    settings: Settings,
) -> Result<(Vec<f32>, usize), EncodeError> {
    let bytes = narrow(values, dtype);
    let layout = Layout { dtype, len: values.len() as u64, row_len: 1 };
    let input = Input { layout, source: &Memory(&bytes), progress: &Progress::default() };
    let encoder = fit(&input, &settings, None)?;
    let decoder = CodebookDecoder::new(&encoder.head(), layout)?;
    let (mut restored, mut size) = (vec![0xff; bytes.len()], encoder.head().len());
    for chunk in (0..layout.chunk_count()).map(|index| layout.chunk(index)) {
        let (mut coded, span) = (Vec::new(), layout.bytes(chunk.clone()));
        let span = span.start as usize..span.end as usize;
        encoder.encode(chunk.start, &bytes[span.clone()], &mut coded)?;
        decoder.decode(chunk.start, &coded, Output::cached(&mut restored[span]))?;
        size += coded.len();
    }
    Ok((widen(dtype, &restored), size))
}

fn restored(values: &[f32], settings: Settings) -> Vec<f32> {
    round_trip(values, Dtype::F32, settings).unwrap().0
}

fn squared_error(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum()
}

fn sqnr(values: &[f32], restored: &[f32]) -> f64 {
    10.0 * (squared_error(values, &vec![0.0; values.len()]) / squared_error(values, restored))
        .log10()
}

/// The least error that `clusters` centres can give, by the textbook's dynamic programme.
fn optimum(values: &[f32], clusters: usize) -> f64 {
    let mut sorted: Vec<f64> = values.iter().map(|&value| value.into()).collect();
    sorted.sort_by(f64::total_cmp);
    let mut best = vec![f64::INFINITY; sorted.len() + 1];
    best[0] = 0.0;
    for _ in 0..clusters {
        for end in (1..=sorted.len()).rev() {
            let (mut sum, mut squares) = (0.0, 0.0);
            for start in (0..end).rev() {
                let offset = sorted[start] - sorted[end - 1];
                (sum, squares) = (sum + offset, squares + offset * offset);
                best[end] = best[end].min(best[start] + squares - sum * sum / (end - start) as f64);
            }
        }
    }
    best[sorted.len()]
}

#[test]
fn a_gaussian_gets_the_lloyd_max_quantizer() {
    // Max, "Quantizing for minimum distortion", 1960.
    let values = gaussian(600_000);
    for (clusters, expected) in [(2, 4.40), (4, 9.30), (8, 14.62), (16, 20.22)] {
        let found = sqnr(&values, &restored(&values, with(clusters)));
        assert!((found - expected).abs() < 0.04, "{found} dB with {clusters} centres");
    }
}

#[test]
fn many_centres_reach_the_high_resolution_limit() {
    let values = laplacian(400_000);
    for clusters in [256, 4096] {
        let limit = 10.0 * (2.0 / 9.0 * (clusters * clusters) as f64).log10();
        assert!(sqnr(&values, &restored(&values, with(clusters))) > limit, "{clusters} centres");
    }
}

#[test]
fn awkward_distributions_come_close_to_the_optimum_from_any_start() {
    let bulk = laplacian(1200);
    let changed = |change: fn(usize, f32) -> f32| -> Vec<f32> {
        bulk.iter().enumerate().map(|(at, &value)| change(at, value)).collect()
    };
    let cases = [
        ("heavy tails", changed(|_, value| value * value * value)),
        ("far from zero", changed(|_, value| 1.0 + value / 4096.0)),
        ("two modes", changed(|at, value| value + if at % 3 == 0 { 40.0 } else { 0.0 })),
        ("narrow modes", changed(|at, value| value / 200.0 + if at % 3 == 0 { 1.0 } else { -1.0 })),
        ("mostly zeros", changed(|at, value| if at % 10 == 0 { value } else { 0.0 })),
        ("an outlier", changed(|at, value| if at == 7 { 1e6 } else { value })),
        ("a mask value", changed(|at, value| if at % 100 == 7 { f32::MIN } else { value })),
        ("tiny", changed(|_, value| value * 1e-30)),
        ("subnormal", changed(|_, value| value * 1e-41)),
        ("huge", changed(|_, value| value * 3e37)),
    ];
    for (name, values) in cases {
        let best = optimum(&values, 16);
        for pdf_factor in [0.0, 0.75, 1.0] {
            let error =
                squared_error(&values, &restored(&values, Settings { pdf_factor, ..with(16) }));
            assert!(error < 1.011 * best, "{name} from {pdf_factor}: {error} against {best}");
        }
    }
}

#[test]
fn empty_clusters_are_put_to_use() {
    let mut values = gaussian(20_000);
    values[0] = 1e6;
    let found =
        cluster(&values, &Settings { pdf_factor: 0.0, regroup: false, ..with(17) }).unwrap();
    assert!(found.start[0] > 1e4, "the start leaves all but two clusters empty");
    assert_eq!(found.counts.len(), 17);
    assert!(found.counts.iter().all(|&count| count > 0));
    assert!(found.error / 20_000.0 < 0.01);
}

#[test]
fn the_start_follows_the_bounded_pdf() {
    // The density is 0.9 on the first fifth of the range, so 4.5 times its mean, and 1/8 beyond.
    let dense = (0..90_000).map(|at| at as f32 / 90_000.0);
    let values: Vec<f32> = dense.chain((1..=10_000).map(|at| 1.0 + at as f32 / 2500.0)).collect();
    let in_dense_part = |pdf_factor, upper_bound| {
        let settings = Settings { pdf_factor, upper_bound, ..with(1000) };
        cluster(&values, &settings).unwrap().start.partition_point(|&centre| centre < 1.0) as f64
    };
    for (factor, upper, dense, sparse) in [
        (0.0, true, 1.0, 1.0),
        (0.5, true, 1.5, 0.5),
        (0.5, false, 4.5, 0.5),
        (1.0, true, 2.0, 0.125),
        (1.0, false, 4.5, 0.125),
    ] {
        let (found, expected) =
            (in_dense_part(factor, upper), 1000.0 * dense / (dense + 4.0 * sparse));
        assert!((found - expected).abs() < 5.0, "{found}, not {expected}, at {factor} and {upper}");
    }
}

#[test]
fn the_report_agrees_with_the_codec() {
    let values = laplacian(100_000);
    for settings in [with(16), with(256), Settings { regroup: false, ..with(64) }] {
        let found = cluster(&values, &settings).unwrap();
        assert!((found.sqnr() - sqnr(&values, &restored(&values, settings))).abs() < 0.02);
        assert!(found.converged && found.iterations > 1 && found.error < found.start_error);
        assert_eq!(found.counts.iter().sum::<u64>(), 100_000);
    }
}

#[test]
fn few_distinct_values_are_exact() {
    let mut rng = StdRng::seed_from_u64(3);
    let close = (0..4092).map(|at| f32::from_bits(1000_f32.to_bits() + at));
    let choices: Vec<f32> = [0.0, 1e-45, f32::MIN, f32::MAX].into_iter().chain(close).collect();
    for (count, clusters) in [(1, 2), (2, 2), (4, 16), (4096, 4096)] {
        let mut values: Vec<f32> =
            (0..300_000).map(|_| choices[rng.random_range(0..count.max(2) - 1)]).collect();
        // One of them shows only in the last chunk.
        values.push(choices[count - 1]);
        assert!(restored(&values, with(clusters)) == values, "{count} values");
    }
}

#[test]
fn pruned_weights_stay_zero_and_cost_little() {
    let mut rng = StdRng::seed_from_u64(4);
    let mut values = gaussian(300_000);
    values.iter_mut().for_each(|value| *value *= f32::from(u8::from(rng.random_bool(0.01))));
    for entropy in [Coder::Rans, Coder::Cabac] {
        let (restored, size) =
            round_trip(&values, Dtype::F32, Settings { entropy, ..with(16) }).unwrap();
        assert!(values.iter().zip(restored).all(|(&before, after)| before != 0.0 || after == 0.0));
        // The indices' entropy is about 0.11 bits.
        assert!((8 * size) as f64 / 300_000.0 < 0.125, "{size} bytes with {entropy:?}");
    }
}

#[test]
fn a_dead_channel_gains_no_offset() {
    let mut values = gaussian(100_000);
    values[..64].iter_mut().for_each(|value| *value *= 1e-5);
    for clusters in [32, 64, 256] {
        assert_eq!(restored(&values, with(clusters))[..64], [0.0; 64], "{clusters} centres");
    }
}

#[test]
fn values_that_are_not_finite_are_unfit() {
    for odd in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let mut values = gaussian(5000);
        values[4999] = odd;
        assert!(matches!(round_trip(&values, Dtype::F16, with(8)), Err(EncodeError::Unfit)));
        assert!(cluster(&values, &with(8)).is_err());
    }
    assert!(cluster(&[], &with(8)).is_err());
}

#[test]
fn settings_out_of_range_are_refused() {
    let factor = |pdf_factor| Settings { pdf_factor, ..with(8) };
    for settings in [with(1), with(4097), factor(-0.1), factor(1.1), factor(f64::NAN)] {
        assert!(matches!(cluster(&[1.0, 2.0], &settings), Err(Error::InvalidArgument(_))));
    }
}

#[test]
fn damaged_heads_and_indices_are_refused() {
    let layout = Layout { dtype: Dtype::F32, len: 3, row_len: 1 };
    let head = |origin, centres: &[f32]| {
        Head { coder: Coder::Rans, origin, centres: narrow(centres, Dtype::F32) }.write()
    };
    let sound = head(1, &[-1.0, 0.0, 1.0]);
    let cut = sound[..sound.len() - 1].to_vec();
    for bad in [head(0, &[]), head(1, &[0.0]), head(0, &[f32::NAN]), head(0, &[0.0; 4097]), cut] {
        assert!(matches!(CodebookDecoder::new(&bad, layout), Err(Error::Damaged(_))));
    }
    let decoder = CodebookDecoder::new(&sound, layout).unwrap();
    for (index, is_sound) in [(-2, false), (-1, true), (1, true), (2, false)] {
        let mut chunk = Vec::new();
        Coder::Rans.encode(&[0, index, 0], &mut chunk);
        assert_eq!(decoder.decode(0, &chunk, Output::cached(&mut [0; 12])).is_ok(), is_sound);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn each_value_goes_to_the_nearest_of_few_enough_centres(
        values in prop_oneof![
            prop::collection::vec(-1_f32..1.0, 1..600),
            prop::collection::vec(any::<f32>(), 1..600),
            prop::collection::vec((-9..9).prop_map(|value| value as f32), 1..600),
        ],
        dtype in prop::sample::select(&[Dtype::F32, Dtype::F16, Dtype::BF16][..]),
        clusters in prop_oneof![2..20_usize, 2..4097_usize],
        pdf_factor in prop_oneof![Just(0.0), Just(1.0), 0.0..1.0],
        (upper_bound, regroup) in any::<(bool, bool)>(),
        entropy in prop::sample::select(&[Coder::Rans, Coder::Cabac][..]),
    ) {
        let mut values = widen(dtype, &narrow(&values, dtype));
        values.iter_mut().filter(|value| value.is_infinite()).for_each(|value| *value = 65504.0);
        let values = widen(dtype, &narrow(&values, dtype));
        let settings = Settings { clusters, pdf_factor, upper_bound, regroup, entropy };
        let (restored, _) = round_trip(&values, dtype, settings).unwrap();
        let mut centres = restored.clone();
        centres.sort_by(f32::total_cmp);
        centres.dedup();
        prop_assert!(centres.len() <= clusters);
        for (&value, &got) in values.iter().zip(&restored) {
            let distance = |centre: f32| (f64::from(value) - f64::from(centre)).abs();
            prop_assert!(centres.iter().all(|&centre| distance(got) <= distance(centre)));
        }
    }
}
