//! `dusq decompress`.

use std::path::{Path, PathBuf};

use super::{Context, pipes, text};
use crate::{RestoreOptions, RestoreReport, Result, bulk};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The archives, or - for standard input
    #[arg(required = true, value_name = "ARCHIVE")]
    archives: Vec<PathBuf>,
    /// The file or folder to write, a folder for several, or - for standard output [default:
    /// NAME.restored, with a file's extension]
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: RestoreOptions,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let options = RestoreOptions { progress: context.progress.clone(), ..args.options };
    let [archive] = &args.archives[..] else {
        let (archives, folder) = (&args.archives, args.output.as_deref());
        pipes::refuse(archives, folder)?;
        return context
            .render_all(&context.watch(|| bulk::decompress(archives, folder, &options))?);
    };
    let output =
        pipes::output_or(args.output, archive, || crate::restored_path(archive, &options))?;
    let restore = |archive: &Path| match pipes::is_pipe(&output) {
        true => crate::decompress_to(archive, &mut context.take_stdout()?, &options),
        false => crate::decompress(archive, &output, &options),
    };
    let report = context.watch(|| context.with_input(archive, Some(&output), restore))?;
    context.render(&report, |report| summary(report, &output))
}

impl super::bulk::Row for RestoreReport {
    const TEXTS: &[&str] = &[];
    const NUMBERS: &[&str] = &["tensors", "size"];

    fn cells(&self) -> (&'static str, Vec<String>) {
        ("restored", vec![self.tensors.to_string(), text::size(self.output_bytes)])
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

fn summary(report: &RestoreReport, output: &Path) -> String {
    let mut contents = text::count(report.tensors, "tensor");
    if report.format.is_none() {
        contents = format!("{}, {contents}", text::count(report.files, "file"));
    }
    let (path, size) = (pipes::label(output, "output"), text::size(report.output_bytes));
    let wrote = format!("Wrote {path}: {contents}, {size}, in {:.2} s.", report.seconds);
    let warnings = report.warnings.iter().map(|warning| super::with_flags(warning));
    std::iter::once(wrote).chain(warnings).collect::<Vec<_>>().join("\n")
}
