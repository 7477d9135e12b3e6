//! `dusq detach`.

use std::path::PathBuf;

use super::{Context, text};
use crate::Result;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The delta, which is rewritten in place. It decodes as before, so later links still restore
    archive: PathBuf,
    /// A base that does not lie beside it under its old name. May be repeated, nearest first
    #[arg(long)]
    base: Vec<PathBuf>,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let report = context.watch(|| crate::detach(&args.archive, &args.base, &context.progress))?;
    context.render(&report, |report| {
        let path = text::path(&args.archive);
        if report.bases.is_empty() {
            return format!("{path} needs no base, and was left as it is.");
        }
        let (before, after) = (text::size(report.input_bytes), text::size(report.output_bytes));
        let bases = text::printable(&report.bases.join(", "));
        format!("{path} now stands alone: {before} to {after}.\nIt no longer needs {bases}.")
    })
}
