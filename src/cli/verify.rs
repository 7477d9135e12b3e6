//! `dusq verify`.

use std::path::{Path, PathBuf};

use super::{Context, pipes, text};
use crate::{Result, VerifyReport, bulk};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The archives, or - for standard input
    #[arg(required = true, value_name = "ARCHIVE")]
    archives: Vec<PathBuf>,
    /// The base of a delta, unless it lies beside it. Repeat it for a base's own bases
    #[arg(long)]
    base: Vec<PathBuf>,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let (bases, progress) = (&args.base, &context.progress);
    let [archive] = &args.archives[..] else {
        pipes::refuse(&args.archives, None)?;
        return context
            .render_all(&context.watch(|| bulk::verify(&args.archives, bases, progress))?);
    };
    let verify = |archive: &Path| crate::verify(archive, bases, progress);
    let report = context.watch(|| context.with_input(archive, None, verify))?;
    context.render(&report, |report| summary(report, archive))
}

fn summary(report: &VerifyReport, archive: &Path) -> String {
    let (tensors, size) = (text::count(report.tensors, "tensor"), text::size(report.stored_bytes));
    let intact = format!("{} is intact: {tensors}, {size}.", pipes::label(archive, "input"));
    let checked =
        report.base.iter().map(|base| format!("So is its base, {}.", text::printable(base)));
    let unchecked = report.unchecked_base.iter().map(|base| {
        format!("It is a delta, and needs {}. Use --base to check that too.", text::printable(base))
    });
    [intact].into_iter().chain(checked).chain(unchecked).collect::<Vec<_>>().join("\n")
}

impl super::bulk::Row for VerifyReport {
    const TEXTS: &[&str] = &["base"];
    const NUMBERS: &[&str] = &["tensors", "size"];

    fn cells(&self) -> (&'static str, Vec<String>) {
        let unchecked = self.unchecked_base.as_ref().map(|base| format!("{base}, not found"));
        let base = unchecked.or_else(|| self.base.clone()).unwrap_or_default();
        let result = if self.unchecked_base.is_some() { "needs base" } else { "intact" };
        (result, vec![base, self.tensors.to_string(), text::size(self.stored_bytes)])
    }
}
