//! Choosing among the models of a base that holds several.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::closeness::{sample, saved_bits};
use super::{BaseTensor, Matcher};
use crate::tensor::manifest::{FileEntry, Manifest};
use crate::threads::parallel;
use crate::{Checkpoint, Progress, Result};

/// Tensors of one model that are compared with each rival.
const MOST_COMPARED: usize = 64;

/// The model that each file belongs to: its folder, or itself if names repeat in that folder.
pub(super) struct Models<'a>(HashSet<&'a [u8]>);

impl<'a> Models<'a> {
    pub fn new(manifest: &'a Manifest) -> Self {
        let mut seen = HashSet::new();
        let tensors = manifest.tensors().filter(|(_, file, _)| !file.is_aside);
        let names = tensors.map(|(_, file, part)| (file.folder(), &part.name));
        Self(names.filter(|&name| !seen.insert(name)).map(|(folder, _)| folder).collect())
    }

    pub fn of<'f>(&self, file: &'f FileEntry) -> &'f [u8] {
        if self.0.contains(file.folder()) { &file.path } else { file.folder() }
    }
}

/// By the path of a checkpoint's file, the base's models that lost to a closer one.
pub(super) type Losers<'a> = HashMap<&'a [u8], Arc<HashSet<&'a [u8]>>>;

/// A tensor, with its match in each of several models.
type Contest<'a> = (BaseTensor<'a>, BTreeMap<&'a [u8], BaseTensor<'a>>);

pub(super) fn losers<'a>(
    checkpoint: &'a Checkpoint<'_>,
    matcher: &Matcher<'a>,
    progress: &Progress,
) -> Result<Losers<'a>> {
    let (manifest, models) = (&checkpoint.manifest, Models::new(&checkpoint.manifest));
    let mut contests = BTreeMap::<_, Vec<Contest<'_>>>::new();
    for (id, file, part) in manifest.tensors().filter(|(.., part)| part.dtype.is_float()) {
        let rivals = matcher.rivals(part);
        if rivals.len() > 1 {
            contests.entry(models.of(file)).or_default().push((checkpoint.base_tensor(id), rivals));
        }
    }
    let mut by_model = HashMap::new();
    for (model, contests) in contests {
        by_model.insert(model, Arc::new(beaten(model, contests, progress)?));
    }
    let files = manifest.files.iter();
    Ok(files
        .filter_map(|file| Some((&*file.path, by_model.get(models.of(file))?.clone())))
        .collect())
}

/// The rivals that have a tensor which a closer one has too. The shards of one model share none, so
/// they can all win. If no rival is close, none is beaten, and the names decide.
fn beaten<'a>(
    own_path: &[u8],
    mut contests: Vec<Contest<'a>>,
    progress: &Progress,
) -> Result<HashSet<&'a [u8]>> {
    contests.sort_by_key(|(own, _)| Reverse(own.part.len()));
    let compared = contests.iter().take(MOST_COMPARED).collect();
    let mut totals = BTreeMap::<_, f64>::new();
    for (rival, bits) in parallel::map(compared, |each| savings(each, progress))?.concat() {
        *totals.entry(rival).or_default() += bits;
    }
    let mut ranked: Vec<_> = totals.into_iter().filter(|&(_, bits)| bits > 0.0).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then((a.0 != own_path).cmp(&(b.0 != own_path))));

    let mut beaten = HashSet::new();
    for (rival, _) in ranked {
        if !beaten.contains(rival) {
            let entered = contests.iter().filter(|(_, rivals)| rivals.contains_key(rival));
            beaten.extend(entered.flat_map(|(_, all)| all.keys()).filter(|&&other| other != rival));
        }
    }
    Ok(beaten)
}

/// The bits that each rival would save on one tensor.
fn savings<'a>((own, rivals): &Contest<'a>, progress: &Progress) -> Result<Vec<(&'a [u8], f64)>> {
    let values = sample(*own)?;
    let savings = rivals.iter().map(|(&model, &rival)| {
        progress.check()?;
        let shared = own.part.len().min(rival.part.len());
        Ok((model, shared as f64 * saved_bits(&values, &sample(rival)?)))
    });
    savings.collect()
}
