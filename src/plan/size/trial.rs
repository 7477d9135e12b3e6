//! Finding out what a method costs, by running it or its estimator, without keeping the bytes.

use std::sync::OnceLock;

use crate::codec::{
    Distortion, EncodeError, Encoder, Estimator, Input, Method, Stepping, fitting, lossless,
};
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
const FEW_BITS: f64 = 3.0;
/// Below this many bits a weight, much of a tensor's size lies in the few values that a sample misses.
pub(super) const FEWEST_ESTIMATED_BITS: f64 = 1.0;
/// The chunks on which a delta's framing is measured.
const FRAMING_CHUNKS: usize = 4;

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
    framing: OnceLock<f64>,
    on_grid: OnceLock<Option<f64>>,
}

impl<'a> Trial<'a> {
    pub fn new(item: &'a Item<'a>, delta: bool, progress: &'a Progress) -> Self {
        Self {
            item,
            delta,
            progress,
            estimator: OnceLock::new(),
            framing: OnceLock::new(),
            on_grid: OnceLock::new(),
        }
    }

    pub fn floats(&self) -> View<'a> {
        self.item.floats(self.delta)
    }

    pub fn bits(&self) -> View<'a> {
        self.item.bits(self.delta)
    }

    /// What encoding it costs, judged on one chunk in `stride`, or `None` if the values are unfit.
    pub fn encode(&self, method: &Method, stride: usize) -> Result<Option<Cost>> {
        let view = self.item.view(method.codec(), self.delta);
        let Some(encoder) = fitting(method.fit(&view.input(self.progress)))? else {
            return Ok(None);
        };
        self.run(&view, &*encoder, stride)
    }

    /// The bytes that a lossy delta needs beside its codec's: for its base's hashes and its zeros.
    pub fn framing(&self) -> Result<f64> {
        if !self.delta {
            return Ok(0.0);
        }
        let stride = self.item.layout.chunk_count().div_ceil(FRAMING_CHUNKS);
        let measure = || self.run(&self.floats(), &Silent, stride);
        match self.framing.get() {
            Some(&bytes) => Ok(bytes),
            None => {
                measure().map(|cost| *self.framing.get_or_init(|| cost.unwrap_or_default().bytes))
            }
        }
    }

    fn run(&self, view: &View<'_>, encoder: &dyn Encoder, stride: usize) -> Result<Option<Cost>> {
        let layout = self.item.layout;
        let chunks = (stride / 2..layout.chunk_count()).step_by(stride);
        let chunks: Vec<_> = chunks.map(|index| layout.chunk(index)).collect();
        let tried: u64 = chunks.iter().map(|chunk| chunk.end - chunk.start).sum();
        let coded = parallel::map(chunks, |chunk| {
            self.progress.check()?;
            let mut bytes = Vec::new();
            let distortion = fitting(view.encode(encoder, chunk, &mut bytes))?;
            Ok(distortion.map(|distortion| (bytes.len() as f64, distortion)))
        })?;
        let coded: Option<(Vec<_>, Vec<_>)> = coded.into_iter().collect();
        Ok(coded.map(|(sizes, distortions)| Cost {
            bytes: encoder.head().len() as f64
                + sizes.iter().sum::<f64>() * (layout.len as f64 / tried as f64),
            distortion: distortions.into_iter().sum(),
        }))
    }

    pub fn exact(&self) -> Result<Cost> {
        Ok(self.encode(&Method::EXACT, 1)?.unwrap_or_default())
    }

    /// About the exact size in bytes, if the item's own values are on a grid.
    pub fn on_grid(&self) -> Result<Option<f64>> {
        if let Some(&bytes) = self.on_grid.get() {
            return Ok(bytes);
        }
        let bits = lossless::grid_bits(&self.item.bits(false).input(self.progress))?;
        Ok(*self.on_grid.get_or_init(|| bits.map(|bits| bits * self.item.layout.len as f64 / 8.0)))
    }

    /// The exact size in bytes, from a sample unless the item is small.
    pub fn sampled_exact(&self) -> Result<f64> {
        if !self.delta
            && let Some(bytes) = self.on_grid()?
        {
            return Ok(bytes);
        }
        let view = self.bits();
        let input = view.input(self.progress);
        let sample = input.sample_bytes(1024, 16)?;
        let len = (sample.len() / input.layout.dtype.size()) as u64;
        let layout = Layout { len, row_len: len, ..input.layout };
        let (source, mut bytes) = (&Memory(&*sample), Vec::new());
        let encoder = Method::EXACT.fit(&Input { layout, source, ..input });
        fitting(encoder.and_then(|encoder| encoder.encode(0, &sample, &mut bytes)))?;
        Ok(bytes.len() as f64 * input.layout.len as f64 / len as f64)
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
    pub fn exact_is_smaller(&self, stepping: &Stepping, bits: f64) -> Result<bool> {
        self.exact_is_within(bits, || {
            let Some(estimator) = self.estimator(stepping)? else { return Ok(None) };
            let estimate = estimator.at(stepping.step).bits;
            if self.delta && estimate < FEWEST_ESTIMATED_BITS {
                return Ok(self.encode(&stepping.clone().into(), 1)?.map(|cost| cost.bytes));
            }
            Ok(Some(estimate * self.item.layout.len as f64 / 8.0 + self.framing()?))
        })
    }

    /// Whether exact storage takes no more room than `method`.
    pub fn exact_beats(&self, method: &Method) -> Result<bool> {
        let bits = method.most_bits(|| self.item.power(self.delta, self.progress))?;
        self.exact_is_within(bits, || Ok(self.encode(method, 1)?.map(|cost| cost.bytes)))
    }

    /// Whether it takes no more than the `lossy` bytes, which are about `bits` a weight, or `None`
    /// for unfit values. It seldom does, so ever dearer tests are made only while it still might.
    fn exact_is_within(
        &self,
        bits: f64,
        lossy: impl FnOnce() -> Result<Option<f64>>,
    ) -> Result<bool> {
        let view = self.bits();
        let input = view.input(self.progress);
        // A few values are enough to show that it takes more than a few bits.
        let run_len = if bits < FEW_BITS { 4 } else { 64 };
        let glance = input.sample_bytes(run_len, 16)?;
        if lossless::least_bits(input.layout.dtype, &glance) > bits + BOUND_MARGIN
            && (bits < FEW_BITS || self.delta || self.on_grid()?.is_none())
        {
            return Ok(false);
        }
        let bytes = |bits: f64| bits * input.layout.len as f64 / 8.0;
        let at_least = SAMPLE_DISCOUNT * self.sampled_exact()? - bytes(SAMPLE_TABLE_BITS);
        if at_least > bytes(bits + SAMPLE_MARGIN) {
            return Ok(false);
        }
        let Some(lossy) = lossy()? else { return Ok(true) };
        Ok(at_least <= lossy && self.exact()?.bytes <= lossy)
    }
}

/// Writes nothing, so that a chunk holds only what is not the codec's.
struct Silent;

impl Encoder for Silent {
    fn head(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode(&self, _: u64, _: &[u8], _: &mut Vec<u8>) -> Result<Distortion, EncodeError> {
        Ok(Distortion::default())
    }
}
