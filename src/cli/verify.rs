//! `dusq verify`.

use std::path::PathBuf;

use super::{Context, text};
use crate::Result;
use crate::formats::Reading;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The archive
    archive: PathBuf,
    /// Check too that this is the base of a delta. Repeat it for a base's own bases
    #[arg(long)]
    base: Vec<PathBuf>,
}

#[derive(serde::Serialize)]
struct Verified {
    ok: bool,
    tensors: usize,
    stored_bytes: u64,
    /// The base that a delta needs, if none was given to check.
    unchecked_base: Option<String>,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let mut archive = Reading::default().open_archive(&args.archive)?;
    let mut unchecked_base = archive.base_name().map(str::to_owned);
    if !args.base.is_empty() {
        archive = archive.with_base(Reading::default().open_base(&args.base)?);
        unchecked_base = None;
    }
    context.watch(|| archive.verify(&context.progress))?;
    let verified = Verified {
        ok: true,
        tensors: archive.all_tensors().count(),
        stored_bytes: archive.stored_bytes(),
        unchecked_base,
    };
    context.render(&verified, |verified| {
        let (tensors, size) =
            (text::count(verified.tensors, "tensor"), text::size(verified.stored_bytes));
        let base = verified.unchecked_base.as_deref().map(text::printable);
        let base = base.map(|base| {
            format!("\nIt is a delta, and needs {base}. Use --base to check that too.")
        });
        format!(
            "{} is intact: {tensors}, {size}.{}",
            text::path(&args.archive),
            base.unwrap_or_default()
        )
    })
}
