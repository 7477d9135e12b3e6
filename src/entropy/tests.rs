use rand::prelude::*;
use rand_distr::StudentT;

use super::rans::{decode_bytes, encode_bytes};
use super::*;
use crate::common::wire::Reader;
use crate::simd::same_on_every_back_end;

const LENS: [usize; 12] = [0, 1, 2, 15, 33, 100, 257, 1025, 4097, 20_001, 65_536, 70_003];

fn decoded(coder: Coder, bytes: &[u8], len: usize) -> Result<Vec<i32>> {
    let mut values = Vec::new();
    coder.bitstream().decode(bytes, len, &mut |start, points| {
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

#[test]
fn indices_come_back() {
    for len in LENS {
        for (scale, zeros) in
            [(0.0, 0.0), (0.3, 0.0), (20.0, 0.0), (20.0, 0.99), (1e3, 0.0), (1e6, 0.1)]
        {
            let values = indices(len, scale, zeros);
            for coder in [Coder::Rans, Coder::Cabac] {
                same_on_every_back_end(|| {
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
    for len in LENS.into_iter().skip(1) {
        for scale in [0.0, 0.05, 2.0, 15.0, 1e4] {
            let symbols: Vec<u8> = indices(len, scale, 0.0).into_iter().map(|i| i as u8).collect();
            same_on_every_back_end(|| {
                let mut bytes = Vec::new();
                encode_bytes(&symbols, usize::MAX, &mut bytes).unwrap();
                bytes.push(77);
                let (mut rest, mut out) = (Reader(&bytes), vec![9; len]);
                decode_bytes(&mut rest, &mut out, &[]).unwrap();
                assert!(out == symbols && rest.0 == [77], "{len} {scale}");
                bytes
            });
        }
    }
}

#[test]
fn damaged_runs_are_refused_alike_on_every_back_end() {
    let values = indices(1500, 30.0, 0.0);
    let symbols: Vec<u8> = values.iter().map(|index| (index / 16) as u8).collect();
    let (mut of_indices, mut of_bytes) = (Vec::new(), Vec::new());
    Coder::Rans.encode(&values, &mut of_indices);
    encode_bytes(&symbols, usize::MAX, &mut of_bytes).unwrap();
    type Decode<'a> = &'a dyn Fn(&[u8]) -> Option<Vec<i32>>;
    let decodes: [Decode<'_>; 2] = [&|run| decoded(Coder::Rans, run, values.len()).ok(), &|run| {
        let mut out = vec![0; symbols.len()];
        decode_bytes(&mut Reader(run), &mut out, &[])
            .ok()
            .map(|()| out.into_iter().map(i32::from).collect())
    }];
    for (run, decode) in [of_indices, of_bytes].into_iter().zip(decodes) {
        let mut refused = 0;
        for at in 0..run.len() {
            assert!(decode(&run[..at]).is_none());
            let mut flipped = run.clone();
            flipped[at] ^= 1 << (at % 8);
            refused += usize::from(same_on_every_back_end(|| decode(&flipped)).is_none());
        }
        // Raw bits carry no redundancy, so a flip among them goes unnoticed.
        assert!(refused > run.len() / 2, "{refused} of {}", run.len());
    }
}
