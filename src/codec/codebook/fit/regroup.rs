//! The way out of Lloyd's local minima.
//!
//! Lloyd's iteration cannot carry a centre across a gap, and with hundreds of centres it takes
//! thousands of steps to carry one from the tails to the bulk. So the clusters are cut into
//! pieces, and dynamic programming finds the best way to join the pieces up again.

use super::lloyd::split_worst;
use super::points::Points;

const MOST_PRICES: usize = 24;
/// With fewer weights a cluster than this, regrouping is most of the codec's time. It is then done
/// more coarsely, for a few hundredths of a decibel.
const FEW_WEIGHTS: usize = 256;

/// The best clustering into at most `clusters` runs that cuts only between pieces of `cuts`.
pub fn regroup(points: &Points, cuts: &[usize], clusters: usize) -> Vec<usize> {
    let is_small = points.moments(0, points.values.len()).count < (FEW_WEIGHTS * clusters) as f64;
    let (pieces_each, unused) = if is_small { (4, clusters / 64) } else { (8, clusters / 256) };
    let mut pieces = cuts.to_vec();
    split_worst(points, &mut pieces, (pieces_each * clusters).max(256));

    // Error falls like 1/K², which gives the first price and the way to correct it.
    let mut price = 2.0 * points.total_error(cuts) / clusters as f64;
    let mut too_few: Option<Vec<usize>> = None;
    let mut too_many: Option<Vec<usize>> = None;
    for _ in 0..MOST_PRICES {
        let joined = join(points, &pieces, price);
        let runs = joined.len() - 1;
        if (clusters - unused..=clusters).contains(&runs) {
            return joined;
        }
        let side = if runs < clusters { &mut too_few } else { &mut too_many };
        let stuck = side.replace(joined).is_some_and(|last| last.len() - 1 == runs);
        price = match (&too_few, &too_many) {
            (Some(_), Some(_)) if stuck => break,
            (Some(few), Some(many)) => {
                let saved = points.total_error(few) - points.total_error(many);
                saved / (many.len() - few.len()) as f64
            }
            _ if stuck => price * if runs < clusters { 0.25 } else { 4.0 },
            _ => {
                let ratio = runs as f64 / clusters as f64;
                price * ratio * ratio * ratio
            }
        };
    }
    too_few.unwrap_or_else(|| cuts.to_vec())
}

/// The subset of `pieces` that minimises the error plus `price` for each run.
fn join(points: &Points, pieces: &[usize], price: f64) -> Vec<usize> {
    let mut cost = vec![0.0; pieces.len()];
    let mut last_cut = vec![0; pieces.len()];
    for end in 1..pieces.len() {
        let mut best = (f64::INFINITY, 0);
        // The best last run never starts earlier than it did for the piece before.
        for start in last_cut[end - 1]..end {
            let total = cost[start] + points.error(pieces[start], pieces[end]);
            best = std::hint::select_unpredictable(total < best.0, (total, start), best);
        }
        (cost[end], last_cut[end]) = (best.0 + price, best.1);
    }
    let backwards =
        std::iter::successors(Some(pieces.len() - 1), |&at| (at > 0).then(|| last_cut[at]));
    let mut cuts: Vec<usize> = backwards.map(|at| pieces[at]).collect();
    cuts.reverse();
    cuts
}
