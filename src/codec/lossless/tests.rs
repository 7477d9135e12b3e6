use bytemuck::{Pod, cast_slice};
use half::{bf16, f16};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

use super::*;

const LONG: usize = 100_000;

fn encoded(dtype: Dtype, values: &[u8]) -> Vec<u8> {
    let (codec, mut chunk) = (Lossless::new(dtype), vec![9]);
    codec.encode(0, values, &mut chunk).unwrap();
    assert_eq!(chunk.remove(0), 9, "what came before must be left alone");
    assert!(chunk.len() <= values.len());
    for (uncached, offset) in [(false, 0), (true, 0), (true, 1), (true, 16)] {
        let mut restored = vec![0xa5; offset + values.len()];
        codec.decode(0, &chunk, Output { bytes: &mut restored[offset..], uncached }).unwrap();
        assert!(restored[offset..] == *values);
    }
    chunk
}

/// Asserts that the values come back, and take at most `most` bits each.
#[track_caller]
fn assert_bits<T: Pod>(dtype: Dtype, values: impl Iterator<Item = T>, most: f64) {
    let values: Vec<T> = values.collect();
    let bits = 8.0 * encoded(dtype, cast_slice(&values)).len() as f64 / values.len() as f64;
    assert!(bits <= most, "{bits} bits a value");
}

fn weights(len: usize) -> impl Iterator<Item = f32> {
    StdRng::seed_from_u64(1).sample_iter(StandardNormal).take(len).map(|value: f32| 0.02 * value)
}

// A Gaussian's exponent has 2.55 bits of entropy.

#[test]
fn weights_cost_their_sign_mantissa_and_the_exponents_entropy() {
    assert_bits(Dtype::BF16, weights(LONG).map(bf16::from_f32), 10.6);
    assert_bits(Dtype::F16, weights(LONG).map(f16::from_f32), 13.6);
    assert_bits(Dtype::F32, weights(LONG), 26.6);
    assert_bits(Dtype::C64, weights(LONG), 26.6);
    assert_bits(Dtype::F64, weights(LONG).map(f64::from), 27.6);
}

#[test]
fn the_least_bits_are_a_bound_and_rule_lossless_out_for_usual_weights() {
    type Source = fn(f32) -> f32;
    let sources: [(Source, f64); 4] = [
        (|value| value, 9.0),
        (|value| (value * 2000.0).round(), 0.0),
        (|value| value.max(0.0), 0.0),
        (|value| 1.0 + value, 0.0),
    ];
    for (source, expected) in sources {
        let values: Vec<_> = weights(LONG).map(source).map(bf16::from_f32).collect();
        let bits = 8.0 * encoded(Dtype::BF16, cast_slice(&values)).len() as f64 / LONG as f64;
        let least = least_bits(Dtype::BF16, cast_slice(&values[..1024]));
        assert!((expected..bits).contains(&least), "{least} {bits}");
    }
    let repeated = weights(240).collect::<Vec<_>>().repeat(5);
    assert_eq!(least_bits(Dtype::F32, cast_slice(&repeated[..1024])), 0.0);
}

#[test]
fn f32_that_holds_narrower_values_costs_what_they_do() {
    for (len, overhead) in [(LONG, 0.0), (512, 0.35)] {
        assert_bits(Dtype::F32, weights(len).map(|w| bf16::from_f32(w).to_f32()), 10.65 + overhead);
        assert_bits(Dtype::F32, weights(len).map(|w| f16::from_f32(w).to_f32()), 13.65 + overhead);
    }
}

#[test]
fn biases_and_norms_shrink_however_short() {
    assert_bits(Dtype::F32, weights(16), 30.0);
    assert_bits(Dtype::F32, weights(128), 27.3);
    assert_bits(Dtype::F32, weights(128).map(f32::abs), 26.3);
    assert_bits(Dtype::BF16, weights(576).map(|w| bf16::from_f32(1.0 + 5.0 * w)), 6.7);
    let dead_channels =
        weights(256).enumerate().map(|(at, w)| if at % 16 == 0 { 1e-40 } else { w });
    assert_bits(Dtype::F32, dead_channels, 28.5);
}

#[test]
fn a_constant_takes_one_element() {
    for &dtype in Dtype::ALL {
        let element: Vec<u8> = (0..dtype.size() as u8).collect();
        assert_eq!(encoded(dtype.storage(), &element.repeat(LONG)).len(), 1 + element.len());
    }
}

#[test]
fn masks_and_few_valued_tensors_cost_their_entropy_or_less() {
    let causal = |side: usize| (0..side * side).map(move |at| u8::from(at % side <= at / side));
    assert_bits(Dtype::F32, causal(512).map(f32::from), 0.1);
    assert_bits(Dtype::F32, causal(32).map(f32::from), 1.5);
    assert_bits(Dtype::Bool, causal(512), 0.1);
    let coins = || weights(LONG).map(|w| u8::from(w > 0.0));
    assert_bits(Dtype::U8, coins(), 1.03);
    assert_bits(Dtype::F32, coins().map(|coin| [0.0, f32::MIN][usize::from(coin)]), 1.03);
    let mut rng = StdRng::seed_from_u64(2);
    assert_bits(Dtype::F64, (0..LONG).map(|_| 0.1 * f64::from(rng.random_range(0..16))), 4.05);
}

#[test]
fn deltas_cost_their_size_not_their_width() {
    let zigzag = |w: f32| (w.abs() * 2000.0) as u32;
    assert_bits(Dtype::U16, weights(LONG).map(|w| zigzag(w) as u16), 6.45);
    assert_bits(Dtype::U32, weights(LONG).map(zigzag), 6.45);
    assert_bits(Dtype::U32, weights(768).map(zigzag), 7.7);
    assert_bits(Dtype::U32, weights(LONG).map(|w| if w > 0.047 { zigzag(w) } else { 0 }), 0.2);
}

#[test]
fn rare_exponents_come_back_wherever_they_are() {
    let len = LONG + 1;
    for (every, most) in [(len - 2, 10.6), (len - 1, 10.6), (1000, 10.63), (100, 10.7)] {
        let values = weights(len).enumerate().map(|(at, w)| if at % every == 0 { 1e30 } else { w });
        assert_bits(Dtype::BF16, values.map(bf16::from_f32), most);
    }
}

#[test]
fn text_goes_through_zstd() {
    let header: String =
        (0..99).map(|at| format!(r#""layers.{at}.weight":{{"dtype":"F32"}},"#)).collect();
    assert_bits(Dtype::U8, header.bytes(), 1.0);
}

/// Words whose bytes are each constant, skewed or noise, drawn from few or many.
fn tensors() -> impl Strategy<Value = (Dtype, Vec<u8>)> {
    let len = prop_oneof![1..40_usize, 40..SHORT, SHORT..2 * SHORT, 65_530..65_800_usize];
    let mask = prop_oneof![Just(0), Just(0xff), Just(0x0f), Just(0xe0), any::<u8>()];
    let masks = prop::collection::vec((mask, any::<u8>()), 16);
    let kinds = prop_oneof![1..4_u64, 200..300_u64, Just(u64::MAX)];
    (prop::sample::select(Dtype::ALL), len, masks, kinds, any::<u64>()).prop_map(
        |(dtype, len, masks, kinds, seed)| {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut values = Vec::new();
            for _ in 0..len {
                let noise = u128::from(rng.random_range(0..kinds)).wrapping_mul(u128::MAX / 241);
                let bytes = noise.to_le_bytes().into_iter().zip(&masks).take(dtype.size());
                values.extend(bytes.map(|(byte, (mask, flip))| byte & mask ^ flip));
            }
            (dtype.storage(), values)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn every_dtype_comes_back((dtype, values) in tensors()) {
        encoded(dtype, &values);
    }

    #[test]
    fn damage_is_an_error_or_a_result_that_ignores_the_old_contents(
        (dtype, values) in tensors(),
        (at, byte) in (prop_oneof![0..8_usize, any::<usize>()], any::<u8>()),
    ) {
        let (codec, mut chunk) = (Lossless::new(dtype), encoded(dtype, &values));
        let decoded = |chunk: &[u8], old| {
            let mut out = vec![old; values.len()];
            codec.decode(0, chunk, Output::cached(&mut out)).ok().map(|()| out)
        };
        let at = at % chunk.len();
        prop_assert!(chunk.len() == values.len() || decoded(&chunk[..at], 0).is_none());
        chunk[at] = byte;
        prop_assert!(decoded(&chunk, 0) == decoded(&chunk, 0xff));
    }
}
