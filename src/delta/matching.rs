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
    folder: &'a [u8],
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
                    candidates.push(Candidate {
                        tensor: base.base_tensor(id),
                        folder: file.folder(),
                        dropped,
                    });
                }
            }
        }
        Self(by_name)
    }

    /// The tensor with the same row shape whose name differs by the shortest prefix, in the same
    /// folder if there is a choice. Whether its values are close is for the plan to judge.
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
            Some(
                candidates
                    .min_by_key(|candidate| (candidate.dropped, candidate.folder != file.folder()))?
                    .tensor,
            )
        })
    }
}

/// A name, then the name without its first component, and so on. Older checkpoints call a norm's
/// parameters gamma and beta, which loaders rename.
fn endings(name: &str) -> impl Iterator<Item = String> {
    let name = match name.rsplit_once('.') {
        Some((module, "gamma")) => format!("{module}.weight"),
        Some((module, "beta")) => format!("{module}.bias"),
        _ => name.to_owned(),
    };
    successors(Some(name), |name| Some(name.split_once('.')?.1.to_owned())).take(LONGEST_PREFIX + 1)
}
