//! The codec with a bounded relative error.

use dusq::{Archive, Checkpoint, Codec, Dtype, Options};

use crate::checked_round_trip;
use crate::common::{FLOATS, gaussian, to_bytes, to_floats};

/// Logarithms that are a row's term, plus a column's, plus noise of half an octave.
fn moments(rows: usize, columns: usize) -> Vec<f32> {
    let (by_row, by_column) = (gaussian(rows, 1.5, 1), gaussian(columns, 1.5, 2));
    let noise = gaussian(rows * columns, 0.5, 3).into_iter().enumerate();
    noise
        .map(|(at, noise)| (by_row[at / columns] + by_column[at % columns] + noise).exp2())
        .collect()
}

fn assert_close(original: &[f32], restored: &[f32]) {
    for (a, b) in original.iter().zip(restored) {
        let signs = a.is_sign_negative() == b.is_sign_negative() && (*a == 0.0) == (*b == 0.0);
        // Subnormal numbers are far apart.
        assert!(signs && (a - b).abs() <= 0.1 * a.abs() + 2e-45, "{a:e} became {b:e}");
    }
}

fn bits(values: &[f32], dtype: Dtype, shape: &[u64]) -> f64 {
    let bytes = to_bytes(values, dtype);
    let (archive, decoded) =
        checked_round_trip(&bytes, dtype, shape, &Options::new(Codec::Relative));
    assert_close(&to_floats(&bytes, dtype), &to_floats(&decoded, dtype));
    8.0 * archive.len() as f64 / values.len() as f64
}

#[test]
fn rows_and_columns_cost_nothing_and_neither_do_their_zeros() {
    let mut values = moments(500, 577);
    for dtype in FLOATS {
        // A Gaussian of two steps' deviation has 3.05 bits.
        assert!((3.0..3.2).contains(&bits(&values, dtype, &[500, 577])), "{dtype}");
    }
    values[577 * 100..577 * 350].fill(0.0);
    assert!(bits(&values, Dtype::F32, &[500, 577]) < 1.65);
}

#[test]
fn every_magnitude_sign_and_shape_keeps_its_bound() {
    let spread = gaussian(70_002, 60.0, 4).into_iter().zip(gaussian(70_002, 1.0, 5));
    let value =
        |(octaves, x): (f32, f32)| octaves.exp2().min(f32::MAX) * x.round().clamp(-1.0, 1.0);
    let values: Vec<_> = spread.map(value).collect();
    for shape in [&[70_002][..], &[23_334, 3], &[6, 11_667]] {
        assert!(bits(&values, Dtype::F32, shape) < 11.0);
    }
}

#[test]
fn a_delta_holds_ratios_and_keeps_the_same_bound() {
    let mut old = moments(300, 200);
    let drift = old.iter().zip(gaussian(old.len(), 0.02, 6));
    let mut new: Vec<_> = drift.map(|(old, drift)| old * (0.3 + drift).exp2()).collect();
    old[..200].fill(0.0);
    old[777] = 1e-44;
    new[2000..2200].fill(0.0);
    for dtype in [Dtype::F32, Dtype::BF16, Dtype::F64] {
        let ([old, new], mut bytes) = ([&old, &new].map(|it| to_bytes(it, dtype)), Vec::new());
        let array = |bytes| Checkpoint::from_array(dtype, &[300, 200], bytes).unwrap();
        let options = Options::new(Codec::Relative);
        array(&new).with_base(array(&old)).encode_into(&options, &mut bytes).unwrap();
        assert!(8 * bytes.len() < 60_000 / 2, "{dtype}: {} bytes", bytes.len());
        let restored = crate::reference::decode(&bytes, &|_| old.clone()).remove(0).bytes;
        let archive = Archive::from_bytes(bytes).unwrap().with_base(array(&old));
        assert!(crate::common::tensor_bytes(archive.only_tensor().unwrap()).unwrap() == restored);
        assert_close(&to_floats(&new, dtype), &to_floats(&restored, dtype));
    }
}

#[test]
fn what_it_cannot_hold_stays_exact() {
    for odd in [f64::NAN, f64::INFINITY, 1e-60] {
        let mut values: Vec<f64> = moments(64, 64).into_iter().map(f64::from).collect();
        values[1000] = odd;
        let archive = dusq::encode(&values, &Options::new(Codec::Relative)).unwrap();
        assert_eq!(
            Archive::from_bytes(archive).unwrap().only_tensor().unwrap().codec(),
            Codec::Lossless
        );
    }
}
