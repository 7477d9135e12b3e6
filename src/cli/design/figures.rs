//! The paper's figures 2 to 6, 8 and 9, drawn from a design.

use crate::cli::plot::{COLORS, LEVEL_AXIS, Mark, Plot, SQNR_AXIS, Series};
use crate::theory::{Design, Iteration, Quantizer, Scheme, deviation_at, level_of};

/// The curves of figures 9 to 11.
pub const AGAINST_BASELINES: [Scheme; 5] =
    [Scheme::Dual, Scheme::Baskin, Scheme::Choi, Scheme::Adaptive, Scheme::MuLaw];

const POINTS: usize = 151;
const SHOWN_ITERATES: usize = 11;
const LINE: Mark = Mark::Line(4);

pub fn all(design: &Design) -> Vec<Plot> {
    let singles = [Scheme::SingleSmall, Scheme::SingleLarge];
    let mut crossing =
        by_level(design, "figure-3", "Figure 3: the two single quantizers", &singles);
    let threshold = design.dual.threshold;
    let at = (level_of(threshold), design.sqnr(Scheme::Dual, threshold));
    crossing.series.push(Series::new(format!("σt at {:.2} dB", at.0), COLORS[0], Mark::Dots, [at]));
    vec![
        by_step(design),
        crossing,
        by_scale(design),
        iterates(design, &design.small_peak, "figure-5", "Figure 5: finding where Δ1 peaks", "σd"),
        iterates(design, &design.switching, "figure-6", "Figure 6: finding the threshold", "σt"),
        by_level(
            design,
            "figure-8",
            "Figure 8: two modes against one",
            &[Scheme::Dual, singles[0]],
        ),
        by_level(
            design,
            "figure-9",
            "Figure 9: dual-mode against the baselines",
            &AGAINST_BASELINES,
        ),
    ]
}

/// Evenly spaced values above zero, up to `end`.
fn up_to(end: f64) -> impl Iterator<Item = f64> {
    (1..=POINTS).map(move |index| end * index as f64 / POINTS as f64)
}

fn by_step(design: &Design) -> Plot {
    let point = |step| (step, Quantizer::uniform(step).sqnr(1.0));
    let marked = |name, step, color| {
        Series::new(format!("{name} = {step:.3}"), COLORS[color], Mark::Dots, [point(step)])
    };
    Plot {
        name: "figure-2",
        title: "Figure 2: one quantizer at the reference deviation".into(),
        x_label: "step Δ / σref",
        y_label: SQNR_AXIS,
        series: vec![
            Series::new("2-bit uniform", COLORS[0], LINE, up_to(3.0).map(point)),
            marked("Δopt", design.optimal_step, 1),
            marked("Δ of Choi [5]", Scheme::Choi.quantizer(design, 1.0).threshold, 2),
        ],
    }
}

fn by_scale(design: &Design) -> Plot {
    let point = |scale: f64| {
        let quantizer = Quantizer::uniform(scale * design.dual.large_step);
        (scale, design.range.average(|deviation| quantizer.sqnr(deviation)))
    };
    let best = design.optimal_scale;
    Plot {
        name: "figure-4",
        title: "Figure 4: choosing the scale factor".into(),
        x_label: "scale factor c",
        y_label: "average SQNR (dB)",
        series: vec![
            Series::new("single, step c·Δ2", COLORS[0], LINE, up_to(2.5 * best).map(point)),
            Series::new(format!("best c = {best:.5}"), COLORS[1], Mark::Dots, [point(best)]),
        ],
    }
}

fn iterates(
    design: &Design,
    of: &Iteration,
    name: &'static str,
    title: &str,
    symbol: &str,
) -> Plot {
    let relative = |deviation: &f64| deviation / design.reference_deviation;
    let shown = of.iterates.iter().take(SHOWN_ITERATES).map(relative);
    let points: Vec<_> = (0..).map(f64::from).zip(shown).collect();
    let limit = relative(&of.value);
    let limit_line = points.iter().map(|point| (point.0, limit));
    Plot {
        name,
        title: title.into(),
        x_label: "iteration",
        y_label: "deviation / σref",
        series: vec![
            Series::new(format!("limit, {limit:.5}"), COLORS[7], LINE, limit_line),
            Series::new(format!("iterates of {symbol}"), COLORS[1], Mark::Dots, points),
        ],
    }
}

fn by_level(design: &Design, name: &'static str, title: &str, schemes: &[Scheme]) -> Plot {
    let curve = |&scheme: &Scheme| {
        let point = |level| (level, design.sqnr(scheme, deviation_at(level)));
        // The dual-mode curve is the wider, so that it shows where another lies on it.
        let width = if scheme == Scheme::Dual { 9 } else { 4 };
        Series::of(scheme, width, design.range.levels(POINTS).map(point))
    };
    Plot {
        name,
        title: title.into(),
        x_label: LEVEL_AXIS,
        y_label: SQNR_AXIS,
        series: schemes.iter().map(curve).collect(),
    }
}
