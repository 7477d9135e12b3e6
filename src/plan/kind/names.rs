//! What a tensor's name, and its neighbours' names, say about its kind.

use std::collections::HashSet;

use super::SMALLEST_WEIGHT;
use crate::Dtype;
use crate::plan::items::Item;
use crate::tensor::manifest::{FileEntry, Part};

/// Words that the last component of a layer's weight has, in the usual frameworks.
const LAYER_WORDS: [&str; 5] = ["weight", "kernel", "proj", "emb", "lora"];
/// How the names of a quantizer's parameters, of biases and of masks end. Their values can look
/// like a weight's: a symmetric quantizer may even give its scales a sign.
const TABLE_ENDINGS: [&str; 9] =
    ["scale", "scales", "scale_inv", "zeros", "zero_point", "bias", "biases", "offset", "mask"];
/// Words in either of the last two components that mark a codebook or a whitening.
const TABLE_WORDS: [&str; 4] = ["codebook", "codevector", "centroid", "whiten"];
/// The modules that hold a codebook under the name of an embedding.
const VECTOR_QUANTIZERS: [&str; 6] =
    ["quantize", "quantizer", "vq", "vq_layer", "_vq_vae", "vector_quantizer"];

/// A name's module, and its last component.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once(['.', '/']).unwrap_or(("", name))
}

/// Whether it is named as the weight of a layer is.
pub(super) fn is_layer(name: &str) -> bool {
    let (module, leaf) = split(name);
    LAYER_WORDS.iter().any(|word| leaf.contains(word)) || module.ends_with(".weight")
}

/// Whether it is named as something that a model needs exactly.
pub(super) fn is_table(name: &str) -> bool {
    let (module, leaf) = split(name);
    let last_two = [split(module).1, leaf];
    TABLE_ENDINGS.iter().any(|ending| leaf.ends_with(ending))
        || last_two.iter().any(|part| TABLE_WORDS.iter().any(|word| part.contains(word)))
        || module.split('.').any(|part| VECTOR_QUANTIZERS.contains(&part))
}

/// The modules whose weights are packed into integers or small floats, each with its folder.
pub(super) struct QuantizedLayers<'a>(HashSet<(&'a [u8], &'a str)>);

impl<'a> QuantizedLayers<'a> {
    pub fn new(items: &[Item<'a>]) -> Self {
        let packed = items.iter().flat_map(|item| &item.parts).filter(|(_, part)| {
            // A pruned layer keeps a mask beside its float weights.
            let is_mask = part.dtype == Dtype::Bool || part.name.ends_with("mask");
            let is_large = part.len() * part.dtype.bits() >= SMALLEST_WEIGHT;
            part.is_tensor && !part.dtype.is_float() && is_large && !is_mask
        });
        // Side tensors are named either beside the packed one or below it.
        let modules = packed.flat_map(|(file, part)| {
            [split(&part.name).0, &part.name].map(|module| (file.folder(), module))
        });
        Self(modules.filter(|(_, module)| !module.is_empty()).collect())
    }

    /// Whether the tensor is one of those that give such a layer's codes their values.
    pub fn has(&self, file: &FileEntry, part: &Part) -> bool {
        let (module, leaf) = split(&part.name);
        leaf != "weight" && self.0.contains(&(file.folder(), module))
    }
}
