//! Whole archives: everything that a loader can ask of one.

use std::sync::LazyLock;

use dusq::{Archive, Codec, Dtype, Error, Limits, Options, Progress, RestoreOptions, Tensor};
use fastrand::Rng;

use super::forge::{self, Forged};
use super::{blames_the_archive, checkpoint, samples};

/// Tight, so that a case is quick.
const LIMITS: Limits = Limits { decoded_bytes: 3 << 20, tensors: 256, index_bytes: 1 << 16 };

/// Checks the bytes as they are, and with their checksums made right.
pub fn check(input: &[u8]) {
    for bytes in forge::resealed(input).filter(|bytes| bytes != input).chain([input.to_vec()]) {
        if let Err(error) = load(&bytes) {
            assert!(blames_the_archive(&error), "{error}");
        }
    }
}

/// Opens an archive, with the samples' base, and decodes all of it in several ways that must agree.
pub fn load(bytes: &[u8]) -> dusq::Result<()> {
    static BASE: LazyLock<Vec<u8>> = LazyLock::new(samples::base);
    let archive = Archive::from_bytes_with_limits(bytes, &LIMITS)?;
    let archive = archive.with_base(Archive::from_bytes(&*BASE).unwrap().into());
    assert!(archive.decoded_bytes() <= LIMITS.decoded_bytes);
    let verified = archive.verify(&Progress::default());
    let side_files = archive.side_files().into_iter().flatten().map(|file| file.read().err());
    assert!(side_files.flatten().chain(archive.metadata().err()).all(|e| blames_the_archive(&e)));
    for tensor in archive.tensors() {
        assert!(archive.tensor_in(&tensor.file(), tensor.name()).is_ok());
        assert!(tensor.stored_bytes() <= 2 * archive.stored_bytes());
        match decode(tensor) {
            Ok(()) => {}
            Err(error) => assert!(verified.is_err() && blames_the_archive(&error), "{error}"),
        }
    }
    verified
}

fn decode(tensor: Tensor) -> dusq::Result<()> {
    let (dtype, rows) = (tensor.dtype(), tensor.rows());
    let mut whole = vec![0; (tensor.elements() * dtype.bits() / 8) as usize];
    tensor.decode_bytes_into(0..rows, dtype, &mut whole)?;
    if dtype.bits() >= 8 && rows > 0 {
        let expected = &whole[whole.len() / rows as usize * (rows / 3) as usize..];
        let mut last = vec![0xff; expected.len()];
        tensor.decode_bytes_into(rows / 3..rows, dtype, &mut last).unwrap();
        assert!(last == expected, "a range of rows differs from the whole");
    }
    if dtype.is_float() {
        let other = samples::FLOATS[(dtype as usize + 1 + rows as usize % 3) % 4];
        let mut converted = vec![0; tensor.elements() as usize * samples::size(other)];
        let result = tensor.decode_bytes_into(0..rows, other, &mut converted);
        assert!(matches!(result, Ok(()) | Err(Error::Overflow { .. })), "{result:?}");
    }
    Ok(())
}

/// Restores an archive that opens, in a way that its length chooses. Nothing may appear but the
/// output, and after an error not even that.
pub fn restore(input: &[u8]) {
    let Some(bytes) = forge::resealed(input).last() else { return };
    if Archive::from_bytes_with_limits(&bytes, &LIMITS).is_err() {
        return;
    }
    let outer = tempfile::tempdir().unwrap();
    let inner = outer.path().join("inner");
    std::fs::create_dir(&inner).unwrap();
    std::fs::write(inner.join("archive"), &bytes).unwrap();
    let options = RestoreOptions {
        dtype: bytes.len().is_multiple_of(3).then_some(Dtype::BF16),
        only: bytes.len().is_multiple_of(4).then(|| "*a*".into()).into_iter().collect(),
        no_mmap: true,
        ..RestoreOptions::default()
    };
    let output = if bytes.len().is_multiple_of(8) { "out.safetensors" } else { "out" };
    let result = dusq::decompress(inner.join("archive"), inner.join(output), &options);
    let entries = [outer.path(), &inner].map(|folder| folder.read_dir().unwrap().count());
    assert_eq!(entries, [1, 1 + usize::from(result.is_ok())], "{result:?}");
}

/// The samples, and an archive of each kind of file.
pub fn seeds() -> Vec<Vec<u8>> {
    let two_chunks = samples::Weights::Sparse.generate(&[263, 1000], 1);
    let two_chunks = samples::encode(&two_chunks, Dtype::F16, &[263, 1000], &Options::default());
    let files = [Codec::Lossless, Codec::Dual].map(Options::new);
    let files = files.iter().flat_map(checkpoint::archives);
    let archives = samples::small().into_iter().chain(files).map(|(_, archive)| archive);
    archives.chain([two_chunks]).collect()
}

/// Changes one field, or one list's length, and keeps the rest well formed. Changes to single bytes
/// seldom manage that.
pub fn mutate(input: &[u8], seed: u64, change: impl Fn(&mut Vec<u8>)) -> Option<Vec<u8>> {
    let (mut forged, rng) = (Forged::parse(input)?, &mut Rng::with_seed(seed));
    let Forged { folder, base_name, streams, files } = &mut forged;
    let (mut codes, mut numbers, mut texts) = (vec![folder], Vec::new(), vec![base_name]);
    resize(streams, rng);
    resize(files, rng);
    for stream in streams {
        resize(&mut stream.chunks, rng);
        codes.extend([&mut stream.codec, &mut stream.dtype]);
        numbers.extend([&mut stream.rows, &mut stream.row_len]);
        texts.extend([&mut stream.base, &mut stream.head].into_iter().chain(&mut stream.chunks));
    }
    for file in files {
        resize(&mut file.parts, rng);
        codes.push(&mut file.kind);
        texts.extend([&mut file.path, &mut file.member]);
        for part in &mut file.parts {
            resize(&mut part.shape, rng);
            resize(&mut part.streams, rng);
            codes.extend([&mut part.flags, &mut part.dtype]);
            numbers.extend(part.shape.iter_mut().chain(&mut part.streams));
            texts.push(&mut part.name);
        }
    }
    match rng.u8(..4) {
        0 => *rng.choice(codes)? = rng.u8(..24) % rng.u8(1..=24) + rng.u8(..8) / 7 * forge::DELTA,
        1 => {
            let number = rng.choice(numbers)?;
            let edge = if rng.bool() { *number } else { 1_u64.unbounded_shl(rng.u32(..=64)) };
            *number = edge.wrapping_add_signed(rng.i64(-1..=1));
        }
        _ => change(rng.choice(texts)?),
    }
    Some(forged.write())
}

/// Now and then repeats or drops an item.
fn resize<T: Clone>(items: &mut Vec<T>, rng: &mut Rng) {
    let Some(at) = rng.choice(0..items.len()) else { return };
    match rng.u8(..64) {
        0 => items.push(items[at].clone()),
        1 => drop(items.remove(at)),
        _ => {}
    }
}
