//! Which damaged files stop the work: weights that have no sound copy beside them.

use std::collections::HashSet;

use super::models::Models;
use super::{Candidate, Outcome};
use crate::formats::pieces::plain;
use crate::formats::read::names::family;
use crate::formats::read::{Input, refuse};
use crate::formats::{Name, ShardIndex};
use crate::tensor::manifest::FileKind;
use crate::{Error, Result};

/// Marks each shard index as damaged that cannot be parsed, or whose shards are not all there.
pub(super) fn check_indexes(candidates: &mut [Candidate<'_>], excluded: &[String]) -> Result<()> {
    let present = candidates.iter().map(|candidate| candidate.input.relative.clone());
    let present = present.chain(excluded.iter().map(|path| path.as_bytes().to_vec())).collect();
    let read = candidates.iter().filter(|candidate| matches!(candidate.outcome, Outcome::Read(_)));
    let with_weights: HashSet<_> =
        read.map(|candidate| candidate.input.name.folder.clone()).collect();
    for Candidate { input, outcome, .. } in
        candidates.iter_mut().filter(|one| one.input.name.is_index && !one.is_private)
    {
        match check_index(input, &present, with_weights.contains(&input.name.folder)) {
            Err(Error::Checkpoint { reason, .. }) => {
                *outcome = Outcome::Damaged(refuse(&input.path, reason))
            }
            checked => checked?,
        }
    }
    Ok(())
}

fn check_index(input: &Input<'_>, present: &HashSet<Vec<u8>>, has_weights: bool) -> Result<()> {
    let file = input.file(FileKind::Plain, vec![plain(input.source.clone())]);
    let Some(index) = ShardIndex::read(&file)? else { return Ok(()) };
    let shards = index.shards();
    let missing: Vec<_> = shards.iter().filter(|&shard| !present.contains(shard)).collect();
    // A download of one format or variant often brings the indexes of the others.
    let is_stray = missing.len() == shards.len() && has_weights;
    let Some(shard) = missing.first().filter(|_| !is_stray) else { return Ok(()) };
    let (shard, missing, count) = (String::from_utf8_lossy(shard), missing.len(), shards.len());
    Err(refuse(&input.path, format!("the shard {shard:?} is missing ({missing} of {count} are)")))
}

/// The shards of one model in one format and variant, with their index.
pub(super) fn set_of(name: &Name) -> (&[u8], &str, &str) {
    (&name.folder, &name.stem, &name.extension)
}

/// The sets of which a file is damaged.
pub(super) fn damaged_sets<'a>(
    candidates: &'a [Candidate<'_>],
) -> HashSet<(&'a [u8], &'a str, &'a str)> {
    let damaged = candidates.iter().filter(|one| matches!(one.outcome, Outcome::Damaged(_)));
    damaged.map(|candidate| set_of(&candidate.input.name)).collect()
}

/// The first damaged file that stops the work, by its number.
pub(super) fn first_fatal(candidates: &[Candidate<'_>]) -> Option<usize> {
    let (damaged, mut sound, mut families) =
        (damaged_sets(candidates), Models::default(), HashSet::new());
    let family_of = |name: &Name| (name.folder.clone(), family(&name.converted_stem()).to_owned());
    for Candidate { input: Input { name, .. }, outcome, .. } in candidates {
        if matches!(outcome, Outcome::Read(_)) && !damaged.contains(&set_of(name)) {
            sound.add(name);
            // A variant, such as `model.fp16.safetensors`, is a copy too.
            families.extend(name.has_usual_stem().then(|| family_of(name)));
        }
    }
    candidates.iter().position(|Candidate { input: Input { name, .. }, outcome, .. }| {
        let has_a_copy = sound.is_copied_by(name) || families.contains(&family_of(name));
        matches!(outcome, Outcome::Damaged(_))
            && name.is_weights()
            && !name.is_training_state()
            && !has_a_copy
    })
}
