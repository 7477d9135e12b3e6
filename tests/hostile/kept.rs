//! The archives in `tests/archives/`, which every later version must decode, or refuse, alike.
//!
//! To add some, extend `accepted` below or `refused::all`, and run
//! `cargo test --release --test hostile keep_new -- --ignored`. It changes none that exist.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use dusq::{Archive, Codec, Dtype, Options, RestoreOptions};

use crate::common::tensor_bytes;
use crate::harness::samples::{self, Sample, Weights};
use crate::harness::{checkpoint, on_every_level};
use crate::{reference, refused};

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/archives").join(name)
}

/// Each archive's name, with what is expected of it.
fn expectations(folder: &Path) -> BTreeMap<String, String> {
    let text = fs::read_to_string(folder.join("expected.txt")).unwrap_or_default();
    let lines = text.lines().map(|line| line.split_once(' ').unwrap());
    lines.map(|(name, expected)| (name.to_owned(), expected.trim().to_owned())).collect()
}

/// The archives with their expectations, which must be there for all of them and for all `names`.
fn kept(folder: &Path, mut names: impl Iterator<Item = String>) -> Vec<(PathBuf, String)> {
    let expected = expectations(folder);
    assert_eq!(names.find(|name| !expected.contains_key(name)), None, "one is not kept yet");
    assert_eq!(folder.read_dir().unwrap().count(), expected.len() + 1);
    let paths =
        expected.into_iter().map(|(name, expected)| (folder.join(name + ".dusq"), expected));
    paths.collect()
}

/// The CRC-64/NVME of the tensors' values in order, and of the restored files in order of name.
/// Zip files and a lone array's header are made anew by other libraries, so those are left out.
fn checksums(path: &Path) -> String {
    let base = path.with_file_name("base.dusq");
    let archive = Archive::open(path).unwrap().with_base(Archive::open(&base).unwrap().into());
    let values: Vec<_> = archive.tensors().flat_map(|t| tensor_bytes(t).unwrap()).collect();

    let scratch = tempfile::tempdir().unwrap();
    let base = archive.base_name().map(|_| base).into_iter().collect();
    let options = RestoreOptions { base, ..RestoreOptions::default() };
    dusq::decompress(path, scratch.path().join("restored"), &options).unwrap();
    let entries = walkdir::WalkDir::new(&scratch).sort_by_file_name().into_iter();
    let files = entries.filter_map(|entry| fs::read(entry.unwrap().path()).ok());
    let is_array = archive.tensors().any(|tensor| tensor.file().is_empty());
    let files: Vec<_> =
        files.filter(|file| !is_array && !file.starts_with(b"PK")).flatten().collect();
    [values, files].map(|bytes| format!("{:016x}", crc_fast::crc64_nvme(&bytes))).join(" ")
}

/// The small samples, every kind of file, and the forms that only larger or special tensors take.
fn accepted() -> Vec<Sample> {
    let array = |setting: &str, kind: Weights, dtype: Dtype, shape: &[u64]| {
        let (_, options) = samples::settings().into_iter().find(|(n, _)| *n == setting).unwrap();
        let name = format!("{setting}-{kind:?}-{dtype}-{}", shape.iter().product::<u64>());
        (name.to_lowercase(), samples::encode(&kind.generate(shape, 1), dtype, shape, &options))
    };
    let mut all = samples::small();
    all.push(("base".into(), samples::base()));
    all.extend(
        [Codec::Lossless, Codec::Dual].map(Options::new).iter().flat_map(checkpoint::archives),
    );
    all.extend(Dtype::ALL.iter().map(|&dtype| array("lossless", Weights::Plain, dtype, &[24])));
    for setting in ["uniform", "uniform-step", "uniform-cabac", "uniform-no-trellis"] {
        all.push(array(setting, Weights::Scaled, Dtype::F32, &[40, 36]));
        all.push(array(setting, Weights::Embedding, Dtype::BF16, &[40, 36]));
        all.push(array(setting, Weights::Kernels, Dtype::F16, &[16, 8, 3, 3]));
    }
    for setting in ["lossless", "dual", "uniform-step", "uniform-cabac", "codebook"] {
        all.push(array(setting, Weights::Few, Dtype::F32, &[65, 65]));
    }
    for setting in ["lossless", "uniform-step", "uniform-cabac", "codebook"] {
        all.push(array(setting, Weights::Sparse, Dtype::BF16, &[283, 1000]));
    }
    all.push(array("dual", Weights::Embedding, Dtype::F32, &[8, 300]));
    all.push(array("lossless", Weights::Plain, Dtype::BF16, &[65, 65]));
    all.push(array("lossless", Weights::Plain, Dtype::BF16, &[257, 257]));
    for (name, archive) in samples::blocks() {
        // After the signature, the first chunk names its form.
        assert_eq!(archive[8], 17, "{name} has no blocks");
        all.push((name, archive));
    }
    for (minimum, dtype) in [(false, Dtype::BF16), (true, Dtype::F32)] {
        let (_, archive) = array("lossless", Weights::Grid(minimum), dtype, &[65, 65]);
        assert!(archive.len() < 65 * 65 * 7 / 8, "it is on no grid");
        all.push((format!("lossless-grid-{dtype}").to_lowercase(), archive));
    }
    let ramps: Vec<_> =
        (0..65 * 65).map(|at| (1.0 + (at / 65) as f32 / 300.0) / (1 + at % 65) as f32).collect();
    let archive = samples::encode(&ramps, Dtype::F16, &[65, 65], &Options::new(Codec::Lossless));
    assert_eq!(archive[8], 6, "its rows are not XORed");
    all.push(("lossless-rows".into(), archive));
    all.extend(register_rans());
    all
}

/// What reaches each part of `docs/format/rans.md`. The rest were kept with the rANS of dusq 0.1.
fn register_rans() -> Vec<Sample> {
    let stepped = |step| Options { step: Some(step), ..Options::new(Codec::Uniform) };
    let rounded = |step| Options { no_trellis: true, ..stepped(step) };
    let [codebook, lossless] = [Codec::Codebook, Codec::Lossless].map(Options::new);
    let [plain, scaled] = [Weights::Plain, Weights::Scaled].map(|kind| kind.generate(&[40, 36], 1));
    let changed = |change: fn(f32) -> f32| plain.iter().copied().map(change).collect();
    let samples: [(_, Vec<f32>, _, _); 14] = [
        ("short", plain[..19].to_vec(), 1, stepped(0.002)),
        ("classes", scaled.clone(), 40, stepped(0.001)),
        ("no-trellis", scaled.clone(), 40, rounded(0.001)),
        ("many-raw-bits", scaled, 40, stepped(2e-5)),
        ("low-bits", plain.clone(), 40, stepped(1e-7)),
        ("positive", changed(f32::abs), 1, rounded(0.002)),
        ("negative", changed(|value| -value.abs()), 1, rounded(0.002)),
        ("mostly-positive", changed(|value| value + 0.006), 1, rounded(0.006)),
        ("mostly-negative", changed(|value| value - 0.006), 1, rounded(0.006)),
        ("all-coders", Weights::Scaled.generate(&[257, 257], 1), 257, stepped(0.01)),
        ("codebook", plain.clone(), 40, codebook),
        ("planes", Weights::Plain.generate(&[65, 65], 1), 65, lossless.clone()),
        ("palette", Weights::Few.generate(&[65, 65], 1), 65, lossless.clone()),
        ("sparse-planes", Weights::Sparse.generate(&[283, 1000], 1), 283, lossless),
    ];
    let encode = |(name, values, rows, options): (&str, Vec<f32>, u64, Options)| {
        let shape = [rows, values.len() as u64 / rows];
        (format!("rans-{name}"), samples::encode(&values, Dtype::F32, &shape, &options))
    };
    samples.map(encode).into()
}

#[test]
fn kept_archives_decode_as_they_always_did() {
    for (path, expected) in kept(&folder("accepted"), accepted().into_iter().map(|(name, _)| name))
    {
        assert_eq!(on_every_level(|_| checksums(&path)), expected, "{path:?}");
    }
}

#[test]
fn the_reference_decoder_reads_the_kept_archives() {
    for (path, expected) in kept(&folder("accepted"), std::iter::empty()) {
        let base = |_: &str| {
            let dtype = Archive::open(&path).unwrap().only_tensor().unwrap().dtype();
            let base = fs::read(path.with_file_name("base.dusq")).unwrap();
            samples::to_bytes(&dusq::decode(&base).unwrap(), dtype)
        };
        let parts = reference::decode(&fs::read(&path).unwrap(), &base);
        let tensors = parts.into_iter().filter(|part| part.name.is_some());
        let values: Vec<_> = tensors.flat_map(|part| part.bytes).collect();
        assert_eq!(format!("{:016x}", crc_fast::crc64_nvme(&values)), expected[..16], "{path:?}");
    }
}

#[test]
fn kept_archives_are_refused_as_they_always_were() {
    for (path, words) in kept(&folder("refused"), refused::all().into_iter().map(|c| c.0.into())) {
        let error = refused::error_of(&fs::read(&path).unwrap());
        assert!(error.as_ref().is_some_and(|error| error.contains(&words)), "{path:?}: {error:?}");
    }
}

#[test]
#[ignore = "writes to tests/archives"]
fn keep_new_archives() {
    let keep = |folder: PathBuf, all: Vec<Sample>, expect: &dyn Fn(&str, &Path) -> String| {
        let (mut expected, path) =
            (expectations(&folder), |name| folder.join(format!("{name}.dusq")));
        let new: Vec<_> =
            all.into_iter().filter(|(name, _)| !expected.contains_key(name)).collect();
        fs::create_dir_all(&folder).unwrap();
        new.iter().for_each(|(name, bytes)| fs::write(path(name), bytes).unwrap());
        expected.extend(new.iter().map(|(name, _)| (name.clone(), expect(name, &path(name)))));
        let lines = expected.iter().map(|(name, expected)| format!("{name:40} {expected}\n"));
        fs::write(folder.join("expected.txt"), lines.collect::<String>()).unwrap();
    };
    keep(folder("accepted"), accepted(), &|_, path| checksums(path));
    let all = refused::all();
    let archives = all.iter().map(|(name, bytes, _)| (name.to_string(), bytes.clone())).collect();
    keep(folder("refused"), archives, &|name, _| {
        all.iter().find(|c| c.0 == name).unwrap().2.into()
    });
}
