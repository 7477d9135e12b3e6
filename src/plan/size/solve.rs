//! Finding the level that gives a size.

use crate::plan::{COARSEST_LEVEL, FINEST_LEVEL};

/// A size of at least this share of the aim is close enough.
const CLOSE: f64 = 0.9997;
/// Interpolation aims at the middle of that range, so that it lands inside.
const AIM: f64 = 0.99985;
/// Where the size jumps over the aim, the search ends with levels this close.
const RESOLUTION: f64 = 1e-6;
/// Size is flat at both ends of the levels and nearly straight between. So the first rounds halve the
/// range, and later ones mostly interpolate.
const FIRST_HALVINGS: usize = 4;
const HALVING_PERIOD: usize = 3;
const MOST_ROUNDS: usize = 60;

/// A level and the size that it gives.
#[derive(Clone, Copy)]
struct Point {
    level: f64,
    size: f64,
}

/// The level at which `size`, which rises with it, is `aim` or just below.
pub(crate) fn solve(size: impl Fn(f64) -> f64, aim: f64) -> f64 {
    let at = |level| Point { level, size: size(level) };
    let (mut low, mut high) = (at(COARSEST_LEVEL), at(FINEST_LEVEL));
    if low.size >= aim || high.size <= aim {
        return if low.size >= aim { low.level } else { high.level };
    }
    for round in 0..MOST_ROUNDS {
        if low.size >= aim * CLOSE || high.level - low.level < RESOLUTION {
            break;
        }
        let halve = round < FIRST_HALVINGS || round % HALVING_PERIOD == 0 || !high.size.is_finite();
        let share = if halve { 0.5 } else { (aim * AIM - low.size) / (high.size - low.size) };
        let point = at(low.level + (high.level - low.level) * share);
        *(if point.size <= aim { &mut low } else { &mut high }) = point;
    }
    low.level
}
