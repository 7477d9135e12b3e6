//! What the name of a file in a model folder says about it.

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

/// A path's parts. `unet/Model-00001-of-00002.fp16.bin` is in the folder `unet`, and has the stem
/// `model.fp16` and the extension `bin`, as its index `unet/Model.bin.index.fp16.json` has.
pub(super) struct Name {
    pub folder: Vec<u8>,
    pub stem: String,
    pub extension: String,
    pub is_index: bool,
}

impl Name {
    pub fn parse(path: &[u8]) -> Self {
        let (folder, file) = split(path);
        let file = String::from_utf8_lossy(file).to_ascii_lowercase();
        let mut words: Vec<_> = file.split('.').map(without_shard).collect();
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
        Self { folder: folder.to_vec(), stem, extension, is_index: index.is_some() }
    }

    pub fn is_safetensors(&self) -> bool {
        self.extension == "safetensors"
    }

    pub fn is_pytorch(&self) -> bool {
        matches!(&*self.extension, "bin" | "pt" | "pth" | "ckpt")
    }

    pub fn is_numpy(&self) -> bool {
        matches!(&*self.extension, "npy" | "npz")
    }

    /// Whether loaders look for this PyTorch file, and would take safetensors in its place.
    pub fn is_usual_pytorch(&self) -> bool {
        self.extension == "bin" && renamed(&self.stem).is_some()
    }

    pub fn is_training_state(&self) -> bool {
        TRAINING_STATE.iter().any(|state| self.stem.starts_with(state))
    }

    /// The stem that this PyTorch file would have as safetensors.
    pub fn converted_stem(&self) -> String {
        renamed(&self.stem).unwrap_or_else(|| self.stem.clone())
    }
}

/// The path of a PyTorch file, or of its shard index, once it is safetensors.
pub(super) fn converted_path(path: &[u8]) -> Vec<u8> {
    let (folder, file) = split(path);
    let name = Name::parse(file);
    let mut words: Vec<_> = file.split(|&byte| byte == b'.').collect();
    match words.iter().rposition(|word| word.eq_ignore_ascii_case(name.extension.as_bytes())) {
        Some(at) if at > 0 && name.is_pytorch() => words[at] = b"safetensors",
        _ => words.push(b"safetensors"),
    }
    let mut file = words.join(&b'.');
    if let Some((old, new)) = RENAMED.iter().find(|(old, _)| family(&name.stem) == *old) {
        file.splice(..old.len(), new.bytes());
    }
    join(folder, &file)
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

fn renamed(stem: &str) -> Option<String> {
    let (old, new) = RENAMED.iter().find(|(old, _)| family(stem) == *old)?;
    Some(stem.replacen(old, new, 1))
}

fn without_shard(word: &str) -> &str {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    match word.rsplitn(4, '-').collect::<Vec<_>>()[..] {
        [count, "of", number, stem] if is_number(count) && is_number(number) => stem,
        _ => word,
    }
}
