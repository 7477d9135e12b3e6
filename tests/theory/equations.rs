//! The theory against the published values, and against computations that share none of its code.

use std::f64::consts::SQRT_2;

use dusq::theory::{Design, LevelRange, Quantizer, Scheme};
use dusq::theory::{deviation_at, peak_deviation, switching_deviation};
use proptest::prelude::*;

use crate::assert_near;

#[test]
fn the_default_design_is_the_papers() {
    let design = Design::new(LevelRange::PAPER, 128);
    assert_near(design.optimal_step, 1.08739, 5e-6);
    assert_near(design.optimal_scale, 0.41976, 5e-6);
    assert_eq!(design.scale, 0.42);
    assert_near(design.small_peak.value, 0.42, 1e-6);
    assert_near(design.large_peak.value, 1.0, 1e-6);
    assert_near(design.dual.threshold, 0.68235, 5e-6);
    // The paper's own threshold comes from a step rounded to 1.087.
    assert_near(switching_deviation(0.42 * 1.087, 1.087).value, 0.6821, 5e-5);

    for (scheme, rate, average) in [
        (Scheme::Dual, 2.0078125, 5.553),
        (Scheme::SingleSmall, 2.0, 4.209),
        (Scheme::SingleLarge, 2.0, 2.601),
        (Scheme::Baskin, 2.25, 2.765),
        (Scheme::Choi, 2.25, 3.173),
        (Scheme::Adaptive, 2.25, 7.071),
        (Scheme::MuLaw, 2.0, 1.703),
    ] {
        assert_eq!(scheme.rate(128), rate);
        assert_near(design.average_sqnr(scheme), average, 5e-4);
    }
}

#[test]
fn the_closed_form_is_the_integral_of_the_squared_error() {
    let design = Design::new(LevelRange::PAPER, 128);
    for scheme in Scheme::ALL {
        for sigma in [0.2, 0.7, 3.0] {
            let quantizer = scheme.quantizer(&design, sigma);
            let dx = sigma * 1e-4;
            let integrand = |x: f64| {
                let density = (-SQRT_2 * x.abs() / sigma).exp() / (SQRT_2 * sigma);
                (x - quantizer.quantize(x)).powi(2) * density
            };
            let integral: f64 =
                (-200_000..200_000).map(|i| integrand((f64::from(i) + 0.5) * dx) * dx).sum();
            // The μ-law error jumps at its threshold, which costs the midpoint rule about one dx.
            assert_near(quantizer.distortion(sigma) / integral, 1.0, 3e-4);
        }
    }
}

#[test]
fn steps_are_counted_until_an_iteration_stays_within_the_tolerance() {
    let peak = peak_deviation(1.0);
    let is_within = |step: usize| (peak.iterates[step] / peak.value - 1.0).abs() <= 1e-4;
    let steps = peak.steps_to(1e-4);
    assert!(is_within(steps) && !is_within(steps - 1));
    assert_eq!(peak.steps_to(0.5), 0);
}

#[test]
fn only_ordered_finite_bounds_make_a_range() {
    assert_eq!("-15:10".parse(), Ok(LevelRange::PAPER));
    for text in ["", "3", "10:-15", "0:0", "nan:1", "-inf:0", "0:1e9", "a:b", "1:2:3"] {
        assert!(text.parse::<LevelRange>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(crate::common::seeded(64))]

    #[test]
    fn any_range_gives_an_optimal_design(low in -300.0..-100.0, log_width in -0.99..2.6) {
        let range = LevelRange::new(low, low + 10f64.powf(log_width)).unwrap();
        let design = Design::new(range, 64);
        let dual = design.dual;
        let (small, large) = (Quantizer::uniform(dual.small_step), Quantizer::uniform(dual.large_step));

        assert!(design.small_peak.value < dual.threshold && dual.threshold < design.large_peak.value);
        assert_near(design.large_peak.value / deviation_at(range.at(0.6)), 1.0, 1e-6);
        assert_near(small.sqnr(dual.threshold), large.sqnr(dual.threshold), 1e-6);
        assert!(design.switching.iterates.len() <= 30);

        let average = |scale: f64| range.average(|sigma| large.scaled(scale).sqnr(sigma));
        let best = design.optimal_scale;
        assert!(average(best) > average(best * 1.01) && average(best) > average(best / 1.01));
        assert!(design.average_sqnr(Scheme::Dual) >= average(design.scale) - 1e-9);
    }
}
