//! The searches and fixed-point iterations that a design is made of.

use std::f64::consts::SQRT_2;

use super::Quantizer;

/// The relative change at which an iteration has settled.
const TOLERANCE: f64 = 1e-9;
/// Both iterations contract, and settle within 30 steps; this ends one that was given a NaN.
const MOST_STEPS: usize = 200;

/// The course of a fixed-point iteration.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "encode", derive(serde::Serialize))]
pub struct Iteration {
    /// Where it settled: the first iterate within one part in 10⁹ of the one before.
    pub value: f64,
    /// Every iterate, from the starting value to `value`.
    pub iterates: Vec<f64>,
}

impl Iteration {
    fn run(start: f64, next: impl Fn(f64) -> f64) -> Self {
        let (mut value, mut iterates) = (start, vec![start]);
        for _ in 0..MOST_STEPS {
            let previous = value;
            value = next(previous);
            iterates.push(value);
            if (value - previous).abs() <= TOLERANCE * value {
                break;
            }
        }
        Self { value, iterates }
    }

    /// How many steps it takes to come within this relative `tolerance` of `value` for good.
    pub fn steps_to(&self, tolerance: f64) -> usize {
        let is_off = |x: &f64| (x - self.value).abs() > tolerance * self.value;
        self.iterates.iter().rposition(is_off).map_or(0, |last| last + 1)
    }
}

/// Δopt: the step of the uniform quantizer with the highest SQNR at deviation 1.
pub fn optimal_step() -> f64 {
    maximize(0.0, 4.0, |step| Quantizer::uniform(step).sqnr(1.0))
}

/// σd: the deviation at which the uniform quantizer of this step has its highest SQNR (Lemma 2).
pub fn peak_deviation(step: f64) -> Iteration {
    Iteration::run(step, |sigma| {
        (step - 2.0 * (SQRT_2 * sigma - 2.0 * step) * tail_share(step, sigma)) / SQRT_2
    })
}

/// σt: the deviation at which uniform quantizers of two different steps are equally good (Lemma 3).
pub fn switching_deviation(small: f64, large: f64) -> Iteration {
    Iteration::run((small + large) / 2.0, |sigma| {
        let tails = large * tail_share(large, sigma) - small * tail_share(small, sigma);
        (large * large - small * small) / (2.0 * SQRT_2 * (large - small + 2.0 * tails))
    })
}

/// The share of a Laplacian source whose magnitude exceeds `step`.
fn tail_share(step: f64, deviation: f64) -> f64 {
    (-SQRT_2 * step / deviation).exp()
}

/// Golden-section search for the one maximum between `low` and `high`.
pub(super) fn maximize(mut low: f64, mut high: f64, f: impl Fn(f64) -> f64) -> f64 {
    let golden = (5f64.sqrt() - 1.0) / 2.0;
    let mut best = low + golden * (high - low);
    let mut best_value = f(best);
    // `best` is always the golden point nearer to `high`; the ends swap to keep that so.
    while (high - low).abs() > TOLERANCE {
        let probe = low + golden * (best - low);
        let value = f(probe);
        if value > best_value {
            (high, best, best_value) = (best, probe, value);
        } else {
            (low, high) = (high, probe);
        }
    }
    best
}
