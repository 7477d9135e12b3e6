//! Inputs and measures that several test programs use.

#![allow(dead_code)]

use std::path::Path;
use std::sync::{Mutex, PoisonError};

pub use dusq::cli::measure::laplacian;
use dusq::{Archive, Checkpoint, Dtype, Options, SimdLevel, bf16, f16};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub const FLOATS: [Dtype; 4] = [Dtype::F32, Dtype::F16, Dtype::BF16, Dtype::F64];
/// Values in a chunk.
pub const CHUNK: usize = 1 << 18;

/// Property tests draw the same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

pub fn gaussian(len: usize, std: f32, seed: u64) -> Vec<f32> {
    let normal = StdRng::seed_from_u64(seed).sample_iter::<f32, _>(rand_distr::StandardNormal);
    normal.take(len).map(|value| value * std).collect()
}

pub fn sqnr(original: &[f32], restored: &[f32]) -> f64 {
    assert_eq!(original.len(), restored.len());
    let signal: f64 = original.iter().map(|&a| f64::from(a).powi(2)).sum();
    let noise: f64 =
        original.iter().zip(restored).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum();
    10.0 * (signal / noise).log10()
}

pub fn to_bytes(values: &[f32], dtype: Dtype) -> Vec<u8> {
    let values = values.iter().copied();
    match dtype {
        Dtype::F32 => values.flat_map(f32::to_le_bytes).collect(),
        Dtype::F16 => values.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
        Dtype::BF16 => values.flat_map(|value| bf16::from_f32(value).to_le_bytes()).collect(),
        _ => values.flat_map(|value| f64::from(value).to_le_bytes()).collect(),
    }
}

pub fn to_floats(bytes: &[u8], dtype: Dtype) -> Vec<f32> {
    match dtype {
        Dtype::F32 => bytemuck::pod_collect_to_vec(bytes),
        Dtype::F16 => {
            bytes.as_chunks().0.iter().map(|bits| f16::from_le_bytes(*bits).to_f32()).collect()
        }
        Dtype::BF16 => {
            bytes.as_chunks().0.iter().map(|bits| bf16::from_le_bytes(*bits).to_f32()).collect()
        }
        _ => bytes.as_chunks().0.iter().map(|bits| f64::from_le_bytes(*bits) as f32).collect(),
    }
}

pub fn encode_array(bytes: &[u8], dtype: Dtype, shape: &[u64], options: &Options) -> Vec<u8> {
    let mut archive = Vec::new();
    Checkpoint::from_array(dtype, shape, bytes)
        .unwrap()
        .encode_into(options, &mut archive)
        .unwrap();
    archive
}

/// A tensor in its own dtype, decoded over old data.
pub fn tensor_bytes(tensor: dusq::Tensor) -> dusq::Result<Vec<u8>> {
    let mut bytes = vec![0xa5; (tensor.elements() * tensor.dtype().bits() / 8) as usize];
    tensor.decode_bytes_into(0..tensor.rows(), tensor.dtype(), &mut bytes).map(|()| bytes)
}

pub fn decode_array(archive: &[u8]) -> Vec<u8> {
    tensor_bytes(Archive::from_bytes(archive).unwrap().only_tensor().unwrap()).unwrap()
}

/// The result of `work`, which must be the same on every SIMD level and on one and three threads.
pub fn same_everywhere<T: PartialEq + Send>(work: impl Fn() -> T + Sync) -> T {
    // The level belongs to the process.
    static LEVEL: Mutex<()> = Mutex::new(());
    let _held = LEVEL.lock().unwrap_or_else(PoisonError::into_inner);
    let run = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(&work)
    };
    let expected = run(3);
    for level in SimdLevel::available() {
        level.force().unwrap();
        assert!(run(1) == expected, "{level} on one thread differs");
    }
    expected
}

#[derive(Clone)]
pub struct TestTensor {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl TestTensor {
    pub fn new(name: &str, dtype: Dtype, shape: &[usize], values: &[f32]) -> Self {
        Self { name: name.into(), dtype, shape: shape.to_vec(), bytes: to_bytes(values, dtype) }
    }

    /// Laplacian weights of deviation 0.02.
    pub fn weights(name: &str, dtype: Dtype, shape: &[usize], seed: u64) -> Self {
        Self::new(name, dtype, shape, &laplacian(shape.iter().product(), 0.02, seed))
    }

    pub fn values(&self) -> Vec<f32> {
        to_floats(&self.bytes, self.dtype)
    }
}

/// Writes a safetensors file with the format's own crate.
pub fn save(path: &Path, tensors: &[TestTensor]) {
    let views = tensors.iter().map(|tensor| {
        let dtype = serde_json::from_value(tensor.dtype.name().into()).unwrap();
        (
            &tensor.name,
            safetensors::tensor::TensorView::new(dtype, tensor.shape.clone(), &tensor.bytes)
                .unwrap(),
        )
    });
    std::fs::write(path, safetensors::serialize(views, None).unwrap()).unwrap();
}

/// One tensor of a safetensors file, read with the format's own crate.
pub fn load(path: &Path, name: &str) -> TestTensor {
    let file = std::fs::read(path).unwrap();
    let view = safetensors::SafeTensors::deserialize(&file).unwrap().tensor(name).unwrap();
    let dtype = Dtype::from_name(&view.dtype().to_string()).unwrap();
    TestTensor {
        name: name.into(),
        dtype,
        shape: view.shape().to_vec(),
        bytes: view.data().to_vec(),
    }
}

/// Runs the command in `folder`, with arguments separated by spaces.
pub fn dusq(folder: &Path, arguments: &str) -> assert_cmd::assert::Assert {
    assert_cmd::Command::new(env!("CARGO_BIN_EXE_dusq"))
        .current_dir(folder)
        .args(arguments.split(' '))
        .assert()
}

/// What a command that must succeed prints.
pub fn printed(folder: &Path, arguments: &str) -> String {
    String::from_utf8(dusq(folder, arguments).success().get_output().stdout.clone()).unwrap()
}

/// The message of a command that must fail.
pub fn refusal(folder: &Path, arguments: &str) -> String {
    String::from_utf8(dusq(folder, arguments).failure().get_output().stderr.clone()).unwrap()
}
