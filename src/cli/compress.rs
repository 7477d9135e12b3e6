//! `dusq compress`.

use std::path::{Path, PathBuf};

use super::{Context, text};
use crate::{Error, Options, PlannedTensor, Report, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A model folder, or a safetensors, PyTorch, GGUF, ONNX or NumPy file
    input: PathBuf,
    /// The archive to write [default: NAME.dusq, beside the input]
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let output = args.output.map_or_else(|| default_output(&args.input), Ok)?;
    let options = Options { progress: context.progress.clone(), ..args.options };
    let report = context.watch(|| crate::compress(&args.input, &output, &options))?;
    context.render(&report, |report| summary(report, &output))
}

/// `NAME.dusq`, beside the input.
pub fn default_output(input: &Path) -> Result<PathBuf> {
    if !input.is_dir() {
        return Ok(input.with_extension("dusq"));
    }
    // A folder's name may have dots of its own, and `.` has no name.
    let folder = if input.file_name().is_some() {
        input.components().collect()
    } else {
        input.canonicalize().map_err(Error::io(input))?
    };
    let mut name = folder.into_os_string();
    name.push(".dusq");
    Ok(name.into())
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
        None => format!("Wrote {}: {sizes}, in {:.2} s.", text::path(output), report.seconds),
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
