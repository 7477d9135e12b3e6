use std::collections::BTreeSet;

use dusq::{Codec, Dtype, Options};

use crate::checked_round_trip;
use crate::common::{CHUNK, FLOATS, laplacian, to_bytes};

/// Returns the first chunk's first byte, which follows the signature and names its form.
fn form(bytes: &[u8], dtype: Dtype) -> u8 {
    let shape = [8 * bytes.len() as u64 / dtype.bits()];
    let (archive, decoded) =
        checked_round_trip(bytes, dtype, &shape, &Options::new(Codec::Lossless));
    assert!(decoded == bytes, "{} bytes of {dtype}", bytes.len());
    archive[8]
}

#[test]
fn weights_come_back_with_every_special_value() {
    let specials = [f32::NAN, -0.0, f32::INFINITY, 1e-42, f32::MIN, f32::from_bits(0xffa0_0001)];
    for dtype in FLOATS {
        for (len, expected) in [(300, 2), (4096, 2), (4097, 1), (70_001, 1), (CHUNK + 3, 1)] {
            let mut values = laplacian(len, 0.02, 1);
            values.iter_mut().step_by(len / 6).zip(specials).for_each(|(value, odd)| *value = odd);
            assert_eq!(form(&to_bytes(&values, dtype), dtype), expected, "{len} of {dtype}");
        }
    }
}

#[test]
fn every_form_of_every_dtype_agrees_with_the_reference() {
    let noise = laplacian(70_000 * 16, 1.0, 2);
    for &dtype in Dtype::ALL {
        // Three bytes hold a whole number of six-bit elements.
        let size = dtype.bits().div_ceil(8) as usize;
        let made = |len: usize, byte: &dyn Fn(usize) -> u8| {
            (0..3 * len * size).map(byte).collect::<Vec<_>>()
        };
        let small = |at: usize| (4.0 * noise[at % noise.len()].abs()) as u8;
        let tensors = [
            made(100, &|at| (at % size) as u8),
            made(100, &|at| if at % size < 2 { noise[at].to_bits() as u8 } else { 7 }),
            made(23_001, &|at| if size > 2 && at % size == 1 { 7 } else { small(at) }),
            made(2000, &|at| small(at / size).wrapping_mul(37 + at as u8 % size as u8 * 2)),
            made(2000, &|at| (at % 48) as u8),
        ];
        let forms: BTreeSet<u8> = tensors.iter().map(|bytes| form(bytes, dtype)).collect();
        assert!(size != 4 || forms.len() == 5, "{dtype} has only {forms:?}");
    }
}

#[test]
fn a_table_of_positions_is_coded_against_the_row_above() {
    let (rows, columns) = (1500, 190);
    let wave = |at: usize| ((at / columns) as f32 * 0.95_f32.powi((at % columns) as i32)).sin();
    let table: Vec<_> = (0..rows * columns).map(wave).collect();
    for dtype in FLOATS {
        let (bytes, options) = (to_bytes(&table, dtype), Options::new(Codec::Lossless));
        let [flat, shaped] =
            [&[(rows * columns) as u64][..], &[rows as u64, columns as u64]].map(|shape| {
                let (archive, decoded) = checked_round_trip(&bytes, dtype, shape, &options);
                assert!(decoded == bytes);
                8.0 * archive.len() as f64 / table.len() as f64
            });
        // zstd finds the repeats in bf16 too.
        assert!(
            shaped < flat - if dtype == Dtype::BF16 { 0.0 } else { 1.5 },
            "{dtype}: {shaped}, {flat}"
        );
    }
}
