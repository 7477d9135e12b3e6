//! `dusq decompress`.

use std::path::PathBuf;

use super::{Context, text};
use crate::{RestoreOptions, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The archive
    input: PathBuf,
    /// Where to restore it [default: NAME.restored.safetensors, beside the archive]
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: RestoreOptions,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let output = args.output.unwrap_or_else(|| args.input.with_extension("restored.safetensors"));
    let options = RestoreOptions { progress: context.progress.clone(), ..args.options };
    let report = context.watch(|| crate::decompress(&args.input, &output, &options))?;
    context.render(&report, |report| {
        let (tensors, size) =
            (text::count(report.tensors, "tensor"), text::size(report.output_bytes));
        format!("Wrote {}: {tensors}, {size}, in {:.2} s.", text::path(&output), report.seconds)
    })
}
