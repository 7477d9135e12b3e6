//! What `torch.save` writes. The pickle is parsed as data, and nothing that it names is called.

mod opcodes;
mod storages;
mod values;

use std::path::Path;

use pytorch_reader::{DType, PickleError, PytorchError, PytorchReader};

use super::file::Input;
use super::names::converted_path;
use super::safetensors::{self, Notes};
use super::zipped::{Member, Zip};
use super::{File, Piece, Purpose, refuse, verbatim};
use crate::tensor::manifest::FileKind;
use crate::{Dtype, Error, Result};

/// The key in the safetensors metadata for what is no tensor.
pub(super) const OTHER_VALUES: &str = "pytorch";
/// Under `lossless`, views that repeat the file's values may add this many bytes, or this share.
const FREE_VIEW_BYTES: u64 = 64 << 10;
const FREE_VIEW_SHARE: u64 = 50;

pub(super) fn is_pytorch(zip: &Zip<'_>) -> bool {
    pickle_member(zip).is_some()
}

/// `zip` is `None` for the older format.
pub(super) fn read(input: &Input<'_>, zip: Option<&Zip<'_>>) -> Result<Vec<File<'static>>> {
    let (path, purpose) = (input.path, input.reading.purpose);
    let reader = match parse(input, zip)? {
        Ok(reader) => reader,
        Err(_) if purpose == Purpose::Verbatim => {
            return Ok(verbatim::files(input, Vec::new(), Vec::new()));
        }
        Err(reason) => return Err(unconvertible(path, &reason)),
    };

    let mut notes = Notes::from([("format".into(), "pt".into())]);
    if purpose == Purpose::Convert {
        notes.extend(values::as_json(path)?.map(|json| (OTHER_VALUES.into(), json)));
    }
    let tensors = storages::locate(input, zip, &reader)?;
    if purpose == Purpose::Verbatim {
        return Ok(keep(input, tensors));
    }
    let pieces = tensors.into_iter().map(|(_, tensor)| tensor).collect();
    let pieces = safetensors::assemble(pieces, Some(&notes))
        .map_err(|error| unconvertible(path, &error.to_string()))?;
    Ok(vec![File::new(converted_path(input.name), FileKind::Safetensors, pieces)])
}

/// Fails on a damaged file. For a sound one that cannot be converted, gives the reason.
fn parse(input: &Input<'_>, zip: Option<&Zip<'_>>) -> Result<Result<PytorchReader, String>> {
    let is_script = |member: &Member| member.name.ends_with("/constants.pkl");
    if zip.is_some_and(|zip| zip.members.iter().any(is_script)) {
        return Ok(Err("it is a TorchScript program; save its state_dict()".into()));
    }
    let error = match PytorchReader::new(input.path) {
        Ok(reader) => return Ok(values::loss(input, zip, &reader)?.map_or(Ok(reader), Err)),
        Err(error) => error,
    };
    // A zip file has shown that it is whole. The older format has only the parser's word.
    let is_whole = match &error {
        PytorchError::Pickle(PickleError::Io(_)) => false,
        PytorchError::InvalidFormat(reason) => reason.starts_with("Expected a dictionary"),
        _ => true,
    };
    let cause = error.to_string();
    if is_whole || zip.is_some() {
        return Ok(Err(format!("it cannot be read as PyTorch weights: {cause:?}")));
    }
    let (state, size) =
        ("it is damaged or truncated, as after an interrupted download", input.source.len());
    Err(refuse(input.path, format!("{state}: found {size} bytes, and {cause:?}")))
}

fn keep(input: &Input<'_>, tensors: Vec<(Option<u64>, Piece<'static>)>) -> Vec<File<'static>> {
    let (mut placed, mut views) = (Vec::new(), Vec::new());
    for (offset, tensor) in tensors {
        match offset {
            Some(offset) => placed.push((offset, tensor)),
            None => views.push(tensor),
        }
    }
    let added: u64 = views.iter().map(|(part, _)| part.size()).sum();
    if added > FREE_VIEW_BYTES.max(input.source.len() / FREE_VIEW_SHARE) {
        // Some tensors without the others would pass for the whole model.
        for (_, (part, _)) in &mut placed {
            (part.is_tensor, part.name) = (false, String::new());
        }
        views.clear();
    }
    verbatim::files(input, placed, views)
}

fn pickle_member<'a>(zip: &'a Zip<'_>) -> Option<&'a Member> {
    let pickles =
        zip.members.iter().filter(|member| member.name.rsplit('/').next() == Some("data.pkl"));
    pickles.min_by_key(|member| member.name.len())
}

fn dtype(dtype: DType) -> Dtype {
    match dtype {
        DType::F64 => Dtype::F64,
        DType::F32 => Dtype::F32,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::I64 => Dtype::I64,
        DType::I32 => Dtype::I32,
        DType::I16 => Dtype::I16,
        DType::I8 => Dtype::I8,
        DType::U64 => Dtype::U64,
        DType::U32 => Dtype::U32,
        DType::U16 => Dtype::U16,
        DType::U8 => Dtype::U8,
        DType::Bool => Dtype::Bool,
    }
}

fn unreadable(path: &Path, error: impl ToString) -> Error {
    refuse(path, format!("it cannot be read as PyTorch weights: {:?}", error.to_string()))
}

fn unconvertible(path: &Path, reason: &str) -> Error {
    refuse(path, format!("{reason}. Only --codec lossless can keep this file"))
}
