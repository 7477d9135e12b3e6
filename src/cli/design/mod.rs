//! `dusq design`.

mod figures;

pub(super) use figures::AGAINST_BASELINES;
use serde::Serialize;

use super::plot::PlotArgs;
use super::{Context, text};
use crate::Result;
use crate::codec::dual;
use crate::theory::{Design, Iteration, LevelRange, Quantizer, Scheme, level_of};

/// An iteration is reported as done once it stays this close to its limit.
const SETTLED: f64 = 1e-4;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    case: Case,
    #[command(flatten)]
    plots: PlotArgs,
}

/// What a quantizer is designed for.
#[derive(clap::Args)]
pub(super) struct Case {
    /// The variances to serve, in dB: 20·log10 of the deviation
    #[arg(long, value_name = "LOW:HIGH", default_value_t = LevelRange::PAPER, allow_hyphen_values = true)]
    range: LevelRange,
    /// Samples a block, a power of two from 16 to 4096
    #[arg(long, value_name = "M", default_value_t = dual::DEFAULT_BLOCK)]
    block: usize,
}

impl Case {
    /// The design, if the codec can use it.
    pub fn design(&self) -> Result<Design> {
        let design = Design::new(self.range, self.block);
        dual::Settings::given(design.dual)?;
        Ok(design)
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    design: Design,
    peak_sqnr_db: f64,
    schemes: [Performance; Scheme::ALL.len()],
}

#[derive(Serialize)]
struct Performance {
    scheme: Scheme,
    label: &'static str,
    adaptive: bool,
    /// For a block at the reference deviation.
    quantizer: Quantizer,
    bits: f64,
    average_sqnr_db: f64,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let design = args.case.design()?;
    args.plots.save(&[], || figures::all(&design))?;
    let schemes = Scheme::ALL.map(|scheme| Performance {
        scheme,
        label: scheme.label(),
        adaptive: scheme.is_adaptive(),
        quantizer: scheme.quantizer(&design, design.reference_deviation),
        bits: scheme.rate(design.dual.block),
        average_sqnr_db: design.average_sqnr(scheme),
    });
    let peak_sqnr_db = design.sqnr(Scheme::Dual, design.reference_deviation);
    context.render(&Report { design, peak_sqnr_db, schemes }, describe)
}

fn describe(Report { design, peak_sqnr_db, schemes }: &Report) -> String {
    let row = |name: &str, note: String, value| vec![name.into(), note, significant(value, 6)];
    let at = |deviation| format!("{:.2} dB", (level_of(deviation) * 100.0).round() / 100.0 + 0.0);
    let iterated = |name, iteration: &Iteration| {
        let steps = text::count(iteration.steps_to(SETTLED), "iteration");
        row(name, format!("{}; within 0.01% after {steps}", at(iteration.value)), iteration.value)
    };
    let quantities = [
        row("reference deviation", at(design.reference_deviation), design.reference_deviation),
        row(
            "optimal step Δopt",
            format!("at deviation 1; gives {peak_sqnr_db:.4} dB"),
            design.optimal_step,
        ),
        row("scale factor c", format!("used as {}", design.scale), design.optimal_scale),
        row("small step Δ1", "c·Δ2".into(), design.dual.small_step),
        row("large step Δ2", "Δopt times the reference deviation".into(), design.dual.large_step),
        iterated("peak σd of Δ1", &design.small_peak),
        iterated("peak σd of Δ2", &design.large_peak),
        iterated("threshold σt", &design.switching),
    ];
    let performance = schemes.iter().map(|row| {
        vec![row.label.into(), row.bits.to_string(), format!("{:.3}", row.average_sqnr_db)]
    });
    format!(
        "For a Laplacian source from {} to {} dB, in blocks of {}:\n\n{}\n\n{}",
        design.range.low(),
        design.range.high(),
        design.dual.block,
        text::table(&["quantity", "", "value"], 2, quantities),
        text::table(&["quantizer", "bits", "average SQNR (dB)"], 1, performance),
    )
}

/// A positive number to so many significant digits.
pub(super) fn significant(value: f64, digits: usize) -> String {
    match value.log10().floor() as i32 {
        exponent @ -4..=1 => format!("{value:.*}", (digits as i32 - 1 - exponent).max(0) as usize),
        _ => format!("{value:.*e}", digits - 1),
    }
}
