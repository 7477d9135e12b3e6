//! Estimating the SQNR of a tensor's bulk, without decoding it.

use crate::codec::{Distortion, Stepping};
use crate::plan::Choice;
use crate::plan::items::Item;
use crate::tensor::bulk::Bulk;
use crate::{Progress, Result};

const RUN: usize = 8;
const RUNS: usize = 32;

/// Values of the bulk. The encoder tells the tensor's mean error, and the steps how it is shared.
pub(super) struct BulkSample(Vec<Sampled>);

struct Sampled {
    signal: f64,
    /// Its squared error, over the tensor's mean.
    share: f64,
    /// Its squared error if it becomes zero, where it cannot fare worse.
    most_noise: f64,
}

impl BulkSample {
    pub fn new(item: &Item<'_>, choice: &Choice, progress: &Progress) -> Result<Self> {
        let view = item.floats(false);
        let input = view.input(progress);
        let values = input.sample(RUN, RUNS)?;
        let (bulk, stepping) =
            (Bulk::of(item.part(), values.iter().copied()), choice.method.stepping());
        let share = stepping.map(|stepping| error_shares(stepping, input.layout.row_len));
        let mut sampled = Vec::with_capacity(values.len());
        for (run, start) in values.chunks(RUN).zip(input.sample_starts(RUN, RUNS)) {
            for (value, place) in run.iter().copied().map(f64::from).zip(start..) {
                sampled.extend(bulk.distance(value).map(|distance| Sampled {
                    signal: distance * distance,
                    share: share.as_ref().map_or(1.0, |share| share(place)),
                    most_noise: if share.is_some() && !choice.delta {
                        value * value
                    } else {
                        f64::MAX
                    },
                }));
            }
        }
        Ok(Self(sampled))
    }

    /// In decibels, given the tensor's mean squared error.
    pub fn sqnr(&self, mean_noise: f64) -> Option<f64> {
        let each = self.0.iter().map(|sampled| Distortion {
            signal: sampled.signal,
            noise: sampled.most_noise.min(sampled.share * mean_noise),
        });
        each.sum::<Distortion>().sqnr()
    }
}

/// The squared step at each place, over the mean of those.
fn error_shares(stepping: &Stepping, row_len: u64) -> impl Fn(u64) -> f64 {
    let square = |factor: &f32| f64::from(*factor) * f64::from(*factor);
    let sides = [&stepping.row_factors, &stepping.column_factors].map(|factors| {
        let factors = factors.as_deref().unwrap_or(&[1.0]);
        (factors, factors.iter().map(square).sum::<f64>() / factors.len() as f64)
    });
    move |place| {
        let share = |(factors, mean): (&[f32], f64), line: u64| {
            factors.get(line as usize).map_or(1.0, square) / mean
        };
        share(sides[0], place / row_len) * share(sides[1], place % row_len)
    }
}
