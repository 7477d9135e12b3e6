//! `dusq decompress`.

use std::path::{Path, PathBuf};

use super::{Context, text};
use crate::{RestoreOptions, RestoreReport, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The archive
    input: PathBuf,
    /// The file or folder to write [default: NAME.restored, with a file's extension]
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: RestoreOptions,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let options = RestoreOptions { progress: context.progress.clone(), ..args.options };
    let output = args.output.map_or_else(|| crate::restored_path(&args.input, &options), Ok)?;
    let report = context.watch(|| crate::decompress(&args.input, &output, &options))?;
    context.render(&report, |report| summary(report, &output))
}

fn summary(report: &RestoreReport, output: &Path) -> String {
    let mut contents = text::count(report.tensors, "tensor");
    if report.format.is_none() {
        contents = format!("{}, {contents}", text::count(report.files, "file"));
    }
    let (path, size) = (text::path(output), text::size(report.output_bytes));
    let wrote = format!("Wrote {path}: {contents}, {size}, in {:.2} s.", report.seconds);
    let warnings = report.warnings.iter().map(|warning| super::with_flags(warning));
    std::iter::once(wrote).chain(warnings).collect::<Vec<_>>().join("\n")
}
