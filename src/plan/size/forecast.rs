//! What the streams will cost, before any is written.

use std::ops::Range;

use super::solve;
use super::trial::{Cost, FEWEST_ESTIMATED_BITS};
use crate::codec::{Distortion, Estimate, Estimator};
use crate::options::{Coding, Goal, Request};
use crate::plan::steps::Steps;
use crate::plan::{Choice, DEFAULT_LEVEL, Plan};
use crate::threads::parallel;
use crate::{Codec, Result};

/// One chunk in this many is encoded to correct an estimate.
const PROBE_STRIDE: usize = 16;
/// A larger correction more likely means that those chunks are unlike the others.
const PLAUSIBLE: Range<f64> = 0.96..1.04;

/// What one item will be stored as.
#[derive(Clone, Copy)]
pub(crate) struct Forecast {
    pub codec: Codec,
    pub delta: bool,
    pub cost: Cost,
}

/// Every item's cost at any level, from one pass over the weights.
pub(crate) struct Sizes<'a>(Vec<(Forecast, Option<Curve<'a>>)>);

/// The size of an item whose steps follow the level.
struct Curve<'a> {
    estimator: &'a Estimator,
    /// Without their factors, which the estimator has taken in.
    steps: Steps,
    coding: Coding,
    /// The bytes that each estimated bit a weight stands for.
    bytes_per_bit: f64,
    /// The bytes that do not depend on the level.
    framing: f64,
}

impl Curve<'_> {
    fn bytes(&self, level: f64) -> f64 {
        let bits = |_| self.estimator.at(self.steps.step(self.coding, level)).bits;
        self.steps.rough_bits(level).map_or(f64::INFINITY, bits) * self.bytes_per_bit + self.framing
    }
}

impl Sizes<'_> {
    pub fn ids(&self) -> Range<usize> {
        0..self.0.len()
    }

    /// Whether the size of item `id` follows the level.
    pub fn is_free(&self, id: usize) -> bool {
        self.0[id].1.is_some()
    }

    /// The forecast for item `id` at `level`, without its error if it is free.
    pub fn forecast(&self, id: usize, level: f64) -> Forecast {
        let (exact, ref curve) = self.0[id];
        let lossy = curve.as_ref().map(|curve| curve.bytes(level));
        lossy.filter(|&bytes| bytes < exact.cost.bytes).map_or(exact, |bytes| Forecast {
            codec: Codec::STEPPED,
            cost: Cost { bytes, ..Cost::default() },
            ..exact
        })
    }

    /// The size of these items' streams at `level`.
    pub fn bytes(&self, ids: impl Iterator<Item = usize>, level: f64) -> f64 {
        ids.map(|id| self.forecast(id, level).cost.bytes).sum()
    }
}

impl Plan<'_> {
    pub fn sizes(&self) -> Result<Sizes<'_>> {
        self.for_each_item(|id| {
            let curve = match self.entries[id].request {
                Request::Planned(Goal::ShareOfSize, coding) if !self.is_settled(id)? => {
                    self.curve(id, coding)?
                }
                _ => None,
            };
            if curve.is_none() {
                return Ok((self.forecast(id, DEFAULT_LEVEL)?, None));
            }
            let trial = &self.entries[id].trial;
            let cost = Cost { bytes: trial.sampled_exact()? + trial.framing()?, ..Cost::default() };
            Ok((Forecast { codec: Codec::EXACT, delta: trial.delta, cost }, curve))
        })
        .map(Sizes)
    }

    /// Corrects the curve of a tensor that has most of the bytes at `level`. The others could not
    /// make up for its error, so the archive would have to be written twice. Returns whether it did.
    pub fn probe(&self, sizes: &mut Sizes<'_>, level: f64) -> Result<bool> {
        let half = sizes.bytes(sizes.ids(), level) / 2.0;
        for (id, (_, curve)) in sizes.0.iter_mut().enumerate() {
            if let Some(curve) = curve
                && self.items[id].layout.chunk_count() >= PROBE_STRIDE
                && let estimate = curve.bytes(level)
                && estimate > half
                && let method = self.choice(id, level)?.method
                && method.is_lossy()
                && let Some(cost) = self.entries[id].trial.encode(&method, PROBE_STRIDE)?
                && PLAUSIBLE.contains(&(cost.bytes / estimate))
            {
                curve.bytes_per_bit *= cost.bytes / estimate;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Every item's forecast at `level`.
    pub fn forecasts(&self, level: f64) -> Result<Vec<Forecast>> {
        self.for_each_item(|id| self.forecast(id, level))
    }

    /// The level at which item `id` takes `bits` a weight.
    pub(in crate::plan) fn level_for_bits(
        &self,
        id: usize,
        coding: Coding,
        bits: f64,
    ) -> Result<f64> {
        let level =
            |curve: Curve<'_>| solve(|level| curve.bytes(level), bits * curve.bytes_per_bit);
        Ok(self.curve(id, coding)?.map_or(DEFAULT_LEVEL, level))
    }

    fn for_each_item<T: Send>(&self, f: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        self.progress.start(self.items.iter().map(|item| item.layout.size()).sum());
        parallel::map((0..self.items.len()).collect(), |id| {
            let result = f(id)?;
            self.progress.advance(self.items[id].layout.size()).map(|()| result)
        })
    }

    fn curve(&self, id: usize, coding: Coding) -> Result<Option<Curve<'_>>> {
        let Some(steps) = self.steps(id)? else { return Ok(None) };
        let stepping = steps.at(coding, DEFAULT_LEVEL);
        let (estimator, len) =
            (self.entries[id].trial.estimator(&stepping)?, self.items[id].layout.len);
        let framing = self.entries[id].trial.framing()?;
        Ok(estimator.map(|estimator| Curve {
            framing,
            estimator,
            steps: steps.overall(),
            coding,
            bytes_per_bit: len as f64 / 8.0,
        }))
    }

    fn forecast(&self, id: usize, level: f64) -> Result<Forecast> {
        let (trial, Choice { method, delta }) = (&self.entries[id].trial, self.choice(id, level)?);
        let len = trial.item.layout.len as f64;
        let estimate = match method.stepping() {
            Some(stepping) => trial.estimator(stepping)?.map(|it| it.at(stepping.step)),
            None => None,
        };
        let cost = match estimate.filter(|estimate| estimate.bits >= FEWEST_ESTIMATED_BITS) {
            Some(Estimate { bits, mse }) => {
                let distortion = Distortion { signal: 0.0, noise: mse * len };
                Some(Cost { bytes: bits * len / 8.0 + trial.framing()?, distortion })
            }
            None if !method.is_lossy() => None,
            None => trial.encode(&method, 1)?,
        };
        let Some(mut cost) = cost else {
            return Ok(Forecast { codec: Codec::EXACT, delta, cost: trial.exact()? });
        };
        cost.distortion.signal = trial.item.power(false, self.progress)? * len;
        Ok(Forecast { codec: method.codec(), delta, cost })
    }
}
