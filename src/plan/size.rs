//! The level at which the archive has the size asked for.

use super::{DEFAULT_LEVEL, Forecast, Plan, Schedule};
use crate::tensor::manifest::Manifest;
use crate::{Error, Options, Result};

/// At these levels every weight is zero, and every tensor is exact.
const COARSEST: f64 = -24.0;
const FINEST: f64 = 40.0;
/// An archive may fall short of its limit by this share.
const TOLERANCE: f64 = 0.01;
/// Levels this close count as one. The size can jump over its last percent, if it is a few hundred
/// bytes or a tensor becomes exact.
const RESOLUTION: f64 = 1.0 / 1024.0;

/// The most bytes that the archive may have.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    bytes: u64,
    weights: u64,
}

/// What `--bits` or `--size` asks of a checkpoint.
pub(crate) fn limit(options: &Options, manifest: &Manifest) -> Option<Limit> {
    let weights = manifest.tensors().map(|(.., part)| part.len()).sum();
    let from_bits = options.bits.map(|bits| (bits * weights as f64 / 8.0) as u64);
    options.size.or(from_bits).map(|bytes| Limit { bytes, weights })
}

impl Limit {
    fn centre(self) -> f64 {
        self.bytes as f64 * (1.0 - TOLERANCE / 2.0)
    }

    fn is_hit_by(self, size: u64) -> bool {
        size <= self.bytes && size as f64 >= self.bytes as f64 * (1.0 - TOLERANCE)
    }

    fn first_level(self, predict: impl Fn(f64) -> f64) -> f64 {
        if predict(FINEST) <= self.bytes as f64 { FINEST } else { solve(predict, self.centre()) }
    }
}

impl Plan<'_> {
    /// Has `write` make an archive just below `limit`, and returns its result. `write` also returns
    /// the archive's size, and `size_of` gives the size of one with such streams.
    pub fn meet<T>(
        &self,
        limit: Limit,
        size_of: impl Fn(&[Forecast]) -> Result<u64>,
        mut write: impl FnMut(Schedule<'_>) -> Result<(u64, T)>,
    ) -> Result<T> {
        let mut survey = self.survey()?;
        // The index hardly changes with the level.
        let usual: Vec<_> = survey.ids().map(|id| survey.forecast(id, DEFAULT_LEVEL)).collect();
        let frame = size_of(&usual)? as f64 - survey.bytes(survey.ids(), DEFAULT_LEVEL);
        let mut level = limit.first_level(|level| frame + survey.bytes(survey.ids(), level));
        let corrected = self.probe(&mut survey, level)?;
        let predict = |level| frame + survey.bytes(survey.ids(), level);
        if corrected {
            level = limit.first_level(predict);
        }

        if level > COARSEST
            && level < FINEST
            && let Some(schedule) = Schedule::steered(&survey, level, limit.centre() - frame)
            && let (size, result) = write(schedule)?
            && limit.is_hit_by(size)
        {
            return Ok(result);
        }
        search(limit, predict, |level| write(Schedule::even(self.items.len(), level)))
    }
}

/// Writes at the level that `predict` suggests, and again at better ones for as long as it misses.
fn search<T>(
    limit: Limit,
    predict: impl Fn(f64) -> f64,
    mut write: impl FnMut(f64) -> Result<(u64, T)>,
) -> Result<T> {
    let (centre, mut level) = (limit.centre(), limit.first_level(&predict));
    // The nearest levels, with their sizes, that gave too little and too much.
    let (mut under, mut over, mut tries) = (None::<(f64, f64)>, None::<(f64, f64)>, 0);
    let mut is_last = false;
    loop {
        let (size, result) = write(level)?;
        tries += 1;
        let close = limit.is_hit_by(size) || level == FINEST || is_last;
        match size <= limit.bytes {
            true if close => return Ok(result),
            true => under = Some((level, size as f64)),
            false if level == COARSEST => return Err(unreachable_size(limit, size)),
            false => over = Some((level, size as f64)),
        }
        level = match (under, over) {
            (Some(low), Some(high)) if (high.0 - low.0).abs() < RESOLUTION => {
                is_last = true;
                low.0
            }
            // Interpolating alone would creep along where the size is flat.
            (Some(low), Some(high)) if tries > 3 && tries % 2 == 0 => low.0.midpoint(high.0),
            (Some(low), Some(high)) => {
                low.0 + (high.0 - low.0) * ((centre - low.1) / (high.1 - low.1)).clamp(0.1, 0.9)
            }
            // Ever larger corrections soon reach the other side, or the end of the range.
            _ => solve(&predict, predict(level) + libm::ldexp(centre - size as f64, tries - 1)),
        };
    }
}

fn unreachable_size(limit: Limit, smallest: u64) -> Error {
    let bits = (8000.0 * smallest as f64 / limit.weights as f64).ceil() / 1000.0;
    let in_bits =
        if limit.weights > 0 { format!(" ({bits} bits a weight)") } else { String::new() };
    Error::InvalidArgument(format!(
        "{} bytes cannot be reached: with every weight erased, the headers and the tensors that are \
         kept or have a rule still take {smallest} bytes{in_bits}, which is the smallest size",
        limit.bytes
    ))
}

/// The level at which `size`, which rises with it, is `aim` or just below.
pub(super) fn solve(size: impl Fn(f64) -> f64, aim: f64) -> f64 {
    let (mut low, mut high) = ((COARSEST, size(COARSEST)), (FINEST, size(FINEST)));
    if low.1 >= aim || high.1 <= aim {
        return if low.1 >= aim { COARSEST } else { FINEST };
    }
    // Size is flat at both ends and nearly straight between: halve first, then interpolate.
    for round in 0..60 {
        if low.1 >= aim * 0.9997 || high.0 - low.0 < 1e-6 {
            break;
        }
        let straight = (aim * 0.99985 - low.1) / (high.1 - low.1);
        let halve = round < 4 || round % 3 == 0 || !high.1.is_finite();
        let level = low.0 + (high.0 - low.0) * if halve { 0.5 } else { straight };
        let point = (level, size(level));
        *(if point.1 <= aim { &mut low } else { &mut high }) = point;
    }
    low.0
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
