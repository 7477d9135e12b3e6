use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::Exp1;

use super::*;

fn nothing() -> impl Contexts + Copy {
    (|_| 1.0, |_: &[i32]| false)
}

fn encoded(values: &[i32], context: impl Contexts + Copy) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(values, context, &mut bytes);
    let mut decoded = vec![7; values.len()];
    decode(&bytes, context, &mut decoded).unwrap();
    assert!(decoded == values);
    bytes
}

fn bits(values: &[i32]) -> f64 {
    8.0 * encoded(values, nothing()).len() as f64
}

fn entropy(values: &[i32]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable();
    let counts = sorted.chunk_by(|a, b| a == b).map(|run| run.len() as f64);
    counts.map(|count| count * (values.len() as f64 / count).log2()).sum()
}

fn laplacian(len: usize, scale: impl Fn(usize) -> f64) -> Vec<i32> {
    let mut rng = StdRng::seed_from_u64(1);
    let mut draw = || rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1);
    (0..len).map(|at| (draw() * scale(at)).round() as i32).collect()
}

#[test]
fn a_laplacian_costs_its_entropy_at_any_step() {
    for scale in [0.3, 1.0, 4.0, 20.0, 100.0] {
        let values = laplacian(1 << 17, |_| scale);
        assert!(bits(&values) < 1.005 * entropy(&values), "scale {scale}");
    }
}

#[test]
fn zeros_cost_next_to_nothing() {
    assert!(bits(&vec![0; 1 << 18]) < 400.0);
    for scale in [1.0, 30.0] {
        let mut rng = StdRng::seed_from_u64(2);
        let mut values = laplacian(1 << 18, |_| scale);
        values.iter_mut().for_each(|value| *value *= i32::from(rng.random_bool(0.01)));
        let ratio = bits(&values) / entropy(&values);
        assert!(ratio < 1.04, "{ratio} at scale {scale}");
    }
}

#[test]
fn an_outlier_costs_only_itself() {
    let plain = laplacian(1 << 16, |at| 1.0 + (at / 256 % 4) as f64);
    for at in [0, 1, 30_000] {
        let mut values = plain.clone();
        values[at] = 1_000_000;
        assert!(bits(&values) < bits(&plain) + 200.0, "at {at}");
    }
}

#[test]
fn the_callers_scale_is_worth_its_information() {
    let scale = |at: usize| [1.0, 16.0, 2.0, 1.0, 40.0][at % 5];
    let values = laplacian(1 << 17, scale);
    let context = (|at| scale(at) as f32, |_: &[i32]| false);
    let column = |first| values.iter().copied().skip(first).step_by(5).collect::<Vec<_>>();
    let ideal: f64 = (0..5).map(|first| entropy(&column(first))).sum();
    assert!(8.0 * (encoded(&values, context).len() as f64) < 1.01 * ideal);
    assert!(bits(&values) > 1.05 * ideal);
}

#[test]
fn a_stream_of_another_length_is_refused() {
    let values = laplacian(500, |_| 20.0);
    let bytes = encoded(&values, nothing());
    let longer = [&bytes[..], &[0]].concat();
    for wrong in (0..bytes.len()).map(|len| &bytes[..len]).chain([&longer[..]]) {
        assert!(decode(wrong, nothing(), &mut [0; 500]).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn any_values_come_back(
        values in prop::collection::vec(
            prop_oneof![
                -3..3,
                (any::<i32>(), 0..32).prop_map(|(value, shift)| value >> shift),
                Just(i32::MIN),
                Just(i32::MAX),
            ],
            0..400,
        ),
        scale in (-32..=32).prop_map(|exponent| 2_f32.powi(exponent)),
    ) {
        let quantizer = |before: &[i32]| before.last().is_some_and(|last| last % 2 != 0);
        encoded(&values, (|at| if at % 3 == 0 { scale } else { 1.0 }, quantizer));
    }

    #[test]
    fn any_bytes_decode_the_same_over_any_old_contents(
        window in WINDOWS,
        exponent in EXPONENTS,
        body in prop::collection::vec(prop_oneof![any::<u8>(), Just(0), Just(255)], 0..200),
    ) {
        let bytes = [&[window, exponent], &body[..]].concat();
        let (mut first, mut second) = ([0; 300], [-1; 300]);
        let sound = decode(&bytes, nothing(), &mut first).is_ok();
        prop_assert_eq!(decode(&bytes, nothing(), &mut second).is_ok(), sound);
        prop_assert_eq!(first, second);
    }
}
