//! `dusq inspect`.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Context, text};
use crate::formats::Reading;
use crate::tensor::manifest::bits_per_weight;
use crate::{Codec, Dtype, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The archive, or - for standard input
    archive: PathBuf,
}

#[derive(serde::Serialize)]
struct Listing<'a> {
    stored_bytes: u64,
    decoded_bytes: u64,
    weights: u64,
    bits_per_weight: f64,
    base: Option<&'a str>,
    /// Files that hold no tensors.
    other_files: Vec<Cow<'a, str>>,
    tensors: Vec<Row<'a>>,
}

#[derive(serde::Serialize)]
struct Row<'a> {
    file: Cow<'a, str>,
    name: &'a str,
    shape: &'a [u64],
    dtype: Dtype,
    codec: Codec,
    delta: bool,
    stored_bytes: u64,
    bits_per_weight: f64,
}

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    context.watch(|| context.with_input(&args.archive, None, |archive| list(archive, context)))
}

fn list(path: &Path, context: &Context) -> Result<String> {
    let archive = Reading::default().open_archive(path)?;
    let tensors = archive.all_tensors().map(|tensor| Row {
        file: tensor.file(),
        name: tensor.name(),
        shape: tensor.shape(),
        dtype: tensor.dtype(),
        codec: tensor.codec(),
        delta: tensor.is_delta(),
        stored_bytes: tensor.stored_bytes(),
        bits_per_weight: bits_per_weight(tensor.stored_bytes(), tensor.elements()),
    });
    let manifest = &archive.manifest;
    let mut listed: HashSet<_> = manifest.tensors().map(|(_, file, _)| &*file.path).collect();
    let others = manifest.files.iter().map(|file| &*file.path).filter(|&path| listed.insert(path));
    let weights = archive.weights();
    let listing = Listing {
        stored_bytes: archive.stored_bytes(),
        decoded_bytes: archive.decoded_bytes(),
        weights,
        bits_per_weight: bits_per_weight(archive.stored_bytes(), weights),
        base: archive.base_name(),
        other_files: others.map(String::from_utf8_lossy).collect(),
        tensors: tensors.collect(),
    };
    context.render(&listing, describe)
}

fn describe(listing: &Listing<'_>) -> String {
    let labels = text::labels(listing.tensors.iter().map(|row| (&*row.file, row.name)));
    let rows = listing.tensors.iter().zip(labels).map(|(row, label)| {
        let bits = format!("{:.3}", row.bits_per_weight);
        vec![
            label,
            format!("{:?}", row.shape),
            row.dtype.to_string(),
            text::codec(row.codec, row.delta),
            text::size(row.stored_bytes),
            bits,
        ]
    });
    let mut lines = vec![
        text::table(&["tensor", "shape", "dtype", "codec", "size", "bits/weight"], 4, rows),
        String::new(),
    ];
    if !listing.other_files.is_empty() {
        lines.push(format!("Other files: {}", text::printable(&listing.other_files.join(", "))));
    }
    lines.extend(listing.base.map(|base| format!("Needs its base: {}", text::printable(base))));
    lines.push(format!(
        "{}, {} weights, {} in {}: {:.3} bits a weight.",
        text::count(listing.tensors.len(), "tensor"),
        indicatif::HumanCount(listing.weights),
        text::size(listing.decoded_bytes),
        text::size(listing.stored_bytes),
        listing.bits_per_weight,
    ));
    lines.join("\n")
}
