//! Lloyd's iteration on prefix sums: a step costs a few operations per centre, not per weight.

use std::collections::BinaryHeap;

use super::points::Points;

const MOST_STEPS: u32 = 10_000;

/// Iterates until a step lowers the error by no more than `tolerance` of it. Returns the number
/// of steps taken, and whether that happened within the limit.
pub fn iterate(
    points: &Points,
    cuts: &mut Vec<usize>,
    clusters: usize,
    tolerance: f64,
) -> (u32, bool) {
    let (mut steps, mut error) = (0, f64::INFINITY);
    loop {
        cuts.dedup();
        split_worst(points, cuts, clusters);
        let before = std::mem::replace(&mut error, points.total_error(cuts));
        let converged = before - error <= tolerance * error;
        steps += 1;
        if converged || steps == MOST_STEPS {
            return (steps, converged);
        }
        reassign(points, cuts);
    }
}

/// Moves each cut to halfway between the means on either side of it.
fn reassign(points: &Points, cuts: &mut [usize]) {
    let values = &points.values;
    let mut below = points.mean(cuts[0], cuts[1]);
    for at in 1..cuts.len() - 1 {
        let mut cut = cuts[at];
        let above = points.mean(cut, cuts[at + 1]);
        let halfway = below.midpoint(above);
        // Cuts move little, so walking beats a search.
        while cut + 1 < values.len() && values[cut] <= halfway {
            cut += 1;
        }
        while values[cut - 1] > halfway {
            cut -= 1;
        }
        (cuts[at], below) = (cut, above);
    }
}

/// Splits the run with the most error at its mean, again and again, until there are `clusters`
/// runs or none can be split. This is what gives an empty cluster something to do.
pub fn split_worst(points: &Points, cuts: &mut Vec<usize>, clusters: usize) {
    if cuts.len() > clusters {
        return;
    }
    // Errors are never negative, so their bits sort as they do.
    let entry =
        |start, end| (end - start > 1).then(|| (points.error(start, end).to_bits(), start, end));
    let mut worst: BinaryHeap<_> =
        cuts.windows(2).filter_map(|run| entry(run[0], run[1])).collect();
    while cuts.len() <= clusters
        && let Some((_, start, end)) = worst.pop()
    {
        let mean = points.mean(start, end);
        let cut = start + 1 + points.values[start + 1..end - 1].partition_point(|&v| v <= mean);
        cuts.push(cut);
        worst.extend(entry(start, cut).into_iter().chain(entry(cut, end)));
    }
    cuts.sort_unstable();
}
