//! `dusq compare`.

use std::path::PathBuf;

use super::{Context, text};
use crate::formats::{Purpose, Reading};
use crate::{Comparison, Difference, Error, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The reference: a checkpoint or an archive
    first: PathBuf,
    /// What to measure against it
    second: PathBuf,
    /// The base of either, if it is a delta. Repeat it for a base's own bases
    #[arg(long)]
    base: Vec<PathBuf>,
    /// Read files instead of mapping them
    #[arg(long)]
    no_mmap: bool,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let reading =
        Reading { mapped: !args.no_mmap, purpose: Purpose::Comparison, ..Reading::default() };
    let open = |path| reading.open(path, &args.base);
    let (first, second) = (open(&args.first)?, open(&args.second)?);
    let comparison = context.watch(|| crate::compare(&first, &second, &context.progress))?;
    if comparison.tensors.is_empty()
        && comparison.only_in_first.len() + comparison.only_in_second.len() > 0
    {
        return Err(Error::InvalidArgument(
            "the two have no tensor of the same name and shape".into(),
        ));
    }
    context.render(&comparison, describe)
}

fn describe(comparison: &Comparison) -> String {
    let row = |label: String, difference: &Difference, bulk: Option<f64>| {
        let sqnr = match (difference.mismatches, difference.sqnr_db) {
            (0, Some(sqnr)) => format!("{sqnr:.2}"),
            (0, None) => "exact".into(),
            (mismatches, _) => format!("{mismatches} unequal"),
        };
        let error = if difference.max_error == 0.0 {
            "0".into()
        } else {
            format!("{:.3e}", difference.max_error)
        };
        vec![label, sqnr, bulk.map(|sqnr| format!("{sqnr:.2}")).unwrap_or_default(), error]
    };
    let labels =
        text::labels(comparison.tensors.iter().map(|tensor| (&*tensor.file, &*tensor.name)));
    let rows = labels
        .into_iter()
        .zip(&comparison.tensors)
        .map(|(label, tensor)| row(label, &tensor.difference, tensor.bulk_sqnr_db));
    let totals = [
        Vec::new(),
        row("changed tensors".into(), &comparison.changed, None),
        row("overall".into(), &comparison.overall, None),
    ];
    let mut lines = vec![text::table(
        &["tensor", "SQNR (dB)", "of the bulk", "largest error"],
        1,
        rows.chain(totals),
    )];
    lines.extend(comparison.worst.as_ref().map(text::worst));
    for (heading, names) in [
        ("Only in the first, or in another shape", &comparison.only_in_first),
        ("Only in the second, or in another shape", &comparison.only_in_second),
        ("Files only in the first", &comparison.files.only_in_first),
        ("Files only in the second", &comparison.files.only_in_second),
        ("Files without tensors that differ", &comparison.files.unequal),
    ] {
        if !names.is_empty() {
            lines.push(format!("{heading}: {}", text::printable(&names.join(", "))));
        }
    }
    lines.join("\n")
}
