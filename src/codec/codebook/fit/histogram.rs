//! The second pass over a tensor, which leaves a point for each bin that has weights, at their mean.

use std::sync::Mutex;

use super::grid::{Grid, Located};
use super::lloyd::split_worst;
use super::overview::{Overview, blocks};
use super::points::Points;
use crate::Result;
use crate::codec::{Importance, Input};
use crate::common::scratch::Scratch;

/// The sums of a weighted histogram are kept as whole multiples of this.
const WEIGHTED_UNIT: f64 = 1.0 / (1_u64 << 32) as f64;
/// No weight counts for less than this share of the mean, so each still has a centre near it.
const LEAST_IMPORTANCE: f64 = 1e-6;

/// For each bin, the number of its weights and the sum of their places in it. Integer sums come out
/// the same in whatever order the chunks finish.
struct Totals(Mutex<Vec<[u128; 2]>>);

impl Totals {
    fn add(&self, chunk: impl Iterator<Item = [u128; 2]>) {
        let mut totals = self.0.lock().expect("no holder of the lock panics");
        for (total, [count, places]) in totals.iter_mut().zip(chunk) {
            *total = [total[0] + count, total[1] + places];
        }
    }
}

impl Overview {
    pub fn points(&self, input: &Input<'_>, importance: Option<&Importance>) -> Result<Points> {
        let (points, blur) = histogram(input, self.grid, importance)?;
        let mut rough = vec![0, points.values.len()];
        split_worst(&points, &mut rough, self.clusters);
        if blur > points.total_error(&rough) / 32.0 {
            // Weights are crowded somewhere far from the middle, where the bins are wide.
            let (low, high) = self.extent.range();
            let finest = self.grid.finest_from(0, low, high);
            if finest.bins() > 2 * self.grid.bins() {
                return Ok(histogram(input, finest, importance)?.0);
            }
        }
        Ok(points)
    }
}

/// The points, and the squared error that they hide if weights are spread evenly within bins.
fn histogram(
    input: &Input<'_>,
    grid: Grid,
    importance: Option<&Importance>,
) -> Result<(Points, f64)> {
    let totals = Totals(Mutex::new(vec![[0; 2]; grid.bins()]));
    let unit = match importance {
        Some(importance) => weigh(input, grid, importance, &totals).map(|()| WEIGHTED_UNIT)?,
        None => count(input, grid, &totals).map(|()| 1.0)?,
    };
    let totals = totals.0.into_inner().expect("no holder of the lock panics");
    let (mut values, mut counts, mut blur) = (Vec::new(), Vec::new(), 0.0);
    for (bin, &[count, places]) in totals.iter().enumerate().filter(|(_, [count, _])| *count > 0) {
        values.push(grid.distance(bin, places as f64 / count as f64));
        let (count, width) = (unit * count as f64, grid.width(bin));
        counts.push(count);
        blur += (count - 1.0).max(0.0) * width * width / 12.0;
    }
    Ok((Points::new(values, &counts), blur))
}

fn count(input: &Input<'_>, grid: Grid, totals: &Totals) -> Result<()> {
    // A chunk's count and sum of places share one word, so that a weight costs one addition.
    const ONE: u64 = 1 << 44;
    let each = |_, values: &[u8]| {
        let mut bins = Scratch::<u64>::new(grid.bins());
        bins.fill(0);
        let mut located = Located::EMPTY;
        blocks(input.layout.dtype, values, |values| {
            grid.locate(values, &mut located);
            let bins = &mut bins[..];
            for (&bin, &place) in located.bins[..values.len()].iter().zip(&located.places) {
                bins[bin as usize] += ONE + u64::from(place);
            }
        });
        totals.add(bins.iter().map(|bin| [bin / ONE, bin % ONE].map(u128::from)));
    };
    input.scan(each, |()| {})
}

/// As [`count`], but each weight counts as its importance over the mean of those.
fn weigh(input: &Input<'_>, grid: Grid, importance: &Importance, totals: &Totals) -> Result<()> {
    let Importance { rows, columns } = importance;
    let mean = |all: &[f32]| all.iter().copied().map(f64::from).sum::<f64>() / all.len() as f64;
    let scale = 1.0 / (mean(rows) * mean(columns));
    let each = |start: u64, values: &[u8]| {
        let mut bins = Scratch::<[f64; 2]>::new(grid.bins());
        bins.fill([0.0; 2]);
        let row_len = input.layout.row_len;
        let (mut row, mut column) = ((start / row_len) as usize, (start % row_len) as usize);
        let mut located = Located::EMPTY;
        blocks(input.layout.dtype, values, |values| {
            grid.locate(values, &mut located);
            let bins = &mut bins[..];
            for (&bin, &place) in located.bins[..values.len()].iter().zip(&located.places) {
                let weight = (scale * f64::from(rows[row] * columns[column])).max(LEAST_IMPORTANCE);
                let [count, places] = &mut bins[bin as usize];
                (*count, *places) = (*count + weight, *places + weight * f64::from(place));
                (row, column) =
                    if column + 1 < columns.len() { (row, column + 1) } else { (row + 1, 0) };
            }
        });
        totals.add(bins.iter().map(|sums| sums.map(|sum| (sum / WEIGHTED_UNIT) as u128)));
    };
    input.scan(each, |()| {})
}
