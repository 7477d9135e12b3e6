//! Naming what is wrong with an input: a failed download, or a format that dusq does not read.

use std::path::Path;

use super::{Input, refuse};
use crate::formats::Format;
use crate::{Error, Result};

pub(crate) const TRUNCATED: &str = "it is truncated, as after an interrupted download";

/// Other formats, by the offset and bytes of their signatures.
const SIGNATURES: [(usize, &[u8], &str); 10] = [
    (0, &crate::archive::MAGIC, "a dusq archive"),
    (0, b"PK", "a zip file of other things"),
    (0, b"lmgg", "a GGML file"),
    (0, b"\x89HDF", "an HDF5 (Keras) file"),
    (4, b"TFL3", "a TensorFlow Lite file"),
    (0, b"\x1f\x8b", "a gzip file"),
    (0, b"\x28\xb5\x2f\xfd", "a Zstandard file"),
    (0, b"\xfd7zXZ", "an xz file"),
    (0, b"7z\xbc\xaf", "a 7-Zip file"),
    (257, b"ustar", "a tar file"),
];

/// Formats without a signature.
const EXTENSIONS: [(&str, &str); 2] = [("msgpack", "a Flax file"), ("pb", "a TensorFlow file")];

/// The error for an input that is not there.
pub(super) fn missing(path: &Path, source: std::io::Error) -> Error {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.chars().all(|next| next.is_ascii_alphanumeric() || "-_.".contains(next))
    };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let extension = extension.to_string_lossy();
    let is_file =
        matches!(&*extension, "dusq" | "bin") || Format::with_extension(&extension).is_some();
    if path.to_string_lossy().contains("://") {
        return refuse(path, "it is a URL; download it first, as with `curl -LO URL`");
    }
    match path.to_str().and_then(|text| text.split_once('/')) {
        Some((owner, name))
            if is_word(owner) && is_word(name) && !is_file && !Path::new(owner).exists() =>
        {
            let command = format!("hf download {owner}/{name} --local-dir {name}");
            refuse(
                path,
                format!(
                    "no such file or folder; if it names a model on the Hugging Face Hub, download it first with `{command}`"
                ),
            )
        }
        _ => Error::io(path)(source),
    }
}

/// For a file of no known format: fails if it is what a failed download leaves.
pub(crate) fn failed_download(input: &Input<'_>) -> Result<()> {
    let (name, size) = (&input.name, input.source.len());
    let text = String::from_utf8_lossy(&input.head).to_ascii_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let is_page = ["<!doctype", "<html", "<head", "<body", "<?xml", "<!--"];
    let is_safetensors = name.is_safetensors() && !name.is_index;
    let is_alone = !input.session.is_folder && input.purpose() != super::Purpose::Lossless;
    let reason = if text.starts_with("version https://git-lfs") {
        let real = text.lines().find_map(|line| line.strip_prefix("size ")?.parse::<u64>().ok());
        let real = real.map(|real| format!(" to {real} bytes")).unwrap_or_default();
        format!("it is a git-lfs pointer{real}, not the file itself; run `git lfs pull`")
    } else if !name.is_weights() && !is_alone {
        return Ok(());
    } else if is_page.iter().any(|tag| text.starts_with(tag)) {
        format!(
            "it is an HTML page of {size} bytes, as a failed download leaves; download it again"
        )
    } else if size == 0 && (name.extension != "bin" || name.is_usual_pytorch())
        || size <= 8 && is_safetensors
    {
        format!("it has only {size} bytes, as after an interrupted download")
    } else if is_safetensors && !input.head.starts_with(&crate::archive::MAGIC) {
        "it does not start as safetensors do, as after a failed download".into()
    } else {
        return Ok(());
    };
    Err(refuse(&input.path, reason))
}

/// What a file of no format that dusq reads is instead.
pub(super) fn unknown_weights(input: &Input<'_>) -> String {
    let signed = SIGNATURES.iter().find_map(|&(offset, signature, name)| {
        input.head.get(offset..)?.starts_with(signature).then_some(name)
    });
    let named = EXTENSIONS.iter().find(|(extension, _)| input.name.extension == *extension);
    match signed.or(named.map(|&(_, name)| name)) {
        Some(name) => format!("it is {name}"),
        None if input.name.extension == "json" || input.name.is_index => {
            "it is JSON, not weights, so give dusq the model's folder".into()
        }
        None => "its format is unknown".into(),
    }
}
