//! What the streams will cost, before any is written.

use std::ops::Range;

use super::request::{Coding, Goal, Request};
use super::steps::Steps;
use super::trial::{self, Cost};
use super::{Choice, DEFAULT_LEVEL, Plan, size};
use crate::codec::uniform::Estimator;
use crate::codec::{Distortion, Method};
use crate::{Codec, Result, parallel};

/// What one item will be stored as.
#[derive(Clone, Copy)]
pub(crate) struct Forecast {
    pub codec: Codec,
    pub delta: bool,
    pub cost: Cost,
}

/// Every item's cost at any level, from one pass over the weights.
pub(super) struct Survey(Vec<(Forecast, Option<Curve>)>);

/// The size of an item whose steps follow the level.
struct Curve {
    estimator: Estimator,
    /// Without their factors, which the estimator has taken in.
    steps: Steps,
    coding: Coding,
    len: f64,
}

impl Curve {
    fn bytes(&self, level: f64) -> f64 {
        let bits = |_| self.estimator.at(self.steps.step(self.coding, level)).bits;
        self.steps.rough_bits(level).map_or(f64::INFINITY, bits) * self.len / 8.0
    }
}

impl Survey {
    pub(super) fn ids(&self) -> Range<usize> {
        0..self.0.len()
    }

    /// Whether the size of item `id` follows the level.
    pub(super) fn is_free(&self, id: usize) -> bool {
        self.0[id].1.is_some()
    }

    /// The forecast for item `id` at `level`, without its error if it is free.
    pub(super) fn forecast(&self, id: usize, level: f64) -> Forecast {
        let (exact, ref curve) = self.0[id];
        let lossy = curve.as_ref().map(|curve| curve.bytes(level));
        lossy.filter(|&bytes| bytes < exact.cost.bytes).map_or(exact, |bytes| Forecast {
            codec: Codec::Uniform,
            cost: Cost { bytes, ..Cost::default() },
            ..exact
        })
    }

    /// The size of these items' streams at `level`.
    pub(super) fn bytes(&self, ids: impl Iterator<Item = usize>, level: f64) -> f64 {
        ids.map(|id| self.forecast(id, level).cost.bytes).sum()
    }
}

impl Plan<'_> {
    pub(super) fn survey(&self) -> Result<Survey> {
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
            let delta = self.entries[id].delta;
            let bytes = trial::sampled_lossless(&self.items[id], delta, self.progress)?;
            let cost = Cost { bytes, ..Cost::default() };
            Ok((Forecast { codec: Codec::Lossless, delta, cost }, curve))
        })
        .map(Survey)
    }

    /// Every item's forecast at `level`.
    pub fn forecasts(&self, level: f64) -> Result<Vec<Forecast>> {
        self.for_each_item(|id| self.forecast(id, level))
    }

    /// The level at which item `id` takes `bits` a weight.
    pub(super) fn level_for_bits(&self, id: usize, coding: Coding, bits: f64) -> Result<f64> {
        let level = |curve: Curve| size::solve(|level| curve.bytes(level), bits * curve.len / 8.0);
        Ok(self.curve(id, coding)?.map_or(DEFAULT_LEVEL, level))
    }

    fn for_each_item<T: Send>(&self, f: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        self.progress.start(self.items.iter().map(|item| item.layout.size()).sum());
        parallel::map((0..self.items.len()).collect(), |id| {
            let result = f(id)?;
            self.progress.advance(self.items[id].layout.size()).map(|()| result)
        })
    }

    fn curve(&self, id: usize, coding: Coding) -> Result<Option<Curve>> {
        let (item, delta) = (&self.items[id], self.entries[id].delta);
        let Some(steps) = self.steps(id)? else { return Ok(None) };
        let settings = steps.settings(coding, DEFAULT_LEVEL);
        let steps = Steps { row_factors: None, column_factors: None, ..steps };
        let estimator = trial::estimator(item, delta, &settings, self.progress)?;
        Ok(estimator.map(|estimator| Curve {
            estimator,
            steps,
            coding,
            len: item.layout.len as f64,
        }))
    }

    fn forecast(&self, id: usize, level: f64) -> Result<Forecast> {
        let (item, Choice { method, delta }) = (&self.items[id], self.choice(id, level)?);
        let len = item.layout.len as f64;
        let cost = match &method {
            Method::Lossless => None,
            Method::Uniform(settings) => trial::estimator(item, delta, settings, self.progress)?
                .map(|estimator| {
                    let estimate = estimator.at(settings.step);
                    let distortion = Distortion { signal: 0.0, noise: estimate.mse * len };
                    Cost { bytes: estimate.bits * len / 8.0, distortion }
                }),
            _ => trial::encode(&method, &item.view(method.codec(), delta).input(self.progress))?,
        };
        let Some(mut cost) = cost else {
            let cost = trial::lossless(item, delta, self.progress)?;
            return Ok(Forecast { codec: Codec::Lossless, delta, cost });
        };
        cost.distortion.signal = item.power(false, self.progress)? * len;
        Ok(Forecast { codec: method.codec(), delta, cost })
    }
}
