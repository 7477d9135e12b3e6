//! Telling a file's format from its first bytes, and naming what dusq does not read.

use std::path::Path;

use super::refuse;
use crate::archive::MAGIC;
use crate::common::source::Source;
use crate::{Error, Result};

pub(super) const WHAT_IS_READ: &str = "dusq reads safetensors, NumPy's .npy and .npz, PyTorch's .pt, .pth and .bin, and model folders";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Archive,
    Safetensors,
    Npy,
    /// An `.npz`, or what `torch.save` writes.
    Zip,
    /// What `torch.save` wrote before PyTorch 1.6.
    Pickle,
}

/// Other formats, by the offset and bytes of their signatures.
const SIGNATURES: [(usize, &[u8], &str); 9] = [
    (0, b"GGUF", "a GGUF file"),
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
const EXTENSIONS: [(&str, &str); 3] =
    [("onnx", "an ONNX file"), ("msgpack", "a Flax file"), ("pb", "a TensorFlow file")];

/// The format, or `None` for bytes that say nothing of themselves.
///
/// Fails on other known formats, and on what a failed download leaves in place of weights.
pub(super) fn identify(path: &Path, source: &dyn Source) -> Result<Option<Format>> {
    let size = source.len();
    let head = source.read(0..size.min(512))?;
    // Safetensors has no signature, and its header's length may look like another format's.
    let is_safetensors =
        head.get(4..8) == Some(&[0; 4]) && head[8..].trim_ascii().starts_with(b"{");
    let format = match &*head {
        _ if is_safetensors => Format::Safetensors,
        head if head.starts_with(&MAGIC) => Format::Archive,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Format::Npy,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Format::Zip,
        [0x80, 2..=5, ..] => Format::Pickle,
        head => {
            let reason = failed_download(head, size).or_else(|| other_format(path, head));
            return reason.map_or(Ok(None), |reason| Err(refuse(path, reason)));
        }
    };
    Ok(Some(format))
}

/// For a file that has to be a checkpoint, but that [`identify`] made nothing of.
pub(super) fn unknown(path: &Path, size: u64) -> Error {
    if size <= 8 {
        return refuse(path, format!("it has only {size} bytes, as after an interrupted download"));
    }
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return refuse(path, "it is JSON, not weights; give dusq the model's folder");
    }
    refuse(path, format!("its format is unknown; {WHAT_IS_READ}"))
}

/// Fails unless a file has the size that its header gives.
pub(super) fn check_size(path: &Path, expected: u64, found: u64) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    let cause = if found < expected {
        "it is truncated, as after an interrupted download".into()
    } else {
        format!("it has {} extra bytes after the last tensor", found - expected)
    };
    Err(refuse(path, format!("{cause}: expected {expected} bytes, found {found}")))
}

/// The error for an input that is not there.
pub(super) fn missing(path: &Path, source: std::io::Error) -> Error {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.chars().all(|next| next.is_ascii_alphanumeric() || "-_.".contains(next))
    };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_file = ["safetensors", "dusq", "npy", "npz", "pt", "pth", "bin"].map(Some);
    match path.to_str().and_then(|text| text.split_once('/')) {
        Some((owner, name))
            if is_word(owner)
                && is_word(name)
                && !is_file.contains(&extension.to_str())
                && !Path::new(owner).exists() =>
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

fn failed_download(head: &[u8], size: u64) -> Option<String> {
    let text = String::from_utf8_lossy(head).to_ascii_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    if text.starts_with("version https://git-lfs") {
        let real = text.lines().find_map(|line| line.strip_prefix("size ")?.parse::<u64>().ok());
        let real = real.map(|real| format!(" to {real} bytes")).unwrap_or_default();
        return Some(format!("it is a git-lfs pointer{real}, not the weights; run `git lfs pull`"));
    }
    let is_page = ["<!doctype", "<html", "<head", "<body", "<?xml", "<!--"];
    is_page.iter().any(|tag| text.starts_with(tag)).then(|| {
        format!(
            "it is an HTML page of {size} bytes, as a failed download leaves; download it again"
        )
    })
}

fn other_format(path: &Path, head: &[u8]) -> Option<String> {
    let signed = SIGNATURES.iter().find_map(|&(offset, signature, name)| {
        head.get(offset..)?.starts_with(signature).then_some(name)
    });
    let named = EXTENSIONS.iter().find_map(|&(extension, name)| {
        path.extension()?.eq_ignore_ascii_case(extension).then_some(name)
    });
    signed.or(named).map(|name| format!("it is {name}; {WHAT_IS_READ}"))
}
