//! `dusq analyze`: the two papers' experiments, on any checkpoint.

mod figures;
mod magnitudes;
mod report;
mod rows;
mod select;
mod starts;
mod tally;
mod values;

use std::path::PathBuf;

use bytemuck::cast_slice;
use globset::Glob;
use report::{Report, Summary, Sweep};
use rows::Rows;
use select::Selected;
use starts::Starts;
use tally::Tally;
use values::Normalized;

use super::Context;
use super::design::Case;
use super::plot::PlotArgs;
use crate::codec::{EncodeError, Input, fitting};
use crate::common::source::Memory;
use crate::formats::Reading;
use crate::plan::items::collect;
use crate::tensor::Layout;
use crate::theory::Design;
use crate::threads::parallel;
use crate::{Dtype, Error, Result};

/// Weights measured in each tensor, unless all are asked for. It covers the paper's whole matrix.
const SAMPLE_LEN: usize = 1 << 17;
/// Tensors whose tallies are held at a time.
const WAVE: usize = 128;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A checkpoint or an archive
    input: PathBuf,
    /// Take the tensors whose names match, instead of the weight matrices. May be repeated
    #[arg(long, value_name = "GLOB")]
    tensor: Vec<Glob>,
    /// Measure every weight, instead of a fixed sample of 131072 from each tensor
    #[arg(long)]
    exact: bool,
    /// Also run k-means with K centres from each bounded-PDF start, on every weight
    #[arg(long, value_name = "K")]
    clusters: Option<usize>,
    #[command(flatten)]
    case: Case,
    #[command(flatten)]
    plots: PlotArgs,
    /// The base of the input, if that is a delta. Repeat it for a base's own bases
    #[arg(long)]
    base: Vec<PathBuf>,
    /// Read files instead of mapping them
    #[arg(long)]
    no_mmap: bool,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let design = args.case.design()?;
    let checkpoint =
        Reading { mapped: !args.no_mmap, ..Reading::default() }.open(&args.input, &args.base)?;
    let (items, _) = collect(&checkpoint, None, &context.progress)?;
    let tensors = select::select(&items, &args.tensor, &context.progress)?;
    let size: u64 = tensors.iter().map(|tensor| tensor.input().layout.size()).sum();
    context.progress.start(if args.clusters.is_some() { 2 * size } else { size });
    let (report, tally) = context.watch(|| analyze(&tensors, &design, &args))?;
    args.plots.save(&checkpoint.origins, || figures::all(&report, &tally, &design))?;
    context.render(&report, Report::describe)
}

fn analyze(tensors: &[Selected<'_>], design: &Design, args: &Args) -> Result<(Report, Tally)> {
    let starts = args.clusters.map(|clusters| Starts::measure(tensors, clusters)).transpose()?;
    let (mut total, mut summaries, mut skipped) = (Tally::new(), Vec::new(), Vec::new());
    let mut measured = Vec::new();
    for wave in tensors.chunks(WAVE) {
        let results = parallel::map(wave.iter().collect(), |tensor| {
            let result = fitting(measure(tensor, design, args.exact))?;
            tensor.input().progress.advance(tensor.input().layout.size())?;
            Ok(result)
        })?;
        for (tensor, result) in wave.iter().zip(results) {
            let Some((summary, tally)) = result else {
                skipped.push(tensor.name.clone());
                continue;
            };
            total.add(&tally, summary.weights as f64 / tally.weights);
            summaries.push(summary);
            measured.push(tensor);
        }
    }
    // Of equals, the first.
    let Some(largest) = measured.iter().rev().max_by_key(|tensor| tensor.input().layout.len) else {
        return Err(Error::InvalidArgument(nothing_to_measure(tensors, args).into()));
    };
    let weights = summaries.iter().map(|summary| summary.weights).sum();
    let report = Report {
        sampled: !args.exact && largest.input().layout.len > SAMPLE_LEN as u64,
        overall: Summary::new("overall", weights, None, &total, design),
        tensors: summaries,
        skipped,
        sweep: Sweep::new(&total, design),
        rows: fitting(Rows::measure(largest, design))?,
        starts,
    };
    Ok((report, total))
}

fn measure(
    tensor: &Selected<'_>,
    design: &Design,
    exact: bool,
) -> Result<(Summary, Tally), EncodeError> {
    let (name, whole) = (&tensor.name, tensor.input());
    let summarize = |input: Input<'_>| {
        let values = Normalized::new(input)?;
        let tally = Tally::measure(&values, design)?;
        Ok((Summary::new(name, whole.layout.len, Some(values.rms), &tally, design), tally))
    };
    if exact {
        return summarize(whole);
    }
    // Whole blocks, and whole groups of the rotation.
    let run = design.dual.block.max(128);
    let sample = whole.sample(run, SAMPLE_LEN / run)?;
    let len = sample.len() as u64;
    let layout = Layout { dtype: Dtype::F32, len, row_len: len };
    summarize(Input { layout, source: &Memory(cast_slice::<f32, u8>(&sample)), ..whole })
}

fn nothing_to_measure(tensors: &[Selected<'_>], args: &Args) -> &'static str {
    match (tensors, &args.tensor[..]) {
        ([], []) => "there is no weight matrix to analyze; name other tensors with --tensor",
        ([], _) => "no float tensor's name matches --tensor",
        _ if args.exact => "every tensor is all zeros, or holds NaN or infinity",
        _ => "every tensor's sample is all zeros, or holds NaN or infinity; --exact reads it all",
    }
}
