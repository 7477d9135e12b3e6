//! What the names of a folder's files say about which are copies of which.

use std::collections::HashSet;

use crate::formats::Name;
use crate::formats::read::names::{family, split};

/// The stems that other frameworks give a model's weights, and the folders that exports go in.
const EXPORTS: [&str; 6] =
    ["model", "tf_model", "flax_model", "diffusion_flax_model", "rust_model", "openvino_model"];
const EXPORT_FOLDERS: [&[u8]; 4] = [b"onnx", b"openvino", b"original", b"coreml"];

/// The names of the model's files.
#[derive(Default)]
pub(super) struct Models {
    /// Each one's folder and stem, as safetensors would have it.
    stems: HashSet<(Vec<u8>, String)>,
    /// The folders in which one has a name that loaders look for.
    usual: HashSet<Vec<u8>>,
}

impl Models {
    pub fn add(&mut self, name: &Name) {
        self.stems.insert((name.folder.clone(), name.converted_stem()));
        self.usual.extend(name.has_usual_stem().then(|| name.folder.clone()));
    }

    pub fn is_empty(&self) -> bool {
        self.stems.is_empty()
    }

    /// Whether one of them has this name, apart from its format.
    pub fn has_namesake(&self, name: &Name) -> bool {
        self.stems.contains(&(name.folder.clone(), name.converted_stem()))
    }

    /// Whether a file that is none of them has the name of their weights in another format.
    pub fn is_copied_by(&self, name: &Name) -> bool {
        let folders = std::iter::successors(Some(split(&name.folder)), |(parent, _)| {
            (!parent.is_empty()).then(|| split(parent))
        });
        let mut exported = folders.filter(|(_, folder)| EXPORT_FOLDERS.contains(folder));
        let is_export = (EXPORTS.contains(&family(&name.stem)) || name.extension == "gguf")
            && self.usual.contains(&name.folder)
            || exported.any(|(parent, _)| self.usual.contains(parent));
        name.is_weights() && (is_export || self.has_namesake(name))
    }
}
