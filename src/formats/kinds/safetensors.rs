//! The safetensors format: a length, a JSON header, then tensors without gaps.

use std::collections::BTreeMap;

use safetensors::tensor::Metadata;

use super::Format;
use crate::formats::notes::{LONGEST_HEADER, Notes};
use crate::formats::pieces::{in_memory, slice};
use crate::formats::read::mistakes::TRUNCATED;
use crate::formats::read::{Fault, Input, Parsed, unreadable};
use crate::formats::{File, Piece};
use crate::tensor::manifest::{FileKind, Part};
use crate::{Checkpoint, Dtype, Error, Result};

pub(crate) static FORMAT: Format = Format {
    name: "safetensors",
    title: "a safetensors file",
    extensions: &["safetensors"],
    kinds: &[FileKind::Safetensors],
    rank: 1,
    is_always_a_model: false,
    has_views: false,
    recognises,
    read,
    rewrite: Some(|file, tensors| assemble(tensors, file.notes()?.as_ref())),
};

const METADATA: &str = "__metadata__";

/// It has no signature, and its header's length may look like another format's.
fn recognises(input: &Input<'_>) -> Parsed<bool> {
    let head = &input.head;
    Ok(head.get(4..8) == Some(&[0; 4]) && head[8..].trim_ascii().starts_with(b"{"))
}

fn read(input: &Input<'_>) -> Parsed<Vec<File<'static>>> {
    let whole = &input.source;
    let header_len: u64 = bytemuck::pod_read_unaligned(&input.head[..8]);
    if header_len > LONGEST_HEADER {
        let reason = format!("its header has {header_len} bytes; the limit is {LONGEST_HEADER}");
        return Err(input.damaged(reason));
    }
    let (start, found) = (8 + header_len, whole.len());
    if start > found {
        let sizes = format!("expected {start} bytes of header alone, found {found}");
        return Err(input.damaged(format!("{TRUNCATED}: {sizes}")));
    }
    let header: Metadata = serde_json::from_slice(&whole.read(8..start)?).map_err(|error| {
        match error.to_string() {
            cause if cause.starts_with("unknown variant") => unknown_dtype(),
            cause => input.damaged(format!("its header is invalid: {cause:?}")),
        }
    })?;
    input.check_ends_at(start.saturating_add(header.data_len() as u64))?;

    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors.sort_unstable_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let mut pieces = vec![(Part::bytes(start), slice(whole, 0..start))];
    for (name, info) in tensors {
        let dtype = Dtype::from_name(&info.dtype.to_string()).ok_or_else(unknown_dtype)?;
        let part =
            input.tensor(name, dtype, info.shape.iter().map(|&size| size as u64).collect())?;
        let (first, end) = info.data_offsets;
        pieces.push((part, slice(whole, start + first as u64..start + end as u64)));
    }
    Ok(vec![input.file(FileKind::Safetensors, pieces)])
}

fn unknown_dtype() -> Fault {
    unreadable("it has a tensor of a type that dusq does not know")
}

impl<'a> Checkpoint<'a> {
    /// A safetensors file of these tensors, each a name, a dtype, a shape and little-endian values
    /// in row-major order. The values are borrowed, and may have any alignment.
    pub fn from_tensors(
        tensors: impl IntoIterator<Item = (String, Dtype, Vec<u64>, &'a [u8])>,
        metadata: Option<&BTreeMap<String, String>>,
    ) -> Result<Self> {
        let pieces = assemble(Self::from_arrays(tensors)?.files().remove(0).pieces, metadata)?;
        let file = File::new(b"model.safetensors".to_vec(), FileKind::Safetensors, pieces);
        Ok(Self::from_files(false, [file]))
    }
}

/// A new file: a header, then the tensors, the widest types first so that all are aligned.
pub(crate) fn assemble<'a>(
    mut tensors: Vec<Piece<'a>>,
    notes: Option<&Notes>,
) -> Result<Vec<Piece<'a>>> {
    #[derive(serde::Serialize)]
    #[serde(untagged)]
    enum Entry<'a> {
        Notes(&'a Notes),
        Tensor { dtype: Dtype, shape: &'a [u64], data_offsets: [u64; 2] },
    }
    let invalid = |reason: String| Error::InvalidArgument(format!("safetensors {reason}"));

    tensors.sort_by_key(|(part, _)| std::cmp::Reverse(part.dtype.bits()));
    let mut entries = BTreeMap::from_iter(notes.map(|notes| (METADATA, Entry::Notes(notes))));
    let mut end = 0;
    for (part @ Part { name, dtype, shape, .. }, _) in &tensors {
        if *dtype == Dtype::C128 || part.transposed || name == METADATA {
            return Err(invalid(format!("cannot hold {name:?}, for its name, type or order")));
        }
        let data_offsets = [end, end + part.size()];
        end = data_offsets[1];
        if entries.insert(name, Entry::Tensor { dtype: *dtype, shape, data_offsets }).is_some() {
            return Err(invalid(format!("cannot hold two tensors named {name:?} in one file")));
        }
    }
    let mut json = serde_json::to_vec(&entries).map_err(|error| invalid(error.to_string()))?;
    json.resize(json.len().next_multiple_of(8), b' ');
    if json.len() as u64 > LONGEST_HEADER {
        return Err(invalid(format!("allows no header over {LONGEST_HEADER} bytes")));
    }
    tensors.iter_mut().for_each(|(part, _)| part.big_endian = false);
    tensors.insert(0, in_memory([&(json.len() as u64).to_le_bytes()[..], &json].concat()));
    Ok(tensors)
}
