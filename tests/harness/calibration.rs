//! Any bytes as the calibration file of a small model.

use std::collections::BTreeMap;

use dusq::{Archive, Checkpoint, Codec, Dtype, Error, Options};

use super::samples::{Weights, to_bytes};
use super::take;

/// Two sets of columns, which is the fewest that feedback takes, and eight.
const WEIGHTS: [(&str, [u64; 2]); 2] = [("a.weight", [104, 10]), ("b.weight", [65, 32])];

fn weights(shape: [u64; 2]) -> Vec<f32> {
    Weights::Embedding.generate(&shape, 1)
}

fn model<'a>(bytes: &'a [Vec<u8>; 2]) -> Checkpoint<'a> {
    let tensors = WEIGHTS.iter().zip(bytes);
    let tensors = tensors
        .map(|((name, shape), bytes)| (name.to_string(), Dtype::F32, shape.to_vec(), &bytes[..]));
    Checkpoint::from_tensors(tensors, None).unwrap()
}

/// The archive that `input` gives: a byte that chooses the options, and then the file.
pub fn compress(mut input: &[u8]) -> dusq::Result<Vec<u8>> {
    let [choice] = take(&mut input);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let options = match choice % 4 {
        0 => Options::default(),
        1 => Options { bits: Some(4.0), ..Options::default() },
        2 => Options { no_trellis: true, ..Options::default() },
        _ => Options { clusters: Some(8), ..Options::new(Codec::Codebook) },
    };
    let options = Options { calibration: Some(file.path().into()), ..options };
    let (bytes, mut archive) =
        (WEIGHTS.map(|(_, shape)| to_bytes(&weights(shape), Dtype::F32)), Vec::new());
    model(&bytes).encode_into(&options, &mut archive).map(|_| archive)
}

/// Whether the file was accepted. If so, the archive holds finite values, and zeros where they were.
pub fn check(input: &[u8]) -> bool {
    let archive = match compress(input) {
        Ok(archive) => archive,
        Err(Error::Io { .. }) => panic!("a file that is there could not be read"),
        Err(_) => return false,
    };
    let archive = Archive::from_bytes(&archive).unwrap();
    for (name, shape) in WEIGHTS {
        let tensor = archive.tensor(name).unwrap();
        for (restored, weight) in tensor.decode::<f32>().unwrap().into_iter().zip(weights(shape)) {
            assert!(restored.is_finite());
            assert!(weight != 0.0 || restored == 0.0 || tensor.codec() == Codec::Codebook);
        }
    }
    true
}

/// A sound file, under each choice of options.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut tensors = Vec::new();
    for (name, [rows, columns]) in WEIGHTS {
        let mut add = |what, shape: &[u64], values: Vec<f32>| {
            let bytes = to_bytes(&values, Dtype::F32);
            tensors.push((format!("{name}/{what}"), shape.to_vec(), bytes));
        };
        for (what, len) in [("rows", rows), ("columns", columns)] {
            add(what, &[len], (0..len).map(|line| 1.0 + (line % 5) as f32).collect());
        }
        let factor = Weights::Plain.generate(&[columns, 3], 2);
        add("correlations", &[columns, 3], factor.iter().map(|value| 20.0 * value).collect());
        let middle = (rows / 2 * columns) as usize;
        add("sample", &[4], weights([rows, columns])[middle..][..4].to_vec());
    }
    let tensors = tensors
        .iter()
        .map(|(name, shape, bytes)| (name.clone(), Dtype::F32, shape.clone(), &bytes[..]));
    let notes = BTreeMap::from([("format".into(), "dusq-calibration-1".into())]);
    let (folder, options) = (tempfile::tempdir().unwrap(), Options::new(Codec::Lossless));
    let [archive, file] = ["a.dusq", "a.safetensors"].map(|name| folder.path().join(name));
    Checkpoint::from_tensors(tensors, Some(&notes)).unwrap().compress(&archive, &options).unwrap();
    dusq::decompress(archive, &file, &Default::default()).unwrap();
    let file = std::fs::read(file).unwrap();
    (0..4).map(|choice| [&[choice], &file[..]].concat()).collect()
}
