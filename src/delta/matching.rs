//! Finding the base's counterpart of a tensor.

use std::collections::HashMap;
use std::iter::successors;

use super::BaseTensor;
use crate::Checkpoint;
use crate::tensor::manifest::{FileEntry, Part};

/// Leading components, such as `base_model.model.`, that one side's names may have.
const LONGEST_PREFIX: usize = 3;
/// A shortened name that this many tensors share, such as `weight`, identifies none.
const MOST_CANDIDATES: usize = 64;

struct Candidate<'a> {
    tensor: BaseTensor<'a>,
    file: &'a FileEntry,
    /// Components dropped from its name.
    dropped: usize,
}

pub(crate) struct Matcher<'a>(HashMap<String, Vec<Candidate<'a>>>);

impl<'a> Matcher<'a> {
    pub fn new(base: &'a Checkpoint<'_>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (id, file, part) in base.manifest.tensors() {
            for (dropped, name) in endings(&part.name).enumerate() {
                let candidates = by_name.entry(name).or_default();
                if dropped == 0 || candidates.len() < MOST_CANDIDATES {
                    candidates.push(Candidate { tensor: base.base_tensor(id), file, dropped });
                }
            }
        }
        Self(by_name)
    }

    /// The tensor with the same row shape whose name differs by the shortest prefix, in the same
    /// file or folder if there is a choice. Whether its values are close is for the plan to judge.
    pub fn find(&self, file: &FileEntry, part: &Part) -> Option<BaseTensor<'a>> {
        if !(8..=64).contains(&part.dtype.bits()) {
            return None;
        }
        let fits = |other: &Part| {
            other.len() > 0
                && other.shape.len() == part.shape.len()
                && other.shape.get(1..) == part.shape.get(1..)
        };
        endings(&part.name).enumerate().find_map(|(dropped, name)| {
            let candidates = self.0.get(&name)?.iter().filter(|candidate| {
                let tensor = candidate.tensor;
                dropped.min(candidate.dropped) == 0
                    && tensor.part.dtype.converts_to(part.dtype)
                    && fits(tensor.part)
            });
            let distance = |candidate: &&Candidate<'_>| {
                let other = candidate.file;
                (candidate.dropped, other.folder() != file.folder(), other.path != file.path)
            };
            Some(candidates.min_by_key(distance)?.tensor)
        })
    }
}

/// The ends of names that loaders rename, each with the end that it is matched as: a norm's
/// parameters in older checkpoints, and the two spellings of weight normalization.
const RENAMED: [(&str, &str); 4] = [
    (".gamma", ".weight"),
    (".beta", ".bias"),
    (".parametrizations.weight.original0", ".weight_g"),
    (".parametrizations.weight.original1", ".weight_v"),
];

/// A name, then the name without its first component, and so on.
fn endings(name: &str) -> impl Iterator<Item = String> {
    let dotted = format!(".{name}");
    let renamed =
        RENAMED.iter().find_map(|(old, new)| Some(format!("{}{new}", dotted.strip_suffix(old)?)));
    let name = renamed.unwrap_or(dotted).split_off(1);
    successors(Some(name), |name| Some(name.split_once('.')?.1.to_owned())).take(LONGEST_PREFIX + 1)
}
