//! A folder to work in, and small files written from their formats' specifications.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use dusq::Dtype;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::common::{self, TestTensor};

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `model/`: two shards, their index and a configuration.
    pub fn with_model() -> Self {
        let desk = Self::new();
        desk.save("model/model-00001-of-00002.safetensors", &[matrix("a.weight", 1)]);
        desk.save("model/model-00002-of-00002.safetensors", &[matrix("b.weight", 2)]);
        desk.write("model/model.safetensors.index.json", index("model", "safetensors"));
        desk.write("model/config.json", "{}");
        desk
    }

    /// Its folders are made.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn save(&self, name: &str, tensors: &[TestTensor]) {
        common::save(&self.path(name), tensors);
    }

    pub fn load(&self, name: &str, tensor: &str) -> TestTensor {
        common::load(&self.path(name), tensor)
    }

    #[cfg(unix)]
    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.0.path().join(target), self.path(name)).unwrap();
    }

    /// Everything under `folder`, with the bytes of each regular file.
    pub fn tree(&self, folder: &str) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let root = self.0.path().join(folder);
        let entries = walkdir::WalkDir::new(&root).min_depth(1).into_iter().map(Result::unwrap);
        let entries = entries.map(|entry| {
            let bytes = entry.file_type().is_file().then(|| fs::read(entry.path()).unwrap());
            (entry.path().strip_prefix(&root).unwrap().to_owned(), bytes)
        });
        entries.collect()
    }

    /// The regular files under `folder`, in order.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let files = self.tree(folder).into_iter().filter(|(_, bytes)| bytes.is_some());
        files.map(|(path, _)| path.to_string_lossy().replace('\\', "/")).collect()
    }

    pub fn run(&self, arguments: &str) -> String {
        common::printed(self.0.path(), arguments)
    }

    /// Checks that the command fails, says all of `words`, and changes nothing on disk.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let before = self.tree("");
        let message = common::refusal(self.0.path(), arguments);
        for word in words {
            assert!(message.contains(word), "{arguments}: {message:?} lacks {word:?}");
        }
        assert!(self.tree("") == before, "{arguments} changed the disk");
    }
}

pub fn matrix(name: &str, seed: u64) -> TestTensor {
    TestTensor::weights(name, Dtype::F32, &[64, 96], seed)
}

#[track_caller]
pub fn assert_dual(original: &[f32], restored: &[f32]) {
    let sqnr = common::sqnr(original, restored);
    assert!((8.0..10.5).contains(&sqnr), "{sqnr} dB");
}

pub fn index(stem: &str, extension: &str) -> String {
    let shard = |number| format!("{stem}-0000{number}-of-00002.{extension}");
    let weight_map = serde_json::json!({ "a.weight": shard(1), "b.weight": shard(2) });
    serde_json::json!({ "metadata": { "total_size": 49152 }, "weight_map": weight_map }).to_string()
}

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

pub fn npy(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

pub fn zip(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::DEFAULT.compression_method(method)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A member of a zip file, whose checksum must be right.
pub fn member(file: &[u8], name: &str) -> Vec<u8> {
    let (mut zip, mut bytes) = (zip::ZipArchive::new(Cursor::new(file)).unwrap(), Vec::new());
    zip.by_name(name).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

/// Pickles in protocol 2, and the zip file that `torch.save` puts them in.
pub mod torch {
    use super::*;

    pub fn int(value: usize) -> Vec<u8> {
        [&b"J"[..], &(value as i32).to_le_bytes()].concat()
    }

    fn text(value: &str) -> Vec<u8> {
        [b"X", &(value.len() as u32).to_le_bytes()[..], value.as_bytes()].concat()
    }

    fn tuple(items: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
        [&b"("[..], &items.into_iter().flatten().collect::<Vec<_>>(), b"t"].concat()
    }

    pub fn dict(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let items = entries.iter().flat_map(|(key, value)| [text(key), value.clone()].concat());
        [&b"}("[..], &items.collect::<Vec<_>>(), b"u"].concat()
    }

    /// `function` is a module and a name, with a line break between them.
    pub fn call(function: &str, arguments: Vec<Vec<u8>>) -> Vec<u8> {
        [format!("c{function}\n").as_bytes(), &tuple(arguments), b"R"].concat()
    }

    /// A view of the file's one storage, which holds a [`matrix`].
    pub fn view(offset: usize, shape: &[usize], strides: &[usize]) -> Vec<u8> {
        let class = b"ctorch\nFloatStorage\n".to_vec();
        let mut storage = tuple([text("storage"), class, text("0"), text("cpu"), int(64 * 96)]);
        storage.push(b'Q');
        let [shape, strides] = [shape, strides].map(|sizes| tuple(sizes.iter().copied().map(int)));
        let hooks = call("collections\nOrderedDict", vec![]);
        call(
            "torch._utils\n_rebuild_tensor_v2",
            vec![storage, int(offset), shape, strides, vec![0x89], hooks],
        )
    }

    pub fn whole() -> Vec<u8> {
        view(0, &[64, 96], &[96, 1])
    }

    pub fn file(root: Vec<u8>, storage: &TestTensor) -> Vec<u8> {
        let pickle = [&b"\x80\x02"[..], &root, b"."].concat();
        zip(
            CompressionMethod::Stored,
            &[("m/data.pkl", &pickle), ("m/data/0", &storage.bytes), ("m/version", b"3\n")],
        )
    }

    /// The values of the one storage.
    pub fn storage(file: &[u8]) -> Vec<f32> {
        common::to_floats(&member(file, "m/data/0"), Dtype::F32)
    }

    pub fn state_dict(tensor: &TestTensor) -> Vec<u8> {
        file(dict(&[(&tensor.name, whole())]), tensor)
    }
}
