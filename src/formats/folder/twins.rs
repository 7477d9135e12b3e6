//! Recognising the weights of a folder's safetensors in another format.

use std::collections::HashMap;

use super::walk::Entry;
use crate::common::scratch::Scratch;
use crate::formats::names::{Name, family, split};
use crate::formats::pytorch::OTHER_VALUES;
use crate::formats::{File, Piece, Purpose, Reading};
use crate::tensor::convert::convert;
use crate::threads::parallel;
use crate::{Error, Progress, Result};

/// The stems and extensions that other frameworks give a model's weights.
const EXPORTS: [(&str, &str); 9] = [
    ("tf_model", "h5"),
    ("flax_model", "msgpack"),
    ("diffusion_flax_model", "msgpack"),
    ("rust_model", "ot"),
    ("openvino_model", "bin"),
    ("openvino_model", "xml"),
    ("model", "onnx"),
    ("model", "onnx_data"),
    ("model", "tflite"),
];

/// Folders of exports beside the safetensors, and the extensions of the weights in them.
const EXPORT_FOLDERS: [(&str, &[&str]); 3] =
    [("onnx", &["onnx", "onnx_data"]), ("openvino", &["bin", "xml"]), ("original", &["pth"])];

/// Whether a file has the usual name for an export of the safetensors in some folder. dusq cannot
/// read these formats, so the name has to do.
pub(super) fn is_export(name: &Name, has_safetensors: impl Fn(&[u8]) -> bool) -> bool {
    let (parent, folder) = split(&name.folder);
    let in_folder = |&(known, extensions): &(&str, &[&str])| {
        known.as_bytes() == folder && extensions.contains(&&*name.extension)
    };
    EXPORTS.contains(&(family(&name.stem), &name.extension)) && has_safetensors(&name.folder)
        || EXPORT_FOLDERS.iter().any(in_folder) && has_safetensors(parent)
}

/// Whether PyTorch files with the name of `safetensors` also have their values.
pub(super) fn have_same_values(
    pytorch: &[&Entry],
    safetensors: &[&File<'static>],
    reading: &Reading,
) -> Result<bool> {
    let by_name: HashMap<_, _> = safetensors
        .iter()
        .flat_map(|file| file.tensors())
        .map(|tensor| (&tensor.0.name, tensor))
        .collect();
    // Any other name may be a training checkpoint, which is more than its tensors.
    let is_usual = pytorch.iter().all(|entry| entry.name.is_usual_pytorch());
    let reading = Reading { purpose: Purpose::Convert, ..reading.clone() };
    let (mut shared, mut other) = (0, 0);
    for entry in pytorch.iter().filter(|entry| !entry.name.is_index) {
        let files = match super::read_weights(entry, &reading, &Default::default()) {
            // Such as the git-lfs pointer of a format that was not wanted.
            Err(Error::Checkpoint { .. }) => return Ok(is_usual),
            files => files?,
        };
        for tensor in files.iter().flat_map(File::tensors) {
            match by_name.get(&tensor.0.name) {
                Some(kept) if is_same(tensor, kept, &reading.progress)? => {
                    shared += tensor.0.size()
                }
                Some(_) => return Ok(false),
                None => other += tensor.0.size(),
            }
        }
        for file in files.iter().filter(|_| !is_usual) {
            if file.notes()?.is_some_and(|notes| notes.contains_key(OTHER_VALUES)) {
                return Ok(false);
            }
        }
    }
    // Conversion to safetensors drops tied copies and fixed buffers.
    Ok(other == 0 || is_usual && other <= shared)
}

/// Whether a tensor's values can be had from `kept`, as they are or rounded to the tensor's type.
fn is_same(
    (part, values): &Piece<'_>,
    (kept, kept_values): &Piece<'_>,
    progress: &Progress,
) -> Result<bool> {
    if !kept.dtype.converts_to(part.dtype) || part.shape != kept.shape {
        return Ok(false);
    }
    let (Some(from), Some(to)) = (kept.layout(), part.layout()) else { return Ok(true) };
    let equal = parallel::map((0..from.chunk_count()).collect(), |chunk| {
        progress.check()?;
        let expected = values.read(to.bytes(to.chunk(chunk)))?;
        let mut found = Scratch::new(expected.len());
        convert(
            from.dtype,
            &kept_values.read(from.bytes(from.chunk(chunk)))?,
            to.dtype,
            &mut found,
        );
        Ok(*found == *expected)
    })?;
    Ok(!equal.contains(&false))
}
