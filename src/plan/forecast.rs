//! What the streams will cost, before any is written.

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
pub(crate) struct Survey(Vec<(Forecast, Option<Curve>)>);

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
    /// The size of all streams at `level`.
    pub fn bytes(&self, level: f64) -> f64 {
        self.at(level).map(|forecast| forecast.cost.bytes).sum()
    }

    /// The forecasts at `level`, without the errors of items that share the size.
    pub fn at(&self, level: f64) -> impl Iterator<Item = Forecast> {
        self.0.iter().map(move |(fixed, curve)| {
            let lossy = curve.as_ref().map(|curve| curve.bytes(level));
            lossy.filter(|&bytes| bytes < fixed.cost.bytes).map_or(*fixed, |bytes| Forecast {
                codec: Codec::Uniform,
                cost: Cost { bytes, ..Cost::default() },
                ..*fixed
            })
        })
    }
}

impl Plan<'_> {
    pub fn survey(&self) -> Result<Survey> {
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
