//! Small archives of every codec and option, fresh from the encoder.

use std::path::Path;

use dusq::{Checkpoint, Codec, Coder, Dtype, Options, bf16, f16};
use fastrand::Rng;

pub const FLOATS: [Dtype; 4] = [Dtype::F32, Dtype::F16, Dtype::BF16, Dtype::F64];

/// An archive, and the name that it is kept under.
pub type Sample = (String, Vec<u8>);

/// Kinds of tensor that make encoders take different paths.
#[derive(Clone, Copy, Debug)]
pub enum Weights {
    Plain,
    /// Rows and columns differ in scale.
    Scaled,
    /// Columns have means, and some rows are zero.
    Embedding,
    /// Each nine weights in turn are alike.
    Kernels,
    /// Nearly all zeros, with a few far outliers.
    Sparse,
    /// Five distinct values.
    Few,
    /// Small integers times a scale for each 32, with a minimum or without, and a few strays.
    Grid(bool),
}

impl Weights {
    pub const ALL: [Self; 6] =
        [Self::Plain, Self::Scaled, Self::Embedding, Self::Kernels, Self::Sparse, Self::Few];

    pub fn generate(self, shape: &[u64], seed: u64) -> Vec<f32> {
        let len = shape.iter().product::<u64>() as usize;
        let row_len = if shape.len() > 1 { len / shape[0].max(1) as usize } else { len };
        let (mut rng, mut shared) = (Rng::with_seed(seed), 0.0);
        let weight = |at: usize| {
            let (row, column) = (at / row_len, at % row_len);
            let noise = (rng.f32() - rng.f32()) * rng.f32();
            0.06 * match self {
                Self::Plain => noise,
                Self::Scaled => noise * f32::from(1_u8 << (row % 4) << (column % 5)) / 16.0,
                Self::Embedding if row % 7 == 3 => 0.0,
                Self::Embedding => noise + (column % 3) as f32 - 1.0,
                Self::Kernels => {
                    shared = if at.is_multiple_of(9) { noise } else { shared };
                    shared + noise / 8.0
                }
                Self::Sparse if rng.u8(..) > 0 => 0.0,
                Self::Sparse => noise * if rng.u8(..) < 16 { 1e4 } else { 1.0 },
                Self::Few => (noise * 2.4).round(),
                Self::Grid(_) if at % 1000 == 500 => noise,
                Self::Grid(minimum) => {
                    shared = if at.is_multiple_of(32) {
                        1.0 + (noise * 64.0).round() / 256.0
                    } else {
                        shared
                    };
                    return shared * (noise * 9.0).round() + if minimum { 0.3125 } else { -0.0 };
                }
            }
        };
        (0..len).map(weight).collect()
    }
}

/// Floats are converted. Other dtypes get the low bytes of a fixed-point number.
pub fn to_bytes(values: &[f32], dtype: Dtype) -> Vec<u8> {
    let mut out = Vec::new();
    for &value in values {
        match dtype {
            Dtype::F32 => out.extend(value.to_le_bytes()),
            Dtype::F16 => out.extend(f16::from_f32(value).to_le_bytes()),
            Dtype::BF16 => out.extend(bf16::from_f32(value).to_le_bytes()),
            Dtype::F64 => out.extend(f64::from(value).to_le_bytes()),
            _ => out.extend(&((value * 1e3) as i128).to_le_bytes()[..size(dtype)]),
        }
    }
    out.truncate(values.len() * dtype.bits() as usize / 8);
    out
}

pub fn to_floats(bytes: &[u8], dtype: Dtype) -> impl Iterator<Item = f64> {
    bytes.chunks(size(dtype)).map(move |value| match dtype {
        Dtype::F32 => bytemuck::pod_read_unaligned::<f32>(value).into(),
        Dtype::F16 => f16::from_bits(bytemuck::pod_read_unaligned(value)).into(),
        Dtype::BF16 => bf16::from_bits(bytemuck::pod_read_unaligned(value)).into(),
        _ => bytemuck::pod_read_unaligned(value),
    })
}

pub fn size(dtype: Dtype) -> usize {
    dtype.bits().div_ceil(8) as usize
}

pub fn encode(values: &[f32], dtype: Dtype, shape: &[u64], options: &Options) -> Vec<u8> {
    let (bytes, mut archive) = (to_bytes(values, dtype), Vec::new());
    let array = Checkpoint::from_array(dtype, shape, &bytes).unwrap();
    array.encode_into(options, &mut archive).unwrap();
    archive
}

/// An archive of bytes that pass for each of ggml's types of block, which its name ends in.
pub fn blocks() -> Vec<Sample> {
    // Each type's size, and the offset of its first exponent.
    let first = [17, 18, 20, 22, 24, 34, 50, 66, 74, 82, 98, 110, 136, 144, 176];
    let first = first.map(|size| (size, usize::from(size > 17)));
    let last = [(54, 53), (66, 65), (84, 81), (110, 109), (210, 209)];
    let sample = |(size, exponent): (usize, usize)| {
        // So many blocks of Q8_0 get a list of their scales.
        let (count, mut rng) = (if size == 34 { 1024 } else { 128 }, Rng::with_seed(1));
        let byte = |at: usize| {
            if at % size == exponent {
                rng.u8(16..20)
            } else {
                rng.u8(..) & [0xee, 0xbb][at % size % 2]
            }
        };
        let (bytes, mut archive) = ((0..count * size).map(byte).collect::<Vec<_>>(), Vec::new());
        let array = Checkpoint::from_array(Dtype::U8, &[count as u64, size as u64], &bytes);
        array.unwrap().encode_into(&Options::new(Codec::Lossless), &mut archive).unwrap();
        (format!("lossless-blocks-{size}-{exponent}"), archive)
    };
    first.into_iter().chain(last).map(sample).collect()
}

/// Every codec, with each of its options.
pub fn settings() -> Vec<(&'static str, Options)> {
    let [lossless, dual, uniform, codebook] =
        [Codec::Lossless, Codec::Dual, Codec::Uniform, Codec::Codebook].map(Options::new);
    let (cabac, step) = (Some(Coder::Cabac), Some(0.01));
    let sixteen = Options { clusters: Some(16), ..codebook.clone() };
    let plain = Options { plain_lloyd: true, no_upper_bound: true, ..sixteen.clone() };
    vec![
        ("lossless", lossless),
        ("dual", dual.clone()),
        ("dual-block-16", Options { block: Some(16), ..dual.clone() }),
        ("dual-block-4096", Options { block: Some(4096), ..dual.clone() }),
        ("dual-published", Options { reference_std: Some(0.02), ..dual }),
        ("uniform", uniform.clone()),
        ("uniform-bits", Options { bits: Some(4.0), ..uniform.clone() }),
        ("uniform-sqnr", Options { sqnr: Some(12.0), ..uniform.clone() }),
        ("uniform-step", Options { step, ..uniform.clone() }),
        ("uniform-no-trellis", Options { step, no_trellis: true, ..uniform.clone() }),
        ("uniform-cabac", Options { step, entropy: cabac, ..uniform.clone() }),
        ("uniform-cabac-no-trellis", Options { step, entropy: cabac, no_trellis: true, ..uniform }),
        ("codebook", codebook),
        ("codebook-cabac", Options { entropy: cabac, ..sixteen }),
        ("codebook-plain-lloyd", Options { pdf_factor: Some(0.0), ..plain }),
        ("unbiased", Options { seed: Some(1), ..Options::new(Codec::Unbiased) }),
        ("relative", Options::new(Codec::Relative)),
    ]
}

/// An array of a few hundred values under each setting, and then the deltas.
pub fn small() -> Vec<Sample> {
    let shape = [15, 20];
    let values = Weights::Plain.generate(&shape, 1);
    let arrays = settings().into_iter().zip(FLOATS.into_iter().cycle().skip(2));
    let arrays = arrays.map(|((name, options), dtype)| {
        (name.to_owned(), encode(&values, dtype, &shape, &options))
    });
    arrays.chain(deltas()).collect()
}

/// What the deltas are made from.
pub fn base() -> Vec<u8> {
    let values = Weights::Plain.generate(&[12, 20], 2);
    encode(&values, Dtype::F32, &[12, 20], &Options::new(Codec::Lossless))
}

/// A delta under each codec and dtype. One has more rows than the base, and so two streams.
fn deltas() -> Vec<Sample> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("base.dusq");
    std::fs::write(&path, base()).unwrap();
    let delta = |codec: Codec, dtype: Dtype, rows: u64, tune: fn(usize, f32, f32) -> f32| {
        let [base, change] = [2, 3].map(|seed| Weights::Plain.generate(&[rows, 20], seed));
        let tuned: Vec<_> =
            (0..base.len()).map(|at| tune(at, base[at], change[at] / 20.0)).collect();
        let clusters = (codec == Codec::Codebook).then_some(4);
        let options = Options { base: vec![path.clone()], clusters, ..Options::new(codec) };
        encode(&tuned, dtype, &[rows, 20], &options)
    };
    let all = |_, base, change| base + change;
    let few = |at, base, change| if at % 37 == 3 { base + change } else { base };
    let pruned = |at, base, change| (base + change) * f32::from(at % 3 != 0);
    let deltas = [
        ("lossless", delta(Codec::Lossless, Dtype::BF16, 12, all)),
        ("dual", delta(Codec::Dual, Dtype::F32, 14, all)),
        ("uniform", delta(Codec::Uniform, Dtype::F16, 12, all)),
        ("codebook", delta(Codec::Codebook, Dtype::F64, 12, all)),
        ("relative", delta(Codec::Relative, Dtype::F32, 12, pruned)),
        ("few-changes", delta(Codec::Lossless, Dtype::F32, 12, few)),
        ("pruned-lossless", delta(Codec::Lossless, Dtype::BF16, 12, pruned)),
        ("pruned-dual", delta(Codec::Dual, Dtype::F32, 12, pruned)),
    ];
    deltas.map(|(name, archive)| (format!("delta-{name}"), archive)).into()
}

/// The archive of the file or folder at `path`, in memory.
pub fn compress(path: &Path, options: &Options) -> dusq::Result<Vec<u8>> {
    let archive = path.with_extension("dusq");
    dusq::compress(path, &archive, &Options { force: true, no_mmap: true, ..options.clone() })?;
    Ok(std::fs::read(archive).unwrap())
}
