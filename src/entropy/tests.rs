use rand::prelude::*;
use rand_distr::StudentT;

use super::rans::{decode_bytes, encode_bytes};
use super::*;
use crate::SimdLevel;

const LENS: [usize; 12] = [0, 1, 2, 15, 33, 100, 257, 1025, 4097, 20_001, 65_536, 70_003];

fn decoded(coder: Coder, bytes: &[u8], len: usize) -> Result<Vec<i32>> {
    let mut values = Vec::new();
    coder.decode(bytes, len, &mut |start, points| {
        assert_eq!(start, values.len());
        values.extend(points);
        Ok(())
    })?;
    Ok(values)
}

fn indices(len: usize, scale: f64, zeros: f64) -> Vec<i32> {
    let mut rng = StdRng::seed_from_u64(len as u64);
    let (tails, limit) = (StudentT::new(3.0).unwrap(), INDEX_LIMIT - 1);
    let mut draw =
        || if rng.random_bool(zeros) { 0.0 } else { scale * rng.sample::<f64, _>(tails) };
    (0..len).map(|_| (draw().round() as i32).clamp(-limit, limit)).collect()
}

/// Runs `check` on every SIMD level, and asserts that it gives the same bytes.
fn same_everywhere(check: impl Fn() -> Vec<u8>) {
    let results = SimdLevel::available().map(|level| level.force().map(|()| check()).unwrap());
    let results: Vec<_> = results.collect();
    assert!(results.iter().all(|bytes| *bytes == results[0]));
}

#[test]
fn indices_come_back() {
    for len in LENS {
        for (scale, zeros) in
            [(0.0, 0.0), (0.3, 0.0), (20.0, 0.0), (20.0, 0.99), (1e3, 0.0), (1e6, 0.1)]
        {
            let values = indices(len, scale, zeros);
            for coder in [Coder::Rans, Coder::Cabac] {
                same_everywhere(|| {
                    let mut bytes = Vec::new();
                    coder.encode(&values, &mut bytes);
                    assert!(
                        decoded(coder, &bytes, len).unwrap() == values,
                        "{len} {scale} {zeros}"
                    );
                    bytes
                });
            }
        }
    }
}

#[test]
fn bytes_come_back_and_end_where_they_should() {
    for len in LENS {
        for scale in [0.0, 0.05, 2.0, 15.0, 1e4] {
            let symbols: Vec<u8> = indices(len, scale, 0.0).into_iter().map(|i| i as u8).collect();
            same_everywhere(|| {
                let mut bytes = Vec::new();
                encode_bytes(&symbols, &mut bytes);
                assert!(bytes.len() <= len + 1);
                bytes.push(77);
                let (mut rest, mut out) = (&bytes[..], vec![9; len]);
                decode_bytes(&mut rest, &mut out).unwrap();
                assert!(out == symbols && rest == [77], "{len} {scale}");
                bytes
            });
        }
    }
}
