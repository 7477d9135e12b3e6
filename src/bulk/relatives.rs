//! Which models are stored as deltas, and on which.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::common::source::Memory;
use crate::delta::{Matcher, sample, saved_bits};
use crate::tensor::manifest::{FileEntry, Part};
use crate::threads::parallel;
use crate::{Checkpoint, Progress, Result};

/// Restoring a model decodes this many deltas at most, and losing an archive loses all below it.
const LONGEST_CHAIN: usize = 3;
/// A model's largest tensors stand for it.
const MOST_COMPARED: usize = 128;
/// A base has to be close to this share of a model's weights.
const RELATED: f64 = 0.25;

/// A model's list of tensors, with a sample in place of each one's values.
pub(super) struct Sketch {
    samples: Checkpoint<'static>,
    /// The numbers of the largest tensors' files and parts.
    compared: Vec<(usize, usize)>,
}

impl Sketch {
    pub fn new(model: &Checkpoint<'_>, progress: &Progress) -> Result<Self> {
        let mut samples = Checkpoint { manifest: model.manifest.clone(), ..Checkpoint::default() };
        let mut compared = Vec::new();
        for (file, entry) in model.manifest.files.iter().enumerate() {
            for id in entry.parts.clone() {
                progress.check()?;
                let values = sample(model.base_tensor(id))?;
                compared.extend((!values.is_empty()).then_some((file, id)));
                samples.sources.push(Arc::new(Memory(values)));
            }
        }
        compared.sort_by_key(|&(_, id)| Reverse(model.manifest.parts[id].len()));
        compared.truncate(MOST_COMPARED);
        Ok(Self { samples, compared })
    }

    fn tensors(&self) -> impl Iterator<Item = (usize, &FileEntry, &Part)> {
        let manifest = &self.samples.manifest;
        self.compared.iter().map(|&(file, id)| (id, &manifest.files[file], &manifest.parts[id]))
    }

    /// The bits a weight that this base would save; 0 if it is no relative.
    fn saving(&self, base: &Matcher<'_>) -> Result<f32> {
        let (mut weights, mut close, mut saved) = (0.0, 0.0, 0.0);
        for (id, file, part) in self.tensors() {
            weights += part.len() as f64;
            let Some(other) = base.find(file, part) else { continue };
            let [own, others] =
                [&*self.samples.sources[id], other.source].map(|s| s.read(0..s.len()));
            let bits = saved_bits(&own?, &others?);
            let shared = if bits > 0.0 { part.len().min(other.part.len()) as f64 } else { 0.0 };
            (close, saved) = (close + shared, saved + shared * bits);
        }
        Ok(if close > RELATED * weights { (saved / weights) as f32 } else { 0.0 })
    }
}

/// A model's place in a family.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    /// The number of its base.
    pub base: Option<usize>,
    pub depth: usize,
}

/// The places of the models. One that comes with a depth is stored already, and stays as it is.
///
/// The model that would save the others most is stored whole. Then, for as long as any has a
/// relative among those that are placed, the closest such pair is joined; and so on, family by family.
pub(super) fn arrange(models: &[(Sketch, Option<usize>)]) -> Result<Vec<Place>> {
    let savings = parallel::map(models.iter().enumerate().collect(), |(at, (base, _))| {
        let base = Matcher::new(&base.samples);
        let savings = models.iter().enumerate().map(|(other, (model, depth))| {
            if other == at || depth.is_some() { Ok(0.0) } else { model.saving(&base) }
        });
        savings.collect::<Result<Vec<_>>>()
    })?;
    let worth: Vec<f32> = savings.iter().map(|saved| saved.iter().sum()).collect();

    let mut places = vec![Place::default(); models.len()];
    let (mut stored, mut waiting): (Vec<_>, Vec<_>) =
        (0..models.len()).partition(|&at| models[at].1.is_some());
    stored.iter().for_each(|&at| places[at].depth = models[at].1.unwrap_or_default());
    let mut offers = vec![0.0; models.len()];
    loop {
        for base in stored.drain(..) {
            let depth = places[base].depth + 1;
            for &at in waiting.iter().filter(|_| depth <= LONGEST_CHAIN) {
                if savings[base][at] > offers[at] {
                    (offers[at], places[at]) =
                        (savings[base][at], Place { base: Some(base), depth });
                }
            }
        }
        let merit = if waiting.iter().any(|&at| offers[at] > 0.0) { &offers } else { &worth };
        // Among equals, the first that was given.
        let next = waiting.iter().copied().min_by(|&a, &b| merit[b].total_cmp(&merit[a]));
        let Some(next) = next else { return Ok(places) };
        waiting.retain(|&at| at != next);
        stored.push(next);
    }
}
