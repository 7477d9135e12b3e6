//! Weights that were quantized and then saved as floats.

use dusq::{Archive, Codec, Dtype, Options};

use crate::checked_round_trip;
use crate::common::{encode_array, gaussian, to_bytes, to_floats};

const SHAPE: [u64; 2] = [360, 768];
#[rustfmt::skip]
const NF4: [f64; 16] = [
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
    -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725,
    0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
];

fn rounded(value: f32, dtype: Dtype) -> f32 {
    to_floats(&to_bytes(&[value], dtype), dtype)[0]
}

/// A block's least value, its most, and the one of them that is further from zero.
fn ends(block: &[f32]) -> (f32, f32, f32) {
    let (least, most) = block.iter().fold((f32::MAX, f32::MIN), |(a, b), &x| (a.min(x), b.max(x)));
    (least, most, if -least > most { least } else { most })
}

/// What a quantizer does to a block, given the dtype that it will be saved in.
fn quantize(scheme: &str, block: &mut [f32], dtype: Dtype) {
    let ((least, most, end), half) = (ends(block), |value| rounded(value, Dtype::F16));
    let (step, mean) =
        ((most - least) / 15.0, block.iter().map(|x| x.abs()).sum::<f32>() / block.len() as f32);
    let with_zero_point = |x: f32, scale: f32, top: f32| {
        let zero = (-least / scale).round();
        scale * (((x / scale).round() + zero).clamp(0.0, top) - zero)
    };
    let index = |x: f32| ((x - least) / step).round();
    for value in block {
        let x = *value;
        *value = match scheme {
            "q4_0" => half(end / -8.0) * ((x / (end / -8.0) + 8.5).floor().min(15.0) - 8.0),
            "q4_1" => half(step) * index(x) + half(least),
            "q8_0" => half(end.abs() / 127.0) * ((x * 127.0 / end.abs()).round() + 0.0),
            "gptq" => half(with_zero_point(x, half(step), 15.0)),
            "minimum" => rounded(rounded(step, dtype) * index(x), dtype) + rounded(least, dtype),
            "qat" => end.abs() / 7.0 * (x * 7.0 / end.abs()).round(),
            "ternary" => mean * (x / mean).round().clamp(-1.0, 1.0),
            "int8" => end.abs() / 127.0 * ((x * 127.0 / end.abs()).round() + 0.0),
            "uint8" => with_zero_point(x, (most - least) / 255.0, 255.0),
            _ => {
                let distance = |entry: &f32| (entry - x / end.abs()).abs();
                let entries = NF4.map(|entry| entry as f32).into_iter();
                end.abs() * entries.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap()
            }
        };
    }
}

fn weights(scheme: &str, block: usize, dtype: Dtype) -> Vec<f32> {
    let mut values = gaussian(SHAPE.iter().product::<u64>() as usize, 0.02, 1);
    values.chunks_mut(block).for_each(|block| quantize(scheme, block, dtype));
    values
}

/// The bits a weight of an archive, which must be exact for both decoders.
fn exact_bits(bytes: &[u8], dtype: Dtype, options: &Options) -> f64 {
    let (archive, decoded) = checked_round_trip(bytes, dtype, &SHAPE, options);
    assert!(decoded == bytes);
    8.0 * archive.len() as f64 / SHAPE.iter().product::<u64>() as f64
}

#[test]
fn grids_come_back_exact_by_default_within_their_own_size() {
    // Each with its block and the bits a weight of its own format.
    let schemes = [
        ("q4_0", 32, 4.5),
        ("q4_1", 32, 5.0),
        ("q8_0", 32, 8.5),
        ("gptq", 128, 4.16),
        ("minimum", 64, 4.5),
        ("qat", 32, 5.0),
        ("ternary", 128, 2.25),
        ("ternary", 768, 2.04),
        ("int8", 768, 8.04),
        ("uint8", 768, 8.05),
        ("nf4", 64, 4.5),
    ];
    let mut larger = Vec::new();
    for (scheme, block, own) in schemes {
        // GPTQ works in f16, and bf16 would round its weights a second time.
        let dtypes = [Dtype::F32, Dtype::F16, Dtype::BF16].into_iter();
        for dtype in dtypes.filter(|&dtype| scheme != "gptq" || dtype != Dtype::BF16) {
            let bytes = to_bytes(&weights(scheme, block, dtype), dtype);
            let bits = exact_bits(&bytes, dtype, &Options::default());
            println!("{scheme} {block} {dtype}: {bits:.2}");
            larger.extend((bits > own * 1.03).then_some((scheme, dtype, bits)));
        }
    }
    assert_eq!(larger, []);
}

#[test]
fn values_off_the_grid_are_exact_too() {
    let mut values = weights("q4_0", 32, Dtype::F32);
    let strays = [f32::NAN, f32::INFINITY, f32::MAX, -f32::MAX, 1e-42, 0.012_345, -0.0];
    values
        .iter_mut()
        .step_by(4999)
        .zip(strays.iter().cycle())
        .for_each(|(value, stray)| *value = *stray);
    values[768 * 9..768 * 12].fill(0.0);
    // The last chunk is on no grid at all.
    let end = values.len() - 14_000;
    values[end..].copy_from_slice(&gaussian(14_000, 0.02, 2));
    for dtype in [Dtype::F32, Dtype::F16, Dtype::BF16] {
        let bits = exact_bits(&to_bytes(&values, dtype), dtype, &Options::new(Codec::Lossless));
        assert!(bits < 6.2, "{dtype}: {bits}");
    }
}

#[test]
fn ordinary_and_pruned_weights_and_smaller_sizes_are_still_quantized() {
    let dense = gaussian(SHAPE.iter().product::<u64>() as usize, 0.02, 1);
    let pruned =
        |least: f32| dense.iter().map(|&x| if x.abs() < least { 0.0 } else { x }).collect();
    let three = Options { bits: Some(3.0), ..Options::default() };
    for (values, options) in [
        (pruned(0.0), Options::default()),
        (pruned(0.014), Options::default()),
        (weights("q4_0", 32, Dtype::BF16), three),
    ] {
        let archive = encode_array(&to_bytes(&values, Dtype::BF16), Dtype::BF16, &SHAPE, &options);
        assert_eq!(
            Archive::from_bytes(archive).unwrap().only_tensor().unwrap().codec(),
            Codec::Uniform
        );
    }
}
