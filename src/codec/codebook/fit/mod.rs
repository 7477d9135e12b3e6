//! Finding the centres: a fine histogram, the bounded-PDF start, Lloyd's iteration, regrouping.

mod grid;
mod histogram;
mod lloyd;
mod overview;
mod points;
mod regroup;
mod start;

pub(super) use grid::{Grid, Located};
pub(super) use overview::{Overview, blocks};
use points::Points;

use super::Settings;
use crate::codec::{EncodeError, Importance, Input};
use crate::common::source::Memory;
use crate::simd::StandardFloats;
use crate::tensor::Layout;
use crate::{Dtype, Error, Progress, Result};

/// Lloyd's iteration ends when a step lowers the error by less than this share.
const SETTLED: f64 = 1e-5;

/// What k-means made of some weights. Its errors are sums of squares, measured on a histogram
/// fine enough to give SQNR within about 0.01 dB.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Clustering {
    /// The bounded-PDF start.
    pub start: Vec<f64>,
    /// The final centres, rising. There are fewer than asked for only if more would be no use.
    pub centres: Vec<f64>,
    /// The number of weights that go to each centre.
    pub counts: Vec<u64>,
    /// Steps of Lloyd's iteration. Without regrouping it runs until one lowers the error by less
    /// than 1 part in 100,000.
    pub iterations: u32,
    /// Whether it did so within the limit of 10,000 steps.
    pub converged: bool,
    /// The sum of the squares of the weights.
    pub signal: f64,
    /// The error with the start as the codebook.
    pub start_error: f64,
    /// The error with the final centres.
    pub error: f64,
}

impl Clustering {
    /// The final SQNR, in decibels.
    pub fn sqnr(&self) -> f64 {
        10.0 * (self.signal / self.error).log10()
    }
}

/// Runs the codebook codec's k-means on `values` and says how it went.
///
/// ```
/// let values: Vec<f32> = (0..10_000).map(|i| (i as f32).sin()).collect();
/// let settings = dusq::CodebookSettings { clusters: 16, regroup: false, ..Default::default() };
/// let found = dusq::cluster(&values, &settings)?;
/// assert!(found.error < found.start_error && found.sqnr() > 25.0);
/// # Ok::<(), dusq::Error>(())
/// ```
pub fn cluster(values: &[f32], settings: &Settings) -> Result<Clustering> {
    let _mode = StandardFloats::enter();
    settings.check()?;
    let len = values.len() as u64;
    let input = Input {
        layout: Layout { dtype: Dtype::F32, len, row_len: len },
        source: &Memory(bytemuck::cast_slice::<_, u8>(values)),
        progress: &Progress::default(),
    };
    match cluster_each(&input, &[*settings]) {
        Ok(mut found) => Ok(found.remove(0)),
        Err(EncodeError::Unfit) => {
            Err(Error::InvalidArgument("k-means needs one or more values, all finite".into()))
        }
        Err(EncodeError::Failed(error)) => Err(error),
    }
}

/// As [`cluster`], from several starts, with one histogram of the tensor for all of them.
pub(crate) fn cluster_each(
    input: &Input<'_>,
    starts: &[Settings],
) -> Result<Vec<Clustering>, EncodeError> {
    let finest = starts.iter().max_by_key(|start| (!start.regroup, start.clusters));
    let overview = Overview::new(input, finest.unwrap_or(&Settings::default()))?;
    let points = overview.points(input, None)?;
    let middle = overview.grid.middle();
    let placed = |distances: &[f64]| distances.iter().map(|distance| middle + distance).collect();
    let describe = |Solution { start, cuts, iterations, converged }| Clustering {
        start: placed(&start),
        centres: placed(&points.means(&cuts)),
        counts: cuts.windows(2).map(|run| points.moments(run[0], run[1]).count as u64).collect(),
        iterations,
        converged,
        signal: points.error_about(&[-middle]),
        start_error: points.error_about(&start),
        error: points.total_error(&cuts),
    };
    Ok(starts.iter().map(|settings| describe(solve(&points, settings))).collect())
}

struct Solution {
    start: Vec<f64>,
    cuts: Vec<usize>,
    iterations: u32,
    converged: bool,
}

fn solve(points: &Points, settings: &Settings) -> Solution {
    let Settings { clusters, pdf_factor, upper_bound, regroup, .. } = *settings;
    let start = start::bounded_pdf(points, clusters, pdf_factor, upper_bound);
    let mut cuts = points.nearest(&start);
    // Regrouping needs only a rough answer to work from.
    let tolerance = if regroup { 1e-2 } else { SETTLED };
    let (mut iterations, mut converged) = lloyd::iterate(points, &mut cuts, clusters, tolerance);
    if regroup {
        let mut regrouped = regroup::regroup(points, &cuts, clusters);
        let (more, settled) = lloyd::iterate(points, &mut regrouped, clusters, SETTLED);
        (iterations, converged) = (iterations + more, settled);
        if points.total_error(&regrouped) < points.total_error(&cuts) {
            cuts = regrouped;
        }
    }
    Solution { start, cuts, iterations, converged }
}

impl Overview {
    /// The rising centres for a tensor with more distinct values than clusters.
    pub fn centres(
        &self,
        input: &Input<'_>,
        settings: &Settings,
        importance: Option<&Importance>,
    ) -> Result<Vec<f32>> {
        let points = self.points(input, importance)?;
        let mut centres = points.means(&solve(&points, settings).cuts);
        let middle = self.grid.middle();
        let (low, high) = self.extent.range();
        let zero = -middle;
        if settings.regroup && settings.clusters >= 32 && low <= 0.0 && high >= 0.0 {
            pin(&points, &mut centres, zero, 50, 0.03);
        } else if self.extent.zeros > input.layout.len / 1000 {
            pin(&points, &mut centres, zero, if settings.regroup { 50 } else { 0 }, 0.009);
        }
        Ok(centres.iter().map(|distance| ((middle + distance) as f32).clamp(low, high)).collect())
    }
}

/// Moves the nearest centre onto `zero` and lets the others settle for up to `steps`, unless that
/// adds more than the share `allowed` to the error. Pruned weights then stay pruned, and a dead
/// channel gains no offset for its batch norm to amplify.
fn pin(points: &Points, centres: &mut Vec<f64>, zero: f64, steps: usize, allowed: f64) {
    let mut cuts = points.nearest(centres);
    let before = points.error_between(&cuts, centres);
    let nearest = centres.windows(2).take_while(|pair| pair[0].midpoint(pair[1]) < zero).count();
    let mut pinned = centres.clone();
    pinned[nearest] = zero;
    points.follow(&pinned, &mut cuts);
    let mut error = points.error_between(&cuts, &pinned);
    for _ in 0..steps {
        if error <= 1.001 * before {
            break;
        }
        for (at, run) in cuts.windows(2).enumerate() {
            if at != nearest && run[0] < run[1] {
                pinned[at] = points.mean(run[0], run[1]);
            }
        }
        points.follow(&pinned, &mut cuts);
        let last = std::mem::replace(&mut error, points.error_between(&cuts, &pinned));
        if last - error <= SETTLED * error {
            break;
        }
    }
    if error <= (1.0 + allowed) * before {
        *centres = pinned;
    }
}
