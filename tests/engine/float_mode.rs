//! The host's floating-point mode changes no byte, and is as it was afterwards.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::arch::asm;
use std::hint::black_box;

use dusq::{Archive, Checkpoint, CodebookSettings, Codec, Dtype, Options, Progress};
use tempfile::TempDir;

use crate::common::{CHUNK, TestTensor, laplacian, save};

/// Flush to zero, subnormal inputs as zero, and the three other directions of rounding.
#[cfg(target_arch = "x86_64")]
const MODES: [u32; 5] = [1 << 15, 1 << 6, 1 << 13, 2 << 13, 3 << 13];
/// Flush to zero, the same for f16 with its other format, and the three other directions.
#[cfg(target_arch = "aarch64")]
const MODES: [u32; 5] = [1 << 24, 1 << 24 | 1 << 19 | 1 << 26, 1 << 22, 2 << 22, 3 << 22];

fn set_mode(bits: u32) {
    // SAFETY: it does what a host does, in a thread of the test's own.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ldmxcsr [{}]", in(reg) &(0x1f80 | bits));
        #[cfg(target_arch = "aarch64")]
        asm!("msr fpcr, {}", in(reg) u64::from(bits));
    }
}

/// Results that differ between any of the modes and the standard one.
fn signature() -> [u32; 3] {
    [(1e-40_f32, 1.0_f32), (1.0, 3.0), (-1.0, 3.0)]
        .map(|(a, b)| black_box(black_box(a) / black_box(b)).to_bits())
}

#[test]
fn no_mode_changes_a_byte() {
    let folder = TempDir::new().unwrap();
    let [base, tuned] =
        ["base.safetensors", "tuned.safetensors"].map(|name| folder.path().join(name));
    let values = laplacian(CHUNK + 512, 0.02, 1);
    for (path, scale) in [(&base, 1.0), (&tuned, 1.01)] {
        let tensor = |name, dtype, rows: usize, unit: f32| {
            let values: Vec<_> = values[..rows * 256].iter().map(|x| x * scale * unit).collect();
            TestTensor::new(name, dtype, &[rows, 256], &values)
        };
        let tensors = [
            tensor("subnormal", Dtype::F32, CHUNK / 256 + 2, 1e-38),
            tensor("half", Dtype::F16, 64, 1e-3),
            tensor("double", Dtype::F64, 64, 1.0),
        ];
        save(path, &tensors);
    }
    let work = || {
        let [original, opened_base] = [&tuned, &base].map(|path| Checkpoint::open(path).unwrap());
        let options = [
            Options { bits: Some(4.0), ..Options::default() },
            Options { base: vec![base.clone()], ..Options::default() },
            Options::new(Codec::Dual),
            Options::new(Codec::Codebook),
        ];
        let mut results = Vec::new();
        for options in options {
            let mut bytes = Vec::new();
            original.encode_into(&options, &mut bytes).unwrap();
            let archive = Archive::from_bytes(&bytes).unwrap();
            let archive = archive.with_base(Checkpoint::open(&base).unwrap());
            for tensor in archive.tensors() {
                results.push(bytemuck::cast_slice(&tensor.decode::<f32>().unwrap()).to_vec());
            }
            drop(archive);
            results.push(bytes);
        }
        let comparison = dusq::compare(&original, &opened_base, &Progress::default()).unwrap();
        let clustering = dusq::cluster(&values[..4096], &CodebookSettings::default()).unwrap();
        (results, comparison, clustering)
    };
    let in_mode = |bits| {
        let run = || {
            set_mode(bits);
            let before = signature();
            // The pool's threads inherit the mode. This thread runs whatever is not parallel.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
            let results = [pool.install(work), dusq::on_this_thread(work)];
            assert_eq!((signature(), pool.install(signature)), (before, before));
            set_mode(0);
            (before, results.map(|(bytes, a, b)| (bytes, format!("{a:?} {b:?}"))))
        };
        std::thread::scope(|scope| scope.spawn(run).join().unwrap())
    };
    let (standard, expected) = in_mode(0);
    for bits in MODES {
        let (mode, found) = in_mode(bits);
        assert_ne!(mode, standard);
        assert!(found == expected, "mode {bits:#x}");
    }
}
