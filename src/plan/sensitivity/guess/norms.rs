//! Finding the normalization layer that feeds a tensor. Its gains say how large each input is.

use std::collections::{BTreeMap, HashMap};

use crate::plan::items::Item;
use crate::plan::kind::role::{block, module};
use crate::{Progress, Result};

/// A norm is read in runs of this many values, up to the widest that has a figure for each column.
const RUN: usize = 64;
const MOST_RUNS: usize = 1024;
/// The share of its gain that a channel keeps even if its bias shuts the ReLU.
const SHUT_CHANNEL: f64 = 0.25;

/// The numbers of the items that hold a norm's gains and, for a batch norm, its biases.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Norm {
    pub gain: usize,
    pub bias: Option<usize>,
}

impl Norm {
    /// How large each channel is after it, and after the ReLU that follows a batch norm.
    pub fn output_sizes(self, items: &[Item<'_>], progress: &Progress) -> Result<Vec<f64>> {
        let read = |id: usize| -> Result<_> {
            let runs = (items[id].layout.len as usize).div_ceil(RUN).min(MOST_RUNS);
            let values = items[id].floats(false).input(progress).sample(RUN, runs)?;
            Ok(values.into_iter().map(f64::from))
        };
        let gains = read(self.gain)?.map(f64::abs);
        let Some(bias) = self.bias else { return Ok(gains.collect()) };
        let after_relu =
            |(gain, bias): (f64, f64)| libm::hypot((gain + bias).max(0.0), SHUT_CHANNEL * gain);
        Ok(gains.zip(read(bias)?).map(after_relu).collect())
    }
}

/// Norms are told apart by their folder, as names repeat across a pipeline's models.
type Folder<'a> = &'a [u8];

#[derive(Default)]
pub(super) struct Norms<'a> {
    /// For each width, the likeliest to be the last before the logits, and its name.
    last: HashMap<(Folder<'a>, u64), (Norm, &'a str)>,
    /// By parent, channels and number.
    batch: BTreeMap<(Folder<'a>, &'a str, u64, u64), Norm>,
}

impl<'a> Norms<'a> {
    pub fn new(items: &[Item<'a>]) -> Self {
        let vectors = items.iter().enumerate().filter(|(_, item)| {
            let part = item.part();
            part.dtype.is_float() && part.shape == [item.layout.len]
        });
        let vectors: BTreeMap<_, _> = vectors
            .flat_map(|(id, item)| item.parts.iter().map(move |(file, part)| (id, *file, *part)))
            .map(|(id, file, part)| ((file.folder(), part.name.as_str(), part.len()), id))
            .collect();
        let mut norms = Self::default();
        for (&(folder, name, len), &id) in &vectors {
            let Some((layer, field)) = name.rsplit_once('.') else { continue };
            let sibling = |field| vectors.get(&(folder, &format!("{layer}.{field}"), len)).copied();
            if field == "running_var"
                && let (Some(gain), bias @ Some(_)) = (sibling("weight"), sibling("bias"))
                && let Some((parent, number)) = place(layer)
            {
                norms.batch.insert((folder, parent, len, number), Norm { gain, bias });
            } else if matches!(field, "weight" | "gamma" | "scale") && may_be_last(layer) {
                let found = (Norm { gain: id, bias: None }, name);
                let best = norms.last.entry((folder, len)).or_insert(found);
                if best.1.contains("encoder") {
                    *best = found;
                }
            }
        }
        norms
    }

    /// The norm before a head whose rows have this length.
    pub fn before_head(&self, folder: Folder<'_>, width: u64) -> Option<Norm> {
        self.last.get(&(folder, width)).map(|&(norm, _)| norm)
    }

    /// The batch norm, and so presumably the ReLU, before a convolution in the middle of a block.
    pub fn before_convolution(
        &self,
        folder: Folder<'_>,
        name: &str,
        shape: &[u64],
    ) -> Option<Norm> {
        let (layer, outputs, inputs) = (module(name), shape[0], shape[1]);
        let last_below = |parent, number| {
            let range = (folder, parent, inputs, 0)..(folder, parent, inputs, number);
            self.batch.range(range).next_back().map(|(&(.., number), &norm)| (number, norm))
        };
        // `conv3` follows `bn2`, provided that `bn3` follows it in turn and does not precede it.
        let numbered = place(layer).and_then(|(parent, number)| {
            let (before, norm) = last_below(parent, number)?;
            let followed = self.batch.contains_key(&(folder, parent, outputs, number));
            (before + 1 == number && followed).then_some(norm)
        });
        // A projection without a number ends its block.
        let unnumbered = || {
            let parent = &layer[..=layer.rfind('.')?];
            let projects = inputs > outputs && !layer.ends_with(|c: char| c.is_ascii_digit());
            last_below(parent, u64::MAX).filter(|_| projects).map(|(_, norm)| norm)
        };
        numbered.or_else(unnumbered)
    }
}

fn may_be_last(layer: &str) -> bool {
    let layer = layer.to_ascii_lowercase();
    let is_norm = layer.contains("norm") || layer.contains("ln_");
    is_norm && block(&layer).is_none() && !layer.contains("emb")
}

/// A layer's parent and its number there: `("a.", 2)` for both `a.conv2` and `a.2.conv`.
fn place(layer: &str) -> Option<(&str, u64)> {
    let start = |path: &str| path.rfind('.').map_or(0, |dot| dot + 1);
    let stem = layer.trim_end_matches(|c: char| c.is_ascii_digit());
    if stem.len() < layer.len() {
        return Some((&layer[..start(stem)], layer[stem.len()..].parse().ok()?));
    }
    let parent = &layer[..layer.rfind('.')?];
    Some((&parent[..start(parent)], parent[start(parent)..].parse().ok()?))
}
