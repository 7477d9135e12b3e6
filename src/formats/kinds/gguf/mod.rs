//! GGUF, the format of ggml and llama.cpp: keys and values, a list of tensors, then their bytes.

mod header;
mod types;

use self::header::{Entry, Header};
use super::{Format, safetensors};
use crate::Dtype;
use crate::formats::File;
use crate::formats::notes::Notes;
use crate::formats::read::splicer::Splicer;
use crate::formats::read::{Input, Parsed, Purpose, converted_path};
use crate::tensor::manifest::{FileKind, Part};

pub(super) static FORMAT: Format = Format {
    name: "gguf",
    title: "a GGUF file",
    extensions: &["gguf"],
    kinds: &[],
    rank: super::EXPORT_RANK,
    is_always_a_model: true,
    has_views: true,
    recognises,
    read,
    rewrite: None,
};

/// The key in the safetensors metadata for the types of the quantized tensors.
const BLOCK_TYPES: &str = "gguf";

fn recognises(input: &Input<'_>) -> Parsed<bool> {
    Ok(input.head.starts_with(b"GGUF"))
}

fn read(input: &Input<'_>) -> Parsed<Vec<File<'static>>> {
    let header = Header::read(input)?;
    let file = spliced(input, &header)?;
    if input.purpose() == Purpose::Conversion {
        return Ok(vec![converted(&file, &header)?]);
    }
    let mut files = vec![file];
    for name in later_parts(input, &header) {
        let part = input.beside(&name)?;
        // In a folder, each part is read in its own turn.
        if !input.session.is_folder {
            files.push(spliced(&part, &Header::read(&part)?)?);
        }
    }
    Ok(files)
}

/// llama.cpp takes the first part of a split model for the whole, and finds the others by name.
fn later_parts(input: &Input<'_>, header: &Header) -> Vec<String> {
    let name = input.path.file_name().unwrap_or_default().to_string_lossy();
    let ending = |number| format!("-{number:05}-of-{:05}.gguf", header.parts);
    let Some(stem) = name.strip_suffix(&ending(1)) else { return Vec::new() };
    (2..=header.parts).map(|number| format!("{stem}{}", ending(number))).collect()
}

fn spliced(input: &Input<'_>, header: &Header) -> Parsed<File<'static>> {
    let (mut splicer, len) = (Splicer::new(input), input.source.len());
    let nexts = header.tensors.iter().skip(1).map(|next| next.offset).chain([len]);
    let parts = header.tensors.iter().zip(nexts).map(|(entry, next)| part(input, entry, next));
    let parts = parts.collect::<Parsed<Vec<_>>>()?;
    let placed = header.tensors.iter().map(|entry| entry.offset).zip(parts);
    let ends = placed.clone().map(|(offset, part)| offset.saturating_add(part.size()));
    input.check_reaches(ends.max().unwrap_or(0))?;
    placed.for_each(|(offset, part)| splicer.place(offset, part));
    splicer.finish(&FORMAT)
}

/// A quantized tensor is the bytes of its rows, as the `gguf` package gives it. `next` is the offset
/// of what follows it.
fn part(input: &Input<'_>, entry: &Entry, next: u64) -> Parsed<Part> {
    let (name, mut shape) = (entry.name.clone(), entry.shape.clone());
    if let Some(dtype) = types::plain(entry.code) {
        let mut part = input.tensor(name, dtype, shape)?;
        part.hint.alias = alias(&part.name);
        return Ok(part);
    }
    match (types::block(entry.code), shape.last_mut()) {
        // Forks of ggml have many types of their own.
        (None, _) => shape = vec![next.saturating_sub(entry.offset)],
        (Some(block), Some(row)) if row.is_multiple_of(block.values) => {
            *row = (*row / block.values).saturating_mul(block.bytes);
        }
        _ => return Err(input.damaged(format!("the rows of tensor {name:?} are no whole blocks"))),
    }
    let mut part = input.tensor(name, Dtype::U8, shape)?;
    // Nothing has checked the shape of an unknown type, but no weight takes less than a bit.
    let claimed = entry.shape.iter().fold(1, |len, &size| size.saturating_mul(len));
    part.hint.packed_weights = Some(claimed.min(8 * part.size()));
    Ok(part)
}

/// `blk.3.attn_q.weight` as `blk.3.attn.q.weight`, and `blk.3.ffn_up_exps.weight` as
/// `blk.3.experts.up.weight`. The plan knows those words once they stand apart.
fn alias(name: &str) -> Option<String> {
    let (block, leaf) = name.strip_suffix(".weight")?.rsplit_once('.')?;
    let (module, role) = ["attn", "cross_attn", "ffn"]
        .into_iter()
        .find_map(|module| Some((module, leaf.strip_prefix(module)?.strip_prefix('_')?)))?;
    Some(match role.strip_suffix("_exps") {
        Some(role) => format!("{block}.experts.{role}.weight"),
        None => format!("{block}.{module}.{}.weight", role.trim_end_matches("_shexp")),
    })
}

fn converted(file: &File<'static>, header: &Header) -> Parsed<File<'static>> {
    let quantized = header.tensors.iter().filter(|entry| types::plain(entry.code).is_none());
    let types = quantized.map(|Entry { name, code, .. }| {
        (name.clone(), types::block(*code).map_or((*code).into(), |block| block.name.into()))
    });
    let types = serde_json::Value::Object(types.collect());
    let notes = Notes::from([(BLOCK_TYPES.into(), types.to_string())]);
    let pieces = safetensors::assemble(file.tensors().cloned().collect(), Some(&notes))?;
    Ok(File::new(converted_path(&file.path), FileKind::Safetensors, pieces))
}
