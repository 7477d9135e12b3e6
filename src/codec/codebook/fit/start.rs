//! The bounded-PDF start.

use super::points::Points;

/// The PDF is estimated on this many equal cells between the smallest and the largest weight.
const CELLS: usize = 512;

/// Centres that each have an equal share of `clip(PDF, (1 − f)·mean, (1 + f)·mean)`.
pub fn bounded_pdf(points: &Points, clusters: usize, factor: f64, upper_bound: bool) -> Vec<f64> {
    let (low, high) = (points.values[0], points.values[points.values.len() - 1]);
    let width = (high - low) / CELLS as f64;
    let middles: Vec<f64> = (0..CELLS).map(|cell| low + (cell as f64 + 0.5) * width).collect();
    let mean = points.moments(0, points.values.len()).count / CELLS as f64;
    let upper = if upper_bound { (1.0 + factor) * mean } else { f64::INFINITY };
    let bounded = |cell: &[usize]| {
        // A factor of 0 is the even start, with or without the upper bound.
        let count = if factor == 0.0 { mean } else { points.moments(cell[0], cell[1]).count };
        count.max((1.0 - factor) * mean).min(upper)
    };
    let masses: Vec<f64> = points.nearest(&middles).windows(2).map(bounded).collect();

    let share = masses.iter().sum::<f64>() / clusters as f64;
    let (mut cell, mut before) = (0, 0.0);
    let centre = |cluster| {
        let wanted = (cluster as f64 + 0.5) * share;
        while before + masses[cell] < wanted {
            before += masses[cell];
            cell += 1;
        }
        low + (cell as f64 + (wanted - before) / masses[cell]) * width
    };
    (0..clusters).map(centre).collect()
}
