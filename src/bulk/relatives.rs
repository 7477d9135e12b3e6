//! Which models are stored as deltas, and on which.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::common::source::Memory;
use crate::delta::{Matcher, sample, saved_bits};
use crate::simd::LANES;
use crate::tensor::convert::widen;
use crate::tensor::manifest::{FileEntry, Part};
use crate::tensor::statistics::energy;
use crate::threads::parallel;
use crate::{Checkpoint, Dtype, Progress, Result};

/// Restoring a model decodes this many deltas at most, and losing an archive loses all below it.
const LONGEST_CHAIN: usize = 3;
/// A model's largest tensors stand for it.
const MOST_COMPARED: usize = 128;
/// A base has to be close to this share of a model's weights.
const RELATED: f64 = 0.25;
/// A model is compared with only so many others: those whose outlines are nearest to its own.
const CANDIDATES: usize = 32;

/// The sum of a model's samples, place by place, at a length of 1. It is alike in relatives whatever
/// their tensors' names and order, and two are far quicker to compare than two sketches.
type Outline = [[f32; LANES]; 16];

/// A model's list of tensors, with a sample in place of each one's values.
pub(super) struct Sketch {
    samples: Checkpoint<'static>,
    /// The numbers of the largest tensors' files and parts.
    compared: Vec<(usize, usize)>,
    outline: Outline,
}

impl Sketch {
    pub fn new(model: &Checkpoint<'_>, progress: &Progress) -> Result<Self> {
        let mut samples = Checkpoint { manifest: model.manifest.clone(), ..Checkpoint::default() };
        let (mut compared, mut sum) = (Vec::new(), Outline::default());
        for (file, entry) in model.manifest.files.iter().enumerate() {
            for id in entry.parts.clone() {
                progress.check()?;
                let values = sample(model.base_tensor(id))?;
                compared.extend((!values.is_empty()).then_some((file, id)));
                let weights = model.manifest.parts[id].len() as f64;
                add(&mut sum, &widen(Dtype::F32, &values), weights);
                samples.sources.push(Arc::new(Memory(values)));
            }
        }
        compared.sort_by_key(|&(_, id)| Reverse(model.manifest.parts[id].len()));
        compared.truncate(MOST_COMPARED);
        let mut outline = Outline::default();
        add(&mut outline, sum.as_flattened(), 1.0);
        Ok(Self { samples, compared, outline })
    }

    /// The squared distance between their outlines.
    fn distance(&self, other: &Self) -> f32 {
        let mut sums = [0.0; LANES];
        for (own, other) in self.outline.iter().zip(&other.outline) {
            for (sum, (own, other)) in sums.iter_mut().zip(own.iter().zip(other)) {
                *sum += (own - other) * (own - other);
            }
        }
        sums.iter().sum()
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

/// Adds `values`, scaled to this energy, unless they are all zero or not all finite.
fn add(outline: &mut Outline, values: &[f32], wanted_energy: f64) {
    let gain = (wanted_energy / energy(values)).sqrt();
    if gain.is_normal() {
        let sums = outline.as_flattened_mut().iter_mut().zip(values);
        sums.for_each(|(sum, &value)| *sum += (gain * f64::from(value)) as f32);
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
    let savings = savings(models)?;
    let worth: Vec<f32> =
        savings.iter().map(|saved| saved.iter().fold(0.0, |sum, (_, bits)| sum + bits)).collect();
    let mut places = vec![Place::default(); models.len()];
    let (mut stored, mut waiting): (Vec<_>, Vec<_>) =
        (0..models.len()).partition(|&at| models[at].1.is_some());
    stored.iter().for_each(|&at| places[at].depth = models[at].1.unwrap_or_default());
    let mut offers = vec![0.0; models.len()];
    loop {
        for base in stored.drain(..) {
            let depth = places[base].depth + 1;
            for &(at, bits) in savings[base].iter().filter(|_| depth <= LONGEST_CHAIN) {
                if bits > offers[at] && waiting.binary_search(&at).is_ok() {
                    (offers[at], places[at]) = (bits, Place { base: Some(base), depth });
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

/// For each model, the others that have it as a candidate, each with the bits a weight that it saves.
fn savings(models: &[(Sketch, Option<usize>)]) -> Result<Vec<Vec<(usize, f32)>>> {
    let all = || 0..models.len();
    let may_be_base = |at: usize| models[at].1.is_none_or(|depth| depth < LONGEST_CHAIN);
    let nearest = parallel::map(all().filter(|&at| models[at].1.is_none()).collect(), |at| {
        let others = all().filter(|&other| other != at && may_be_base(other));
        // Distances are never negative, so their bits sort as they do.
        let ranked = |other: usize| (models[at].0.distance(&models[other].0).to_bits(), other);
        let mut others: Vec<_> = others.map(ranked).collect();
        if others.len() > CANDIDATES {
            others.select_nth_unstable(CANDIDATES);
        }
        Ok((at, others.iter().take(CANDIDATES).map(|&(_, other)| other).collect::<Vec<_>>()))
    })?;
    let mut askers = vec![Vec::new(); models.len()];
    for (at, candidates) in nearest {
        candidates.into_iter().for_each(|base| askers[base].push(at));
    }
    parallel::map(models.iter().zip(askers).collect(), |((base, _), askers)| {
        let base = Matcher::new(&base.samples);
        askers.into_iter().map(|at| Ok((at, models[at].0.saving(&base)?))).collect()
    })
}
