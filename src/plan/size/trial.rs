//! Finding out what a method costs, by running it or its estimator, without keeping the bytes.

use std::sync::OnceLock;

use crate::codec::{Distortion, Estimator, Input, Method, Stepping, fitting, lossless};
use crate::common::source::Memory;
use crate::plan::items::{Item, View};
use crate::tensor::Layout;
use crate::threads::parallel;
use crate::{Progress, Result};

/// The bits a weight by which rough figures for a lossy size may be too low: when compared with a
/// bound on the exact size, and with a sample of it.
const BOUND_MARGIN: f64 = 1.5;
const SAMPLE_MARGIN: f64 = 1.0;
/// A sample pays more for its tables than the whole tensor does, by up to this share and these bits.
const SAMPLE_DISCOUNT: f64 = 0.9;
const SAMPLE_TABLE_BITS: f64 = 0.5;

/// The size of a stream's head and chunks, and the error of those that were tried.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub bytes: f64,
    pub distortion: Distortion,
}

/// An item as it will be coded.
pub(in crate::plan) struct Trial<'a> {
    pub item: &'a Item<'a>,
    /// Whether that is as its difference from the base.
    pub delta: bool,
    pub progress: &'a Progress,
    estimator: OnceLock<Option<Box<Estimator>>>,
}

impl<'a> Trial<'a> {
    pub fn new(item: &'a Item<'a>, delta: bool, progress: &'a Progress) -> Self {
        Self { item, delta, progress, estimator: OnceLock::new() }
    }

    pub fn floats(&self) -> View<'a> {
        self.item.floats(self.delta)
    }

    pub fn bits(&self) -> View<'a> {
        self.item.bits(self.delta)
    }

    /// What encoding it costs, judged on one chunk in `stride`, or `None` if the values are unfit.
    pub fn encode(&self, method: &Method, stride: usize) -> Result<Option<Cost>> {
        encode(method, &self.item.view(method.is_lossy(), self.delta).input(self.progress), stride)
    }

    pub fn exact(&self) -> Result<Cost> {
        Ok(self.encode(&Method::EXACT, 1)?.unwrap_or_default())
    }

    /// The exact size in bytes, from a sample unless the item is small.
    pub fn sampled_exact(&self) -> Result<f64> {
        let view = self.bits();
        let input = view.input(self.progress);
        let sample = input.sample_bytes(1024, 16)?;
        let len = (sample.len() / input.layout.dtype.size()) as u64;
        let layout = Layout { len, row_len: len, ..input.layout };
        let cost =
            encode(&Method::EXACT, &Input { layout, source: &Memory(&*sample), ..input }, 1)?;
        Ok(cost.unwrap_or_default().bytes * input.layout.len as f64 / len as f64)
    }

    /// `None` if the values are unfit. It is made once: an item's steps vary only with the level.
    pub fn estimator(&self, stepping: &Stepping) -> Result<Option<&Estimator>> {
        if self.estimator.get().is_none() {
            let made = Estimator::new(&self.floats().input(self.progress), stepping);
            let _ = self.estimator.set(fitting(made)?.map(Box::new));
        }
        Ok(self.estimator.get().and_then(Option::as_deref))
    }

    /// Whether exact storage takes no more room than `stepping`, which gives about `bits` a weight.
    ///
    /// It seldom does, so ever dearer tests are made only while it still might.
    pub fn exact_is_smaller(&self, stepping: &Stepping, bits: f64) -> Result<bool> {
        let view = self.bits();
        let input = view.input(self.progress);
        if lossless::least_bits(input.layout.dtype, &input.sample_bytes(64, 16)?)
            > bits + BOUND_MARGIN
        {
            return Ok(false);
        }
        let bytes = |bits: f64| bits * input.layout.len as f64 / 8.0;
        let at_least = SAMPLE_DISCOUNT * self.sampled_exact()? - bytes(SAMPLE_TABLE_BITS);
        if at_least > bytes(bits + SAMPLE_MARGIN) {
            return Ok(false);
        }
        let Some(estimator) = self.estimator(stepping)? else { return Ok(true) };
        let lossy = bytes(estimator.at(stepping.step).bits);
        Ok(at_least <= lossy && self.exact()?.bytes <= lossy)
    }
}

fn encode(method: &Method, input: &Input<'_>, stride: usize) -> Result<Option<Cost>> {
    let Some(encoder) = fitting(method.fit(input))? else { return Ok(None) };
    let chunks = (stride / 2..input.layout.chunk_count()).step_by(stride);
    let chunks: Vec<_> = chunks.map(|index| input.layout.chunk(index)).collect();
    let tried: u64 = chunks.iter().map(|chunk| chunk.end - chunk.start).sum();
    let coded = parallel::map(chunks, |chunk| {
        input.progress.check()?;
        let mut bytes = Vec::new();
        let distortion = fitting(encoder.encode(chunk.start, &input.read(chunk)?, &mut bytes))?;
        Ok(distortion.map(|distortion| (bytes.len() as f64, distortion)))
    })?;
    let coded: Option<(Vec<_>, Vec<_>)> = coded.into_iter().collect();
    Ok(coded.map(|(sizes, distortions)| Cost {
        bytes: encoder.head().len() as f64
            + sizes.iter().sum::<f64>() * (input.layout.len as f64 / tried as f64),
        distortion: distortions.into_iter().sum(),
    }))
}
