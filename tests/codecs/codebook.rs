use dusq::{Codec, Coder, Dtype, Options};
use proptest::prelude::*;

use crate::checked_round_trip;
use crate::common::{CHUNK, FLOATS, gaussian, laplacian, seeded, sqnr, to_bytes, to_floats};

const CODERS: [Coder; 2] = [Coder::Rans, Coder::Cabac];

fn options(clusters: usize, entropy: Coder) -> Options {
    Options { clusters: Some(clusters), entropy: Some(entropy), ..Options::new(Codec::Codebook) }
}

fn round_trip(values: &[f32], dtype: Dtype, options: &Options) -> (f64, Vec<f32>) {
    let (archive, decoded) =
        checked_round_trip(&to_bytes(values, dtype), dtype, &[values.len() as u64], options);
    (8.0 * archive.len() as f64 / values.len() as f64, to_floats(&decoded, dtype))
}

#[test]
fn sixteen_centres_reach_the_optimum_in_every_dtype() {
    let values = gaussian(CHUNK + 777, 0.02, 1);
    for (dtype, entropy) in FLOATS.into_iter().zip(CODERS.into_iter().cycle()) {
        let (bits, restored) = round_trip(&values, dtype, &options(16, entropy));
        // The Lloyd-Max quantizer of a Gaussian has 20.22 dB and an entropy of 3.765 bits.
        assert!(sqnr(&values, &restored) > 20.17, "{dtype}");
        assert!(bits < 3.83, "{bits} bits for {dtype}");
    }
}

#[test]
fn a_far_outlier_costs_one_centre() {
    let plain = laplacian(50_000, 0.02, 2);
    let values = [&plain[..], &[2e4]].concat();
    for entropy in CODERS {
        let (plain_bits, expected) = round_trip(&plain, Dtype::F32, &options(16, entropy));
        let (bits, restored) = round_trip(&values, Dtype::F32, &options(17, entropy));
        assert!((restored[plain.len()] - 2e4).abs() < 0.01);
        assert!((sqnr(&plain, &restored[..plain.len()]) - sqnr(&plain, &expected)).abs() < 0.02);
        assert!(bits < plain_bits + 0.05);
    }
}

#[test]
fn few_distinct_values_are_exact_in_f64_too() {
    let levels =
        gaussian(40_000, 2.0, 3).into_iter().map(|value| f64::from(value.round().clamp(-7.0, 7.0)));
    let values: Vec<f64> = levels.map(|level| 0.1 * level + 0.01).collect();
    let archive = dusq::encode(&values, &options(16, Coder::Rans)).unwrap();
    assert!(dusq::decode::<f64>(&archive).unwrap() == values);
    assert!(8 * archive.len() < 4 * values.len());
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_settings_decode_alike_everywhere(
        len in prop_oneof![6 => 2..5000_usize, 1 => CHUNK - 50..CHUNK + 500],
        dtype in prop::sample::select(&FLOATS[..]),
        clusters in prop_oneof![2..20_usize, 2..=4096_usize],
        entropy in prop::sample::select(&CODERS[..]),
        pdf_factor in 0.0..=1.0,
        (plain_lloyd, no_upper_bound, seed) in any::<(bool, bool, u64)>(),
    ) {
        let options = Options { pdf_factor: Some(pdf_factor), plain_lloyd, no_upper_bound, ..options(clusters, entropy) };
        let values = laplacian(len, 0.02, seed);
        let (_, mut restored) = round_trip(&values, dtype, &options);
        prop_assert!(sqnr(&values, &restored) > 0.0);
        // Exact storage is used where it is smaller.
        let is_exact = restored == crate::common::to_floats(&crate::common::to_bytes(&values, dtype), dtype);
        restored.sort_by(f32::total_cmp);
        restored.dedup();
        prop_assert!(restored.len() <= clusters || is_exact);
    }
}
