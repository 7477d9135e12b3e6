//! Finding identical parts, such as tied embeddings, while reading as little as possible.

use std::collections::HashMap;

use crate::codec::Input;
use crate::delta::hash;
use crate::threads::parallel;
use crate::{Checkpoint, Progress, Result};

/// Values from the middle of a part, which tell nearly all parts of one shape apart.
const GLANCE: u64 = 64;

/// For each part, the number of the first that is identical to it, which may be its own.
pub(super) fn originals(checkpoint: &Checkpoint<'_>, progress: &Progress) -> Result<Vec<usize>> {
    let parts = &checkpoint.manifest.parts;
    let mut originals: Vec<_> = (0..parts.len()).collect();
    if parts.len() < 2 {
        return Ok(originals);
    }
    let inputs =
        parts.iter().zip(&checkpoint.sources).enumerate().filter_map(|(id, (part, source))| {
            Some((id, Input { layout: part.layout()?, source: &**source, progress }))
        });
    let kind = |id: usize| (parts[id].is_tensor, parts[id].dtype, &parts[id].shape);

    let alike = shared(inputs.map(|(id, input)| (kind(id), (id, input))));
    let alike = shared(parallel::map(alike.concat(), |(id, input)| {
        let start = input.layout.len.saturating_sub(GLANCE) / 2;
        Ok((
            (kind(id), hash(&input.read(start..input.layout.len.min(start + GLANCE))?)),
            (id, input),
        ))
    })?);
    let alike = shared(parallel::map(alike.concat(), |(id, input)| {
        let mut hashes = Vec::new();
        input.scan(|_, values| hash(values), |hash| hashes.push(hash))?;
        Ok(((kind(id), hashes), (id, input)))
    })?);

    // Equal hashes are not proof.
    let pairs = alike.iter().flat_map(|group| group[1..].iter().map(|copy| (group[0], *copy)));
    let confirmed = parallel::map(pairs.collect(), |((first, original), (id, copy))| {
        let chunks = (0..copy.layout.chunk_count()).map(|chunk| copy.layout.chunk(chunk));
        let equal = parallel::map(chunks.collect(), |chunk| {
            Ok(*original.read(chunk.clone())? == *copy.read(chunk)?)
        })?;
        Ok((id, if equal.contains(&false) { id } else { first }))
    })?;
    confirmed.into_iter().for_each(|(id, original)| originals[id] = original);
    Ok(originals)
}

/// The groups of two or more values that share a key. Each keeps its order.
fn shared<K: Eq + std::hash::Hash, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<Vec<V>> {
    let mut groups = HashMap::<K, Vec<V>>::new();
    pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups.into_values().filter(|group| group.len() > 1).collect()
}
