//! The paper's figures 10 and 11, and the statistics that explain them.

use std::f64::consts::{FRAC_2_PI, SQRT_2};
use std::iter::zip;

use super::report::{Report, Sweep};
use super::rows::Rows;
use super::starts::{Outcome, Starts};
use super::tally::Tally;
use crate::cli::design::AGAINST_BASELINES;
use crate::cli::plot::{COLORS, LEVEL_AXIS, Mark, Plot, SQNR_AXIS, Series};
use crate::theory::{Design, Scheme, deviation_at, level_of};

const LINE: Mark = Mark::Line(4);

pub fn all(report: &Report, tally: &Tally, design: &Design) -> Vec<Plot> {
    let mut plots = vec![by_level(&report.sweep, design), density(tally), blocks(tally, design)];
    plots.extend(report.rows.as_ref().map(by_row));
    plots.extend(report.starts.iter().flat_map(by_start));
    plots
}

fn by_level(sweep: &Sweep, design: &Design) -> Plot {
    let measured = AGAINST_BASELINES.map(|scheme| {
        let sqnr = &sweep.schemes[scheme as usize].sqnr_db;
        Series::of(scheme, 4, zip(sweep.variances_db.clone(), sqnr.clone()))
    });
    let theory =
        design.range.levels(151).map(|at| (at, design.sqnr(Scheme::Dual, deviation_at(at))));
    let theory = Series::new("dual-mode, in theory", COLORS[7], Mark::Line(2), theory);
    Plot {
        name: "figure-10",
        title: "Figure 10: measured on the weights".into(),
        x_label: LEVEL_AXIS,
        y_label: SQNR_AXIS,
        series: measured.into_iter().chain([theory]).collect(),
    }
}

fn by_row(rows: &Rows) -> Plot {
    let series = AGAINST_BASELINES.map(|scheme| {
        let index = rows.index.iter().map(|&row| row as f64);
        let width = if scheme == Scheme::Dual { 3 } else { 1 };
        // A dead row can lie hundreds of dB down, and would flatten all the others.
        let sqnrs = rows.schemes[scheme as usize].sqnr_db.iter();
        Series::of(
            scheme,
            width,
            zip(index, sqnrs.map(|sqnr| if *sqnr < -20.0 { -20.0 } else { *sqnr })),
        )
    });
    Plot {
        name: "figure-11",
        title: format!("Figure 11: the rows of {}", rows.tensor),
        x_label: "row",
        y_label: "SQNR (dB, cut off at -20)",
        series: series.into(),
    }
}

fn density(tally: &Tally) -> Plot {
    const WIDTH: f32 = 0.125;
    let cells = (0..48_u8).map(|cell| f32::from(cell) * WIDTH);
    let curve = |label, color: usize, density: &dyn Fn(f32, f64) -> f64| {
        let point = |low: f32| {
            let middle = f64::from(low + WIDTH / 2.0);
            (middle, density(low, middle).log10())
        };
        Series::new(
            label,
            COLORS[color],
            LINE,
            cells.clone().map(point).filter(|point| point.1 > -5.0),
        )
    };
    Plot {
        name: "distribution",
        title: "How Laplacian the weights are".into(),
        x_label: "magnitude / the tensor's RMS",
        y_label: "log10 of the density",
        series: vec![
            curve("Laplacian", 1, &|_, x| SQRT_2 * (-SQRT_2 * x).exp()),
            curve("Gaussian", 2, &|_, x| FRAC_2_PI.sqrt() * (-x * x / 2.0).exp()),
            curve("weights", 0, &|low, _| tally.magnitudes.density(low, low + WIDTH)),
        ],
    }
}

fn blocks(tally: &Tally, design: &Design) -> Plot {
    let shares = tally.block_variances().map(|(level, share)| (level, 100.0 * share));
    let threshold = level_of(design.dual.threshold / design.reference_deviation);
    Plot {
        name: "block-variances",
        title: "The spread of the blocks' variances".into(),
        x_label: "block's variance / the tensor's (dB)",
        y_label: "blocks at or below (%)",
        series: vec![
            // Stray blocks, and blocks of zeros, would stretch the axis.
            Series::new(
                "blocks",
                COLORS[0],
                LINE,
                shares.filter(|point| point.0 > -60.0 && point.1 > 0.2),
            ),
            Series::new("threshold σt", COLORS[2], LINE, [(threshold, 0.0), (threshold, 100.0)]),
        ],
    }
}

fn by_start(starts: &Starts) -> [Plot; 2] {
    let plot = |name, y_label, measure: fn(&Outcome) -> f64| {
        let factors = starts.by_factor.iter();
        let both = factors.clone().map(|row| (row.pdf_factor, measure(&row.both_bounds)));
        let lower = factors.map(|row| (row.pdf_factor, measure(&row.lower_bound)));
        let regrouped = [0.0, 1.0].map(|factor| (factor, measure(&starts.regrouped)));
        Plot {
            name,
            title: format!("k-means with {} centres, from each start", starts.clusters),
            x_label: "PDF factor",
            y_label,
            series: vec![
                Series::new("both bounds", COLORS[1], LINE, both),
                Series::new("lower bound only", COLORS[2], LINE, lower),
                Series::new("codec's default", COLORS[7], LINE, regrouped),
            ],
        }
    };
    [
        plot("start-sqnr", SQNR_AXIS, |outcome| outcome.sqnr_db),
        plot("start-iterations", "Lloyd's iterations a tensor", |outcome| outcome.iterations),
    ]
}
