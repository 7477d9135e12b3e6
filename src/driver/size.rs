//! Writing an archive of the size asked for: steered by forecasts, and again if that misses.

use super::schedule::Schedule;
use crate::plan::{COARSEST_LEVEL, DEFAULT_LEVEL, FINEST_LEVEL, Forecast, Plan, solve};
use crate::{Error, Result};

/// An archive may fall short of its limit by this share.
const TOLERANCE: f64 = 0.01;
/// Levels this close count as one. The size can jump over its last percent, if it is a few hundred
/// bytes or a tensor becomes exact.
const RESOLUTION: f64 = 1.0 / 1024.0;
/// Interpolating alone would creep along where the size is flat. So after this many writings every
/// other one halves the range, and each keeps this share of the range away from its ends.
const WRITINGS_BEFORE_HALVING: i32 = 3;
const EDGE: f64 = 0.1;

/// The most bytes that the archive may have.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub bytes: u64,
    pub weights: u64,
}

impl Limit {
    fn centre(self) -> f64 {
        self.bytes as f64 * (1.0 - TOLERANCE / 2.0)
    }

    fn is_hit_by(self, size: u64) -> bool {
        size <= self.bytes && size as f64 >= self.bytes as f64 * (1.0 - TOLERANCE)
    }

    fn first_level(self, predict: impl Fn(f64) -> f64) -> f64 {
        let exact_fits = predict(FINEST_LEVEL) <= self.bytes as f64;
        if exact_fits { FINEST_LEVEL } else { solve(predict, self.centre()) }
    }

    fn unreachable(self, smallest: u64) -> Error {
        let Self { bytes, weights } = self;
        // Rounded up, so that asking for this figure succeeds.
        let bits = (8000.0 * smallest as f64 / weights as f64).ceil() / 1000.0;
        let in_bits = if weights > 0 { format!(" ({bits} bits a weight)") } else { String::new() };
        Error::InvalidArgument(format!(
            "{bytes} bytes cannot be reached: with every weight erased, the headers and the tensors \
             that are kept or have a rule still take {smallest} bytes{in_bits}, which is the \
             smallest size"
        ))
    }
}

/// Has `write` make an archive just below `limit`, and returns its result. `write` also returns the
/// archive's size, and `size_of` gives the size of one with such streams.
pub(super) fn meet<T>(
    plan: &Plan<'_>,
    limit: Limit,
    size_of: impl Fn(&[Forecast]) -> Result<u64>,
    mut write: impl FnMut(Schedule<'_>) -> Result<(u64, T)>,
) -> Result<T> {
    let mut sizes = plan.sizes()?;
    // The index hardly changes with the level.
    let usual: Vec<_> = sizes.ids().map(|id| sizes.forecast(id, DEFAULT_LEVEL)).collect();
    let frame = size_of(&usual)? as f64 - sizes.bytes(sizes.ids(), DEFAULT_LEVEL);
    let mut level = limit.first_level(|level| frame + sizes.bytes(sizes.ids(), level));
    let corrected = plan.probe(&mut sizes, level)?;
    let predict = |level| frame + sizes.bytes(sizes.ids(), level);
    if corrected {
        level = limit.first_level(predict);
    }

    if level > COARSEST_LEVEL
        && level < FINEST_LEVEL
        && let Some(schedule) = Schedule::steered(&sizes, level, limit.centre() - frame)
        && let (size, result) = write(schedule)?
        && limit.is_hit_by(size)
    {
        return Ok(result);
    }
    search(limit, predict, |level| write(Schedule::even(usual.len(), level)))
}

/// A level, and the size of the archive that was written at it.
#[derive(Clone, Copy)]
struct Writing {
    level: f64,
    size: f64,
}

/// Writes at the level that `predict` suggests, and again at better ones for as long as it misses.
fn search<T>(
    limit: Limit,
    predict: impl Fn(f64) -> f64,
    mut write: impl FnMut(f64) -> Result<(u64, T)>,
) -> Result<T> {
    let (centre, mut level) = (limit.centre(), limit.first_level(&predict));
    // The nearest writings that were too small and too large.
    let (mut under, mut over) = (None::<Writing>, None::<Writing>);
    let (mut writings, mut is_last) = (0, false);
    loop {
        let (size, result) = write(level)?;
        writings += 1;
        let close = limit.is_hit_by(size) || level == FINEST_LEVEL || is_last;
        match size <= limit.bytes {
            true if close => return Ok(result),
            true => under = Some(Writing { level, size: size as f64 }),
            false if level == COARSEST_LEVEL => return Err(limit.unreachable(size)),
            false => over = Some(Writing { level, size: size as f64 }),
        }
        level = match (under, over) {
            (Some(low), Some(high)) if (high.level - low.level).abs() < RESOLUTION => {
                is_last = true;
                low.level
            }
            (Some(low), Some(high)) if writings > WRITINGS_BEFORE_HALVING && writings % 2 == 0 => {
                low.level.midpoint(high.level)
            }
            (Some(low), Some(high)) => {
                let share = (centre - low.size) / (high.size - low.size);
                low.level + (high.level - low.level) * share.clamp(EDGE, 1.0 - EDGE)
            }
            // Corrections that double each time soon reach the other side, or the last level.
            _ => solve(&predict, predict(level) + libm::ldexp(centre - size as f64, writings - 1)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size that `search` ends with, and the number of writes.
    fn run(bytes: u64, actual: impl Fn(f64) -> f64) -> (Result<u64>, usize) {
        let mut writes = 0;
        let write = |level| {
            writes += 1;
            Ok((actual(level) as u64, actual(level) as u64))
        };
        (search(Limit { bytes, weights: 8000 }, predicted, write), writes)
    }

    fn predicted(level: f64) -> f64 {
        500.0 + 1000.0 * level.clamp(0.0, 20.0)
    }

    #[test]
    fn a_good_prediction_needs_one_write() {
        let (size, writes) = run(5000, predicted);
        assert!((4950..=5000).contains(&size.unwrap()));
        assert_eq!(writes, 1);
    }

    #[test]
    fn a_bad_prediction_is_corrected() {
        for error in [0.8, 0.97, 1.03, 1.3] {
            let size = run(5000, |level| error * predicted(level)).0.unwrap();
            assert!((4950..=5000).contains(&size), "{error}: {size}");
        }
    }

    #[test]
    fn a_prediction_that_is_wrong_many_times_over_is_corrected() {
        for (error, bytes) in [(0.01, 150), (30.0, 20_000), (1000.0, 510_000), (1000.0, 5_000_000)]
        {
            let size = run(bytes, |level| error * predicted(level)).0.unwrap();
            assert!(size <= bytes && size + 1 >= bytes - bytes / 100, "{error}: {size}");
        }
        let flat_then_steep = |level: f64| 100.0 + 1e4 * (level + 3.0).clamp(0.0, 16.0);
        assert!((9900..=10_000).contains(&run(10_000, flat_then_steep).0.unwrap()));
    }

    #[test]
    fn a_jump_over_the_target_ends_below_it() {
        let size = run(5000, |level| if level < 2.0 { 4000.0 } else { 5001.0 }).0;
        assert_eq!(size.unwrap(), 4000);
    }

    #[test]
    fn the_smallest_size_is_reported_and_can_be_had() {
        let error = run(499, predicted).0.unwrap_err().to_string();
        assert!(error.contains("500 bytes (0.5 bits a weight)"), "{error}");
        assert_eq!(run(500, predicted).0.unwrap(), 500);
    }
}
