//! The checkpoint readers, on a file, a zip file's members or a folder.
//!
//! The first byte of an input chooses among those. Members and files follow as names and contents
//! between separators, so that changing them breaks no zip checksum.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use dusq::{Archive, Checkpoint, Codec, Dtype, FileFormat, Options, Progress, RestoreOptions};
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use super::exports::{gguf, onnx};
use super::samples::{self, Sample, Weights};

const FILE: u8 = 0;
const STORED: u8 = 1;
const DEFLATED: u8 = 2;
const FOLDER: u8 = 3;
const SEPARATOR: &[u8] = b"\xfe\xff\xfe\xfd";
/// A folder's files have only these names, chosen by the low four bits of a character.
const NAMES: [&str; 16] = [
    "model.safetensors.index.json",
    "model-00001-of-00002.safetensors",
    "model-00002-of-00002.safetensors",
    "config.json",
    "model.safetensors",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "unet/model.safetensors",
    "array.npy",
    "m-00001-of-00002.gguf",
    "m-00002-of-00002.gguf",
    "model.onnx",
    "data",
    ".metadata",
    "0.distcp",
    "model.h5",
];

/// Whatever is accepted must give a sound archive that can be restored, and under the lossless
/// codec a file must come back as it was. Returns whether it was accepted.
pub fn check(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let Some(path) = write(input, folder.path()) else { return false };
    if input[0] & 8 != 0 {
        // A base is read for its tensors alone, which is a third way through the readers.
        let base = Checkpoint::open_base(&[path]);
        return base.and_then(|base| dusq::compare(&base, &base, &Progress::default())).is_ok();
    }
    let codec = if input[0] & 4 == 0 { Codec::Lossless } else { Codec::Dual };
    let Ok(archive) = samples::compress(&path, &Options::new(codec)) else { return false };
    Archive::from_bytes(archive).unwrap().verify(&Progress::default()).unwrap();
    let restored = folder.path().join("restored");
    dusq::decompress(path.with_extension("dusq"), &restored, &RestoreOptions::default()).unwrap();
    if codec == Codec::Lossless && path.is_dir() == restored.is_dir() {
        let contents = |root: &Path| {
            let files = NAMES.map(|name| root.join(name)).into_iter().chain([root.into()]);
            files.map(|file| std::fs::read(file).ok()).collect::<Vec<_>>()
        };
        assert!(contents(&path) == contents(&restored), "it differs");
    }
    // Conversion parses the restored file again. It may refuse, but not panic.
    let options = RestoreOptions {
        to: Some(FileFormat::Safetensors),
        max_size: Some(1 << 20),
        ..RestoreOptions::default()
    };
    drop(dusq::decompress(path.with_extension("dusq"), folder.path().join("converted"), &options));
    true
}

fn write(input: &[u8], folder: &Path) -> Option<PathBuf> {
    let (path, (mode, mut rest)) = (folder.join("model"), input.split_first()?);
    let whole = rest;
    let mut field = || {
        let end = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR)?;
        rest.split_off(..end + SEPARATOR.len()).map(|field| &field[..end])
    };
    let members = std::iter::from_fn(|| field().zip(field())).take(16);
    match mode % 4 {
        FILE => std::fs::write(&path, whole).unwrap(),
        FOLDER => {
            std::fs::create_dir_all(path.join("unet")).unwrap();
            for (name, bytes) in members {
                let name = NAMES[usize::from(*name.first()?) % NAMES.len()];
                std::fs::write(path.join(name), bytes).unwrap();
            }
        }
        mode => std::fs::write(&path, zipped(members, mode == DEFLATED)?).unwrap(),
    }
    Some(path)
}

type Member<'a> = (&'a [u8], &'a [u8]);

fn zipped<'a>(members: impl IntoIterator<Item = Member<'a>>, deflated: bool) -> Option<Vec<u8>> {
    let method = if deflated { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = SimpleFileOptions::DEFAULT.compression_method(method);
        zip.start_file(String::from_utf8_lossy(name), options).ok()?;
        zip.write_all(bytes).unwrap();
    }
    Some(zip.finish().unwrap().into_inner())
}

fn joined(mode: u8, members: &[Member]) -> Vec<u8> {
    let fields = members.iter().flat_map(|&(name, bytes)| [name, SEPARATOR, bytes, SEPARATOR]);
    [mode].iter().chain(fields.flatten()).copied().collect()
}

/// A sound input of each format.
fn inputs() -> Vec<(&'static str, Vec<u8>)> {
    let values = samples::to_bytes(&Weights::Plain.generate(&[24], 1), Dtype::F32);
    let safetensors = |name: &str| {
        let header = format!(
            r#"{{"__metadata__":{{"format":"pt"}},"{name}.weight":{{"dtype":"F32","shape":[4,5],"data_offsets":[0,80]}},"{name}.ids":{{"dtype":"I64","shape":[2],"data_offsets":[80,96]}}}}"#
        );
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &values].concat()
    };
    let npy = |descr: &str, fortran: &str| {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': (4, 6), }}\n");
        [&b"\x93NUMPY\x01\0"[..], &[header.len() as u8, 0], header.as_bytes(), &values].concat()
    };
    let (little, big) = (npy("<f4", "False"), npy(">i4", "True"));
    let npz: [Member; 2] = [(b"a.npy", &little), (b"b.npy", &big)];
    let pickle = state_dict(b"");
    let pytorch: [Member; 3] =
        [(b"model/data.pkl", &pickle), (b"model/data/0", &values), (b"model/version", b"3\n")];
    let legacy = [
        &b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03."[..],
        b"\x80\x02}X\x0d\0\0\0little_endian\x88s.",
        &state_dict(b"N"),
        b"\x80\x02]X\x01\0\0\x000a.\x18\0\0\0\0\0\0\0",
        &values,
    ];
    let index = format!(
        r#"{{"weight_map":{{"a.weight":"{0}","a.ids":"{0}","b.weight":"{1}","b.ids":"{1}"}}}}"#,
        NAMES[1], NAMES[2]
    );
    let (first, second, legacy) = (safetensors("a"), safetensors("b"), legacy.concat());
    let shards: [Member; 4] = [
        (b"0", index.as_bytes()),
        (b"1", &first),
        (b"2", &second),
        (b"3", br#"{"dtype":"float32"}"#),
    ];
    let file = |bytes: &[u8]| [&[FILE], bytes].concat();
    let saved = zipped(pytorch, false).unwrap();
    let metadata = [
        &b"\x80\x04ctorch.distributed\nMetadata\n)\x81}Vstorage_data\n}}Vfqn\nVa\ns}("[..],
        format!("Vrelative_path\nV0.distcp\nVoffset\nI0\nVlength\nI{}\nussb.", saved.len())
            .as_bytes(),
    ]
    .concat();
    let blocks = gguf::q8_0(&Weights::Plain.generate(&[32], 1));
    let part = |keys: &[Vec<u8>]| {
        let quantized = ("output.weight", gguf::Q8_0, &[1, 32][..], &blocks[..]);
        gguf::file(keys, &[("blk.0.attn_q.weight", gguf::F32, &[4, 6], &values), quantized])
    };
    let split = part(&[gguf::split(2)]);
    let external = graph(onnx::external(&[("location", "data"), ("offset", "0")]), &values);
    vec![
        ("spliced-gguf", file(&part(&[]))),
        ("spliced-gguf-split", joined(FOLDER, &[(b"9", &split), (b":", &split)])),
        ("spliced-onnx", file(&graph(onnx::raw(&values), &values))),
        ("spliced-onnx-external", joined(FOLDER, &[(b";", &external), (b"<", &values)])),
        ("spliced-pytorch-distributed", joined(FOLDER, &[(b"=", &metadata), (b">", &saved)])),
        ("safetensors", file(&first)),
        ("npy", file(&little)),
        ("npy-big-endian-fortran", file(&big)),
        ("npz", joined(STORED, &npz)),
        ("npz-deflated", joined(DEFLATED, &npz)),
        ("npz-whole", file(&zipped(npz, true).unwrap())),
        ("pytorch", joined(STORED, &pytorch)),
        ("pytorch-whole", file(&zipped(pytorch, false).unwrap())),
        ("pytorch-legacy", file(&legacy)),
        ("folder", joined(FOLDER, &shards)),
        ("folder-pytorch", joined(FOLDER, &[(b"5", &legacy), shards[3]])),
    ]
}

/// An attention layer, a subgraph and a constant. `w` has its values in the `place` given.
fn graph(place: Vec<u8>, values: &[u8]) -> Vec<u8> {
    let node = |operator, inputs: &[&str], output| onnx::node(operator, inputs, output, &[]);
    let branch = [node("Gemm", &["a", "c"], "y"), onnx::field(12, onnx::field(1, "y"))];
    let constant = onnx::field(5, onnx::tensor("", &[6, 4], onnx::raw(values)));
    onnx::file(&[
        onnx::node("Constant", &[], "c", &constant),
        node("MatMul", &["x", "w"], "q"),
        node("MatMul", &["q", "q"], "s"),
        node("Softmax", &["s"], "p"),
        node("MatMul", &["p", "q"], "a"),
        onnx::node("If", &["x"], "z", &onnx::field(6, branch.concat())),
        onnx::initializer("w", &[4, 6], place),
    ])
}

/// The pickle of a matrix, its transpose and a number. Older files have more to a storage's key.
fn state_dict(more: &[u8]) -> Vec<u8> {
    let tensor = |name: &[u8], shape_and_strides: &[u8]| {
        let storage =
            b"((X\x07\0\0\0storagectorch\nFloatStorage\nX\x01\0\0\x000X\x03\0\0\0cpuK\x18";
        let (call, hooks) = (b"ctorch._utils\n_rebuild_tensor_v2\n", b"\x89}tR");
        [b"X\x01\0\0\0", name, call, storage, more, b"tQK\0", shape_and_strides, hooks].concat()
    };
    let matrix = tensor(b"w", b"K\x04K\x06\x86K\x06K\x01\x86");
    let transpose = tensor(b"t", b"K\x06K\x04\x86K\x01K\x06\x86");
    [&b"\x80\x02}("[..], &matrix, &transpose, b"X\x04\0\0\0stepK\x07u."].concat()
}

/// Each format, for the lossless codec, for a lossy one, and as a base.
pub fn seeds() -> Vec<Vec<u8>> {
    seeds_of("")
}

/// Those of the formats with this word in their names.
pub fn seeds_of(format: &str) -> Vec<Vec<u8>> {
    let ways = |input: Vec<u8>| [0, 4, 8].map(|way| [&[input[0] | way], &input[1..]].concat());
    let inputs = inputs().into_iter().filter(|(name, _)| name.contains(format));
    inputs.flat_map(|(_, input)| ways(input)).collect()
}

/// An archive of each format.
pub fn archives(options: &Options) -> Vec<Sample> {
    let archive = |(name, input): (&str, Vec<u8>)| {
        let folder = tempfile::tempdir().unwrap();
        let path = write(&input, folder.path()).unwrap();
        (format!("{name}-{}", options.codec.unwrap()), samples::compress(&path, options).unwrap())
    };
    inputs().into_iter().filter(|(name, _)| !name.ends_with("whole")).map(archive).collect()
}
