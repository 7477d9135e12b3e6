//! What the name of a file in a model folder says about it.

use std::ffi::OsStr;

use crate::formats::Format;
use crate::output::is_unfinished;

/// History, downloads in progress, and secrets.
const PRIVATE: [&str; 3] = [".git", ".cache", ".env"];

/// PyTorch files that loaders look for, and the names that they look for in safetensors.
const RENAMED: [(&str, &str); 6] = [
    ("pytorch_model", "model"),
    ("open_clip_pytorch_model", "open_clip_model"),
    ("diffusion_pytorch_model", "diffusion_pytorch_model"),
    ("adapter_model", "adapter_model"),
    ("pytorch_lora_weights", "pytorch_lora_weights"),
    ("learned_embeds", "learned_embeds"),
];

/// What trainers save beside a model.
const TRAINING_STATE: [&str; 6] =
    ["optimizer", "scheduler", "scaler", "rng_state", "random_states", "training_args"];

/// The extensions of weights, other than those of the formats that dusq reads.
const OTHER_WEIGHTS: [&str; 9] =
    ["bin", "h5", "hdf5", "keras", "msgpack", "tflite", "ot", "onnx_data", "mlmodel"];

/// A path's parts. `unet/Model-00001-of-00002.fp16.bin` is in the folder `unet`, and has the stem
/// `model.fp16` and the extension `bin`, as its index `unet/Model.bin.index.fp16.json` has.
pub(crate) struct Name {
    pub folder: Vec<u8>,
    pub stem: String,
    pub extension: String,
    pub is_index: bool,
    pub is_shard: bool,
}

impl Name {
    pub fn parse(path: &[u8]) -> Self {
        let (folder, file) = split(path);
        let file = String::from_utf8_lossy(file).to_ascii_lowercase();
        let mut words: Vec<_> = file.split('.').map(without_shard).collect();
        let is_shard = !file.split('.').eq(words.iter().copied());
        let index = words.iter().rposition(|&word| word == "index");
        let index = index.filter(|&at| at >= 2 && words.last() == Some(&"json"));
        let extension = match index {
            Some(at) => {
                words.pop();
                words.remove(at);
                words.remove(at - 1)
            }
            None if words.len() > 1 => words.remove(words.len() - 1),
            None => "",
        };
        let (stem, extension) = (words.join("."), extension.into());
        Self { folder: folder.to_vec(), stem, extension, is_index: index.is_some(), is_shard }
    }

    pub fn is_safetensors(&self) -> bool {
        self.extension == "safetensors"
    }

    pub fn is_pytorch(&self) -> bool {
        matches!(&*self.extension, "bin" | "pt" | "pth" | "ckpt")
    }

    pub fn is_weights(&self) -> bool {
        OTHER_WEIGHTS.contains(&&*self.extension)
            || Format::with_extension(&self.extension).is_some()
    }

    /// Whether loaders look for weights under this stem, in PyTorch's format or as safetensors.
    pub fn has_usual_stem(&self) -> bool {
        RENAMED.iter().any(|&(old, new)| [old, new].contains(&family(&self.stem)))
    }

    /// Whether loaders look for this PyTorch file, and would take safetensors in its place.
    pub fn is_usual_pytorch(&self) -> bool {
        self.extension == "bin" && renaming(&self.stem).is_some()
    }

    /// If a loader starts from this file, how soon it looks for it; the least is first.
    pub fn preference(&self) -> Option<u8> {
        let is_start = self.has_usual_stem()
            && !self.is_shard
            && (self.is_safetensors() || self.extension == "bin");
        // diffusers looks for an index before a single file, and transformers after.
        let is_later = self.is_index != self.stem.starts_with("diffusion");
        is_start.then_some(2 * u8::from(!self.is_safetensors()) + u8::from(is_later))
    }

    pub fn is_training_state(&self) -> bool {
        TRAINING_STATE.iter().any(|state| self.stem.starts_with(state)) || self.is_optimizer()
    }

    /// DeepSpeed's files have the second kind of name.
    pub fn is_optimizer(&self) -> bool {
        self.stem.starts_with("optimizer") || self.stem.ends_with("optim_states")
    }

    /// The stem that this PyTorch file would have as safetensors.
    pub fn converted_stem(&self) -> String {
        let (old, new) = renaming(&self.stem).unwrap_or_default();
        self.stem.replacen(old, new, 1)
    }
}

/// The path of a file of weights, or of its shard index, once it is safetensors.
pub(crate) fn converted_path(path: &[u8]) -> Vec<u8> {
    let (folder, file) = split(path);
    let name = Name::parse(file);
    let mut words: Vec<_> = file.split(|&byte| byte == b'.').collect();
    match words.iter().rposition(|word| word.eq_ignore_ascii_case(name.extension.as_bytes())) {
        Some(at) if at > 0 && name.is_weights() => words[at] = b"safetensors",
        _ => words.push(b"safetensors"),
    }
    let mut file = words.join(&b'.');
    if let Some((old, new)) = renaming(&name.stem) {
        file.splice(..old.len(), new.bytes());
    }
    join(folder, &file)
}

/// Paths for a message.
pub(super) fn listed(paths: &[String]) -> String {
    const MOST: usize = 20;
    match paths.split_at(paths.len().min(MOST)) {
        (named, []) => format!("{named:?}"),
        (named, more) => format!("{named:?} and {} more", more.len()),
    }
}

/// Whether a file or folder of this name stays out of an archive by default.
pub(super) fn is_private(name: &OsStr) -> bool {
    PRIVATE.iter().any(|&known| name == known) || is_unfinished(name)
}

/// A path's folder, which is empty at the top, and its last component.
pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter()
        .rposition(|&byte| byte == b'/')
        .map_or((&[], path), |at| (&path[..at], &path[at + 1..]))
}

pub(super) fn join(folder: &[u8], file: &[u8]) -> Vec<u8> {
    if folder.is_empty() { file.to_vec() } else { [folder, file].join(&b'/') }
}

/// A stem without its variant, such as `.fp16`.
pub(super) fn family(stem: &str) -> &str {
    stem.split('.').next().unwrap_or(stem)
}

fn renaming(stem: &str) -> Option<(&'static str, &'static str)> {
    RENAMED.into_iter().find(|&(old, _)| family(stem) == old)
}

fn without_shard(word: &str) -> &str {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    match word.rsplitn(4, '-').collect::<Vec<_>>()[..] {
        [count, "of", number, stem] if is_number(count) && is_number(number) => stem,
        _ => word,
    }
}
