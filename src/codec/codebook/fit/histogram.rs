//! The second pass over a tensor, which leaves a point for each bin that has weights, at their mean.

use std::sync::Mutex;

use super::grid::{Grid, Located};
use super::lloyd::split_worst;
use super::overview::{Overview, blocks};
use super::points::Points;
use crate::Result;
use crate::codec::Input;
use crate::common::scratch::Scratch;

impl Overview {
    pub fn points(&self, input: &Input<'_>) -> Result<Points> {
        let (points, blur) = histogram(input, self.grid)?;
        let mut rough = vec![0, points.values.len()];
        split_worst(&points, &mut rough, self.clusters);
        if blur > points.total_error(&rough) / 32.0 {
            // Weights are crowded somewhere far from the middle, where the bins are wide.
            let (low, high) = self.extent.range();
            let finest = self.grid.finest_from(0, low, high);
            if finest.bins() > 2 * self.grid.bins() {
                return Ok(histogram(input, finest)?.0);
            }
        }
        Ok(points)
    }
}

/// The points, and the squared error that they hide if weights are spread evenly within bins.
fn histogram(input: &Input<'_>, grid: Grid) -> Result<(Points, f64)> {
    // A chunk's count and sum of places share one word, so that a weight costs one addition.
    const ONE: u64 = 1 << 44;
    // Integer sums come out the same in whatever order the chunks finish.
    let totals = Mutex::new(vec![(0_u64, 0_u128); grid.bins()]);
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
        let mut totals = totals.lock().expect("no holder of the lock panics");
        for ((count, places), bin) in totals.iter_mut().zip(bins.iter()) {
            *count += bin / ONE;
            *places += u128::from(bin % ONE);
        }
    };
    input.scan(each, |()| {})?;

    let totals = totals.into_inner().expect("no holder of the lock panics");
    let (mut values, mut counts, mut blur) = (Vec::new(), Vec::new(), 0.0);
    for (bin, &(count, places)) in totals.iter().enumerate().filter(|(_, (count, _))| *count > 0) {
        let (count, width) = (count as f64, grid.width(bin));
        values.push(grid.distance(bin, places as f64 / count));
        counts.push(count);
        blur += (count - 1.0) * width * width / 12.0;
    }
    Ok((Points::new(values, &counts), blur))
}
