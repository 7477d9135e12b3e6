//! `dusq compress`.

use std::path::{Path, PathBuf};

use super::{Context, pipes, text};
use crate::{Error, Options, PlannedTensor, Report, Result, bulk};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Model folders, or safetensors, PyTorch, GGUF, ONNX or NumPy files, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The archive to write, a folder for the archives, or - for standard output [default: NAME.dusq,
    /// beside each input]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Store each model that has a relative among the inputs as a delta on the closest one
    #[arg(long)]
    find_bases: bool,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let Args { inputs, output, find_bases, options } = args;
    let options = Options { progress: context.progress.clone(), ..options };
    if inputs.len() > 1 || find_bases || output.as_deref().is_some_and(names_a_folder) {
        let folder = output.as_deref();
        pipes::refuse(&inputs, folder)?;
        if folder.is_some_and(|o| o.extension() == Some("dusq".as_ref()) && !names_a_folder(o)) {
            let reason = "each input gets an archive of its own, so `output` must be a folder";
            return Err(Error::InvalidArgument(reason.into()));
        }
        let outcomes = context.watch(|| bulk::compress(&inputs, folder, find_bases, &options))?;
        return context.render_all(&outcomes);
    }
    let input = &inputs[0];
    let output = pipes::output_or(output, input, || bulk::default_archive(input))?;
    let compress = |input: &Path| match options.dry_run {
        true => crate::compress(input, &output, &options),
        false => context.with_output(&output, |output| crate::compress(input, output, &options)),
    };
    let report = context.watch(|| context.with_input(input, Some(&output), compress))?;
    context.render(&report, |report| summary(report, &output))
}

fn names_a_folder(path: &Path) -> bool {
    !pipes::is_pipe(path) && path.is_dir()
        || path.to_string_lossy().ends_with(std::path::is_separator)
}

impl super::bulk::Row for Report {
    const TEXTS: &[&str] = &["base"];
    const NUMBERS: &[&str] = &["from", "to", "bits/weight"];

    fn cells(&self) -> (&'static str, Vec<String>) {
        let result = match (self.plan.is_some(), self.lossy) {
            (true, _) => "predicted",
            (false, true) => "lossy",
            (false, false) => "lossless",
        };
        let [from, to] = [self.input_bytes, self.output_bytes].map(text::size);
        let bits = format!("{:.3}", self.bits_per_weight);
        (result, vec![self.base.clone().unwrap_or_default(), from, to, bits])
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

fn plan_table(tensors: &[PlannedTensor]) -> String {
    let labels = text::labels(tensors.iter().map(|tensor| (&*tensor.file, &*tensor.name)));
    let rows = labels.into_iter().zip(tensors).map(|(label, tensor)| {
        let codec = text::codec(tensor.codec, tensor.delta);
        let (shape, bits) =
            (format!("{:?}", tensor.shape), format!("{:.2}", tensor.bits_per_weight));
        vec![label, shape, tensor.dtype.to_string(), codec, bits]
    });
    text::table(&["tensor", "shape", "dtype", "codec", "bits/weight"], 4, rows)
}

fn summary(report: &Report, output: &Path) -> String {
    let sizes = format!(
        "{} to {}, {:.2} times smaller, {:.3} bits a weight",
        text::size(report.input_bytes),
        text::size(report.output_bytes),
        report.ratio,
        report.bits_per_weight,
    );
    let mut lines = vec![match &report.plan {
        Some(plan) => format!("{}\n\nNothing was written. Predicted: {sizes}.", plan_table(plan)),
        None => format!(
            "Wrote {}: {sizes}, in {:.2} s.",
            pipes::label(output, "output"),
            report.seconds
        ),
    }];
    lines.push(if report.lossy {
        let sqnr =
            report.estimated_sqnr_db.map(|sqnr| format!(", at an estimated SQNR of {sqnr:.1} dB"));
        let tensors = text::count(report.tensors, "tensor");
        format!(
            "The result is lossy: {} of {tensors} quantized{}.",
            report.quantized_tensors,
            sqnr.unwrap_or_default()
        )
    } else {
        "The result is lossless: every tensor comes back exactly.".into()
    });
    if let Some(worst) = report.worst.as_ref().filter(|_| report.tensors > 1) {
        lines.push(text::worst(worst));
    }
    if let Some(base) = &report.base {
        lines.push(format!(
            "Keep the base, {}: {} stored as differences from it, and cannot be restored without it.",
            text::printable(base),
            text::count(report.delta_tensors, "tensor") + if report.delta_tensors == 1 { " is" } else { " are" },
        ));
    }
    if !report.excluded.is_empty() {
        lines.push(format!("Excluded: {}", text::printable(&report.excluded.join(", "))));
    }
    lines.extend(report.warnings.iter().map(|warning| super::with_flags(warning)));
    lines.join("\n")
}
