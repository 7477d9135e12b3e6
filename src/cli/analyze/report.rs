//! What an analysis found, as JSON and as tables.

use serde::Serialize;

use super::rows::Rows;
use super::starts::Starts;
use super::tally::{LEVELS, REFERENCE, Tally};
use crate::cli::design::significant;
use crate::cli::text;
use crate::theory::{Design, Scheme};

/// The table of the sweep shows every fifth level: both ends, and the reference among the rest.
const LEVEL_STRIDE: usize = 5;

#[derive(Serialize)]
pub struct Report {
    /// Whether any tensor is known only by a sample.
    pub sampled: bool,
    pub tensors: Vec<Summary>,
    /// With every tensor scaled to the same RMS.
    pub overall: Summary,
    /// All zeros, or not all finite.
    pub skipped: Vec<String>,
    pub sweep: Sweep,
    pub rows: Option<Rows>,
    pub starts: Option<Starts>,
}

/// One tensor, or all of them, at the reference variance.
#[derive(Serialize)]
pub struct Summary {
    name: String,
    pub weights: u64,
    rms: Option<f64>,
    kurtosis: f64,
    /// Over the RMS.
    mean_magnitude: f64,
    laplacian_distance: f64,
    /// The 5th, 50th and 95th percentiles, relative to the tensor's variance.
    block_variances_db: [f64; 3],
    small_mode_share: f64,
    sqnr_db: f64,
    fitted_sqnr_db: f64,
}

impl Summary {
    pub fn new(name: &str, weights: u64, rms: Option<f64>, tally: &Tally, design: &Design) -> Self {
        let percentile = |share: f64| {
            tally.block_variances().find(|point| point.1 >= share).map_or(f64::NAN, |point| point.0)
        };
        Self {
            name: name.to_owned(),
            weights,
            rms,
            kurtosis: tally.kurtosis(),
            mean_magnitude: tally.magnitudes.mean(),
            laplacian_distance: tally.magnitudes.laplacian_distance(),
            block_variances_db: [0.05, 0.5, 0.95].map(percentile),
            small_mode_share: tally.small_mode_shares()[REFERENCE],
            sqnr_db: tally.sqnr(Scheme::Dual, design)[REFERENCE],
            fitted_sqnr_db: tally.fitted_sqnr(),
        }
    }

    fn cells(&self) -> Vec<String> {
        let [low, _, high] = self.block_variances_db;
        vec![
            self.name.clone(),
            self.weights.to_string(),
            self.rms.map_or_else(String::new, |rms| significant(rms, 3)),
            format!("{:.1}", self.kurtosis),
            format!("{:.3}", self.laplacian_distance),
            format!("{low:+.1} to {high:+.1}"),
            percent(self.small_mode_share),
            format!("{:.2}", self.sqnr_db),
            format!("{:.2}", self.fitted_sqnr_db),
        ]
    }
}

/// All the weights, scaled across the range: the paper's figure 10.
#[derive(Serialize)]
pub struct Sweep {
    pub variances_db: Vec<f64>,
    pub small_mode_shares: [f64; LEVELS],
    pub schemes: [Curve; Scheme::ALL.len()],
}

#[derive(Serialize)]
pub struct Curve {
    scheme: Scheme,
    bits: f64,
    pub sqnr_db: Vec<f64>,
    average_sqnr_db: f64,
    /// What a Laplacian source would give, over the same variances.
    theory_average_sqnr_db: f64,
}

impl Sweep {
    pub fn new(tally: &Tally, design: &Design) -> Self {
        let curve = |scheme: Scheme| {
            let sqnr_db = tally.sqnr(scheme, design);
            // The trapezoid rule makes these few levels comparable with the theory's 2,500.
            let area: f64 = sqnr_db.windows(2).map(|pair| pair[0].midpoint(pair[1])).sum();
            Curve {
                scheme,
                bits: scheme.rate(design.dual.block),
                average_sqnr_db: area / (LEVELS - 1) as f64,
                theory_average_sqnr_db: design.average_sqnr(scheme),
                sqnr_db,
            }
        };
        Self {
            variances_db: design.range.levels(LEVELS).collect(),
            small_mode_shares: tally.small_mode_shares(),
            schemes: Scheme::ALL.map(curve),
        }
    }

    fn table(&self) -> String {
        let shown = |values: &[f64], cell: fn(f64) -> String| {
            values.iter().step_by(LEVEL_STRIDE).copied().map(cell).collect::<Vec<_>>()
        };
        let levels = shown(&self.variances_db, |level| format!("{level:.1} dB"));
        let levels = levels.iter().map(String::as_str);
        let header: Vec<_> =
            ["quantizer"].into_iter().chain(levels).chain(["average", "theory", "bits"]).collect();
        let curves = self.schemes.iter().map(|curve| {
            let sqnr = |sqnr: f64| format!("{sqnr:.2}");
            let ends = [
                sqnr(curve.average_sqnr_db),
                sqnr(curve.theory_average_sqnr_db),
                format!("{:.3}", curve.bits),
            ];
            [vec![curve.scheme.label().into()], shown(&curve.sqnr_db, sqnr), ends.into()].concat()
        });
        let modes = [vec!["blocks that take Δ1".into()], shown(&self.small_mode_shares, percent)];
        text::table(&header, 1, curves.chain([modes.concat()]))
    }
}

impl Report {
    pub fn describe(&self) -> String {
        let header = [
            "tensor",
            "weights",
            "RMS",
            "kurtosis",
            "KS",
            "blocks (dB)",
            "take Δ1",
            "SQNR",
            "fitted",
        ];
        let overall = (self.tensors.len() > 1).then_some(&self.overall);
        let tensors = self.tensors.iter().chain(overall).map(Summary::cells);
        let mut sections = vec![
            text::table(&header, 1, tensors),
            "A Laplacian has kurtosis 6 and KS distance 0; a Gaussian has 3 and 0.124. Blocks: the 5th and\n\
             95th percentiles of their variances, over the tensor's. SQNR (dB): the dual codec with the\n\
             designed steps scaled to the tensor, and with steps and rotation fitted to it."
                .into(),
            format!("SQNR (dB) with every tensor scaled to each variance:\n\n{}", self.sweep.table()),
        ];
        sections.extend(self.rows.as_ref().map(Rows::describe));
        if self.sampled {
            sections.push(
                "Large tensors are estimated from a sample; --exact measures every weight.".into(),
            );
        }
        sections.extend(self.starts.as_ref().map(Starts::describe));
        if !self.skipped.is_empty() {
            let names = text::printable(&self.skipped.join(", "));
            sections.push(format!("Left out, as all zeros or not all finite: {names}"));
        }
        sections.join("\n\n")
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
