//! Finding the base's counterpart of a tensor.

use std::collections::{BTreeMap, HashMap};
use std::iter::successors;

use super::BaseTensor;
use super::rivals::{self, Losers, Models};
use crate::tensor::manifest::{FileEntry, Part};
use crate::{Checkpoint, Progress, Result};

/// Leading components, such as `base_model.model.`, that one side's names may have.
const LONGEST_PREFIX: usize = 3;
/// A shortened name that this many tensors share, such as `weight`, identifies none.
const MOST_CANDIDATES: usize = 64;

struct Candidate<'a> {
    tensor: BaseTensor<'a>,
    file: &'a FileEntry,
    model: &'a [u8],
    /// Components dropped from its name.
    dropped: usize,
}

pub(crate) struct Matcher<'a> {
    by_name: HashMap<String, Vec<Candidate<'a>>>,
    losers: Losers<'a>,
}

impl<'a> Matcher<'a> {
    pub fn new(base: &'a Checkpoint<'_>) -> Self {
        let (mut by_name, models) = (HashMap::<_, Vec<_>>::new(), Models::new(&base.manifest));
        for (id, file, part) in base.manifest.tensors() {
            let (tensor, model) = (base.base_tensor(id), models.of(file));
            for (dropped, name) in endings(&part.name).enumerate() {
                let candidates = by_name.entry(name).or_default();
                if dropped == 0 || candidates.len() < MOST_CANDIDATES {
                    candidates.push(Candidate { tensor, file, model, dropped });
                }
            }
        }
        Self { by_name, losers: Losers::new() }
    }

    /// If the base holds several models with the same names, uses the closest to `checkpoint`.
    pub fn closest(
        base: &'a Checkpoint<'_>,
        checkpoint: &'a Checkpoint<'_>,
        progress: &Progress,
    ) -> Result<Self> {
        let mut matcher = Self::new(base);
        if base.manifest.files.len() > 1 {
            matcher.losers = rivals::losers(checkpoint, &matcher, progress)?;
        }
        Ok(matcher)
    }

    /// If there was a choice, the path within the base of all that `checkpoint` is matched with.
    pub fn chosen(&self, checkpoint: &Checkpoint<'_>) -> Option<String> {
        let tensors = checkpoint.manifest.tensors().take_while(|_| !self.losers.is_empty());
        let models = tensors.filter_map(|(_, file, part)| Some(self.best(file, part)?.model));
        let paths = models.map(|model| model.split(|&byte| byte == b'/').collect::<Vec<_>>());
        let shared = paths.reduce(|a, b| {
            a.into_iter().zip(b).map_while(|(a, b)| (a == b).then_some(a)).collect()
        });
        let path = String::from_utf8_lossy(&shared?.join(&b'/')).into_owned();
        (!path.is_empty()).then_some(path)
    }

    /// The tensor with the same row shape whose name differs by the shortest prefix, in the same
    /// file or folder if there is a choice. Whether its values are close is for the plan to judge.
    pub fn find(&self, file: &FileEntry, part: &Part) -> Option<BaseTensor<'a>> {
        self.best(file, part).map(|candidate| candidate.tensor)
    }

    fn best(&self, file: &FileEntry, part: &Part) -> Option<&Candidate<'a>> {
        let losers = self.losers.get(&*file.path);
        let candidates = self
            .candidates(part)
            .filter(|(_, candidate)| losers.is_none_or(|losers| !losers.contains(candidate.model)));
        let best = candidates.min_by_key(|&(dropped, candidate)| {
            let other = candidate.file;
            (dropped, candidate.dropped, other.folder() != file.folder(), other.path != file.path)
        });
        best.map(|(_, candidate)| candidate)
    }

    /// Each model's best match.
    pub(super) fn rivals(&self, part: &Part) -> BTreeMap<&'a [u8], BaseTensor<'a>> {
        let mut candidates: Vec<_> = self.candidates(part).collect();
        candidates.sort_by_key(|&(dropped, candidate)| (dropped, candidate.dropped));
        candidates.into_iter().rev().map(|(_, found)| (found.model, found.tensor)).collect()
    }

    /// All that would fit, each with the components dropped from the part's own name.
    fn candidates(&self, part: &Part) -> impl Iterator<Item = (usize, &Candidate<'a>)> {
        let named = endings(&part.name).enumerate().flat_map(|(dropped, name)| {
            self.by_name.get(&name).into_iter().flatten().map(move |found| (dropped, found))
        });
        named.filter(move |&(dropped, candidate)| {
            let other = candidate.tensor.part;
            dropped.min(candidate.dropped) == 0
                && (8..=64).contains(&part.dtype.bits())
                && other.dtype.converts_to(part.dtype)
                && other.len() > 0
                && other.shape.len() == part.shape.len()
                && other.shape.get(1..) == part.shape.get(1..)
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
