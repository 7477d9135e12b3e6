//! How k-means fares from each bounded-PDF start, with both bounds and with the lower one alone.

use serde::Serialize;

use super::select::Selected;
use super::values::Normalized;
use crate::Result;
use crate::cli::text;
use crate::codec::codebook::{Clustering, Settings, cluster_each};
use crate::codec::{EncodeError, fitting};
use crate::threads::parallel;

const FACTORS: [f64; 6] = [0.0, 0.25, 0.5, 0.75, 0.9, 1.0];
/// Two starts whose SQNRs are closer than this, in dB, count as equal.
const TIE: f64 = 0.01;

#[derive(Serialize)]
pub struct Starts {
    pub clusters: usize,
    /// Those with more distinct values than centres. The others need no k-means.
    tensors: usize,
    /// Lloyd's iteration alone, as published.
    pub by_factor: Vec<Factor>,
    /// The codec's default, which goes on to regroup the clusters.
    pub regrouped: Outcome,
}

#[derive(Serialize)]
pub struct Factor {
    pub pdf_factor: f64,
    pub both_bounds: Outcome,
    pub lower_bound: Outcome,
    /// Tensors whose SQNR is higher with the upper bound, and those whose SQNR is lower.
    upper_bound_helps: usize,
    upper_bound_hurts: usize,
}

/// Of one tensor, or a mean in which each tensor counts by its size.
#[derive(Clone, Copy, Serialize)]
pub struct Outcome {
    start_sqnr_db: f64,
    pub sqnr_db: f64,
    /// The entropy of the indices.
    bits: f64,
    /// A plain mean, since an iteration costs the same on any tensor.
    pub iterations: f64,
    /// Tensors on which the iteration was cut short.
    unconverged: usize,
}

impl Outcome {
    fn of(found: &Clustering) -> Self {
        let weights = found.counts.iter().sum::<u64>() as f64;
        let shares = found.counts.iter().filter(|&&count| count > 0).map(|&n| n as f64 / weights);
        Self {
            start_sqnr_db: 10.0 * (found.signal / found.start_error).log10(),
            sqnr_db: found.sqnr(),
            bits: shares.map(|share| -share * share.log2()).sum(),
            iterations: found.iterations.into(),
            unconverged: usize::from(!found.converged),
        }
    }

    /// Over tensors, each given with its size.
    fn mean(tensors: impl ExactSizeIterator<Item = (f64, Self)> + Clone) -> Self {
        let sum = |term: &dyn Fn((f64, Self)) -> f64| tensors.clone().map(term).sum::<f64>();
        let weights = sum(&|(size, _)| size);
        Self {
            start_sqnr_db: sum(&|(size, one)| size * one.start_sqnr_db) / weights,
            sqnr_db: sum(&|(size, one)| size * one.sqnr_db) / weights,
            bits: sum(&|(size, one)| size * one.bits) / weights,
            iterations: sum(&|(_, one)| one.iterations) / tensors.len() as f64,
            unconverged: tensors.clone().map(|(_, one)| one.unconverged).sum(),
        }
    }

    fn cells(&self, start: String) -> Vec<String> {
        vec![
            start,
            format!("{:.2}", self.start_sqnr_db),
            format!("{:.2}", self.sqnr_db),
            format!("{:.2}", self.bits),
            format!("{:.0}", self.iterations),
            self.unconverged.to_string(),
        ]
    }
}

impl Starts {
    pub fn measure(tensors: &[Selected<'_>], clusters: usize) -> Result<Self> {
        let default = Settings { clusters, ..Settings::default() };
        default.check()?;
        let plain = |pdf_factor| {
            [true, false].map(|upper_bound| Settings {
                pdf_factor,
                upper_bound,
                regroup: false,
                ..default
            })
        };
        let starts: Vec<_> = FACTORS.into_iter().flat_map(plain).chain([default]).collect();

        let outcomes = |tensor: &Selected<'_>| -> Result<Vec<Outcome>, EncodeError> {
            let found = cluster_each(&Normalized::new(tensor.input())?.input(), &starts)?;
            // Below this the error is the histogram's rounding: the codebook is exact.
            let is_exact = found.iter().any(|found| found.error <= 1e-12 * found.signal);
            if is_exact {
                Err(EncodeError::Unfit)
            } else {
                Ok(found.iter().map(Outcome::of).collect())
            }
        };
        let measured = parallel::map(tensors.iter().collect(), |tensor| {
            let outcomes = fitting(outcomes(tensor))?;
            tensor.input().progress.advance(tensor.input().layout.size())?;
            Ok(outcomes.map(|outcomes| (tensor.input().layout.len as f64, outcomes)))
        })?;
        let measured: Vec<_> = measured.into_iter().flatten().collect();

        let mean =
            |start: usize| Outcome::mean(measured.iter().map(|(size, all)| (*size, all[start])));
        let wins = |start: usize, over: usize| {
            measured.iter().filter(|(_, all)| all[start].sqnr_db > all[over].sqnr_db + TIE).count()
        };
        let by_factor = (0..).step_by(2).zip(FACTORS).map(|(both, pdf_factor)| Factor {
            pdf_factor,
            both_bounds: mean(both),
            lower_bound: mean(both + 1),
            upper_bound_helps: wins(both, both + 1),
            upper_bound_hurts: wins(both + 1, both),
        });
        Ok(Self {
            clusters,
            tensors: measured.len(),
            by_factor: by_factor.collect(),
            regrouped: mean(starts.len() - 1),
        })
    }

    pub fn describe(&self) -> String {
        if self.tensors == 0 {
            return format!(
                "No tensor has more than {} distinct values to cluster.",
                self.clusters
            );
        }
        let mut rows = Vec::new();
        for row in &self.by_factor {
            let factor = row.pdf_factor;
            if factor == 0.0 {
                rows.push(row.both_bounds.cells("even".into()));
                continue;
            }
            let wins = [row.upper_bound_helps, row.upper_bound_hurts].map(|n| vec![n.to_string()]);
            let both = row.both_bounds.cells(format!("factor {factor}, both bounds"));
            let lower = row.lower_bound.cells(format!("factor {factor}, lower bound"));
            rows.extend(
                [both, lower].into_iter().zip(wins).map(|cells| [cells.0, cells.1].concat()),
            );
        }
        rows.push(self.regrouped.cells("codec's default".into()));
        let header =
            ["start", "SQNR at start", "at the end", "bits", "iterations", "cut short", "wins"];
        format!(
            "k-means with {} centres on {}:\n\n{}\n\n\
             Bits: the indices' entropy. Wins: tensors on which a start beats the other of its factor.",
            self.clusters,
            text::count(self.tensors, "tensor"),
            text::table(&header, 1, rows),
        )
    }
}
