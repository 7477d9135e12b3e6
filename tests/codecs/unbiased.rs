//! The codec for gradients, in archives and in messages between ranks.

use dusq::{Bucket, Codec, Dtype, Options};

use crate::checked_round_trip;
use crate::common::{CHUNK, FLOATS, gaussian, laplacian, sqnr, to_bytes, to_floats};

fn seeded(seed: u64) -> Options {
    Options { seed: Some(seed), ..Options::new(Codec::Unbiased) }
}

fn round_trip(values: &[f32], options: &Options) -> Vec<f32> {
    dusq::decode(&dusq::encode(values, options).unwrap()).unwrap()
}

fn mean(all: impl ExactSizeIterator<Item = Vec<f32>>) -> Vec<f32> {
    let count = all.len() as f32;
    let sum = all.reduce(|sum, next| sum.iter().zip(next).map(|(a, b)| a + b).collect());
    sum.unwrap().iter().map(|sum| sum / count).collect()
}

#[test]
fn the_error_is_the_same_at_any_scale_and_in_any_dtype() {
    let scaled = [(Dtype::F32, 1e-30), (Dtype::BF16, 1e30), (Dtype::F32, 1e-39)];
    for (dtype, scale) in FLOATS.map(|dtype| (dtype, 0.02)).into_iter().chain(scaled) {
        let len = if scale == 0.02 { CHUNK + 1000 } else { 20_000 };
        let bytes = to_bytes(&laplacian(len, scale, 1), dtype);
        let (archive, decoded) = checked_round_trip(&bytes, dtype, &[len as u64], &seeded(1));
        let sqnr = sqnr(&to_floats(&bytes, dtype), &to_floats(&decoded, dtype));
        assert!((8.4..9.0).contains(&sqnr), "{dtype} at {scale}: {sqnr}");
        assert!(archive.len() <= len.div_ceil(256) * 66 + 80);
    }
}

/// A bias would stop the error from falling with the number of copies.
#[test]
fn errors_average_out_whatever_the_values() {
    let shaped = |shape: fn(usize) -> f32| (0..1024).map(shape).collect::<Vec<_>>();
    let inputs = [
        gaussian(1024, 1.0, 1),
        gaussian(1024, 1.0, 2).iter().map(|x| x.powi(5)).collect(),
        shaped(|at| 1.0 + (at % 2) as f32 / 1e3),
        shaped(|at| f32::from(at % 256 == 7) + f32::from(at % 256 == 100) / 10.0),
        shaped(|at| if at % 16 == 3 { at as f32 } else { 0.0 }),
    ];
    for (number, values) in inputs.iter().enumerate() {
        let mean = mean((0..1000_u32).map(|seed| round_trip(values, &seeded(seed.into()))));
        assert!(sqnr(values, &mean) > 35.0, "{number}: {}", sqnr(values, &mean));
    }
}

#[test]
fn without_a_seed_each_call_has_other_errors() {
    let (values, options) = (gaussian(4096, 1.0, 1), Options::new(Codec::Unbiased));
    assert!(sqnr(&values, &mean((0..16).map(|_| round_trip(&values, &options)))) > 19.5);
    assert_eq!(round_trip(&values, &seeded(3)), round_trip(&values, &seeded(3)));
    assert!(dusq::encode(&values, &Options { seed: Some(1), ..Options::default() }).is_err());
}

/// What every rank ends up with, and the bytes of a message.
fn averaged(dtype: Dtype, lens: &[usize], ranks: &[Vec<f32>]) -> (Vec<f32>, usize) {
    let bucket = Bucket::new(dtype, lens, ranks.len()).unwrap();
    let (len, blank) = (bucket.message_len(), vec![0xa5; ranks.len() * bucket.message_len()]);
    let (mut sent, mut means) = (vec![blank.clone(); ranks.len()], blank);
    for (seed, (values, sent)) in (0..).zip(ranks.iter().zip(&mut sent)) {
        bucket.encode(&to_bytes(values, dtype), seed, sent).unwrap();
    }
    for (rank, mean) in means.chunks_mut(len).enumerate() {
        let received: Vec<_> =
            sent.iter().flat_map(|sent| &sent[rank * len..][..len]).copied().collect();
        bucket.average(&received, rank as u64, mean).unwrap();
    }
    let mut values = to_bytes(&ranks[0], dtype);
    bucket.decode(&means, &mut values).unwrap();
    (to_floats(&values, dtype), len)
}

#[test]
fn ranks_agree_on_the_mean_at_two_bits_and_tensors_share_no_noise() {
    let lens = [30_000, 10, 0, 768, 50_001];
    for (count, dtype) in [1, 2, 3, 8].into_iter().zip(FLOATS) {
        let gradient = |seed| {
            let scaled = lens.iter().zip([1.0, 100.0, 1.0, 0.0, 0.01]);
            scaled.flat_map(|(&len, scale)| gaussian(len, scale, seed)).collect()
        };
        let ranks: Vec<Vec<f32>> = (0..count).map(gradient).collect();
        let ((found, len), mean) = (averaged(dtype, &lens, &ranks), mean(ranks.into_iter()));
        assert!((8 * count as usize * len) as f64 <= 2.1 * found.len() as f64);
        for tensor in [0..30_000, 30_778..found.len(), 30_778..30_978] {
            assert!(sqnr(&mean[tensor.clone()], &found[tensor]) > 4.5, "{count} ranks");
        }
        assert_eq!(found[30_010..30_778], [0.0; 768]);
    }
}

#[test]
fn many_small_tensors_stay_within_the_size() {
    let bucket = Bucket::new(Dtype::F32, &[65; 2000], 4).unwrap();
    assert!((8 * 4 * bucket.message_len()) as f64 <= 2.1 * 65.0 * 2000.0);
    assert!(bucket.decode(&[0; 4], &mut [0; 4]).is_err());
    assert!(Bucket::new(Dtype::I32, &[1], 2).is_err() && Bucket::new(Dtype::F32, &[1], 0).is_err());
}

#[test]
fn an_infinity_or_nan_on_one_rank_is_in_the_mean() {
    for (dtype, bad) in FLOATS.into_iter().flat_map(|it| [(it, f32::NAN), (it, f32::NEG_INFINITY)])
    {
        let mut ranks = vec![gaussian(1000, 1.0, 1); 3];
        ranks[2][999] = bad;
        let (found, _) = averaged(dtype, &[1000], &ranks);
        assert!(found[999].is_nan() && found[..768].iter().all(|value| value.is_finite()));
    }
}
