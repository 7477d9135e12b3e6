//! The safetensors format: a length, a JSON header, then tensors without gaps.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::Metadata;

use super::{Checkpoint, File, Piece, format, in_memory, refuse, slice};
use crate::common::error::require;
use crate::common::source::Source;
use crate::tensor::manifest::{FileKind, Part};
use crate::{Dtype, Error, Result};

/// The format's own limit.
pub(crate) const LONGEST_HEADER: u64 = 100_000_000;
const METADATA: &str = "__metadata__";

/// The text that a header carries beside its tensors.
pub(crate) type Notes = BTreeMap<String, String>;

pub(super) fn read(path: &Path, whole: &Arc<dyn Source>) -> Result<Vec<Piece<'static>>> {
    let header_len: u64 = bytemuck::pod_read_unaligned(&whole.read(0..8)?);
    if header_len > LONGEST_HEADER {
        let reason = format!("its header has {header_len} bytes; the limit is {LONGEST_HEADER}");
        return Err(refuse(path, reason));
    }
    let start = 8 + header_len;
    if start > whole.len() {
        let (cause, found) = ("it is truncated, as after an interrupted download", whole.len());
        let reason = format!("{cause}: expected {start} bytes of header alone, found {found}");
        return Err(refuse(path, reason));
    }
    let header: Metadata = serde_json::from_slice(&whole.read(8..start)?)
        .map_err(|error| refuse(path, format!("its header is invalid: {:?}", error.to_string())))?;
    format::check_size(path, start.saturating_add(header.data_len() as u64), whole.len())?;

    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors.sort_unstable_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let mut pieces = vec![(Part::bytes(start), slice(whole, 0..start))];
    for (name, info) in tensors {
        let dtype = Dtype::from_name(&info.dtype.to_string())
            .ok_or_else(|| refuse(path, format!("tensor {name:?} has an unknown dtype")))?;
        let part = super::tensor(path, name, dtype, info.shape.iter().map(|&size| size as u64))?;
        let (first, end) = info.data_offsets;
        pieces.push((part, slice(whole, start + first as u64..start + end as u64)));
    }
    Ok(pieces)
}

/// The `__metadata__` of a file's header, of `len` bytes with its length in front.
pub(crate) fn notes<B: Deref<Target = [u8]>>(
    len: u64,
    read: impl FnOnce() -> Result<B>,
) -> Result<Option<Notes>> {
    #[derive(serde::Deserialize)]
    struct Header {
        #[serde(rename = "__metadata__")]
        notes: Option<Notes>,
    }
    const INVALID: &str = "a safetensors header is invalid";
    require((8..=8 + LONGEST_HEADER).contains(&len), INVALID)?;
    let header = serde_json::from_slice::<Header>(&read()?[8..]);
    header.map(|header| header.notes).map_err(|_| Error::Damaged(INVALID))
}

impl File<'_> {
    /// The `__metadata__`, if this is a safetensors file with any.
    pub fn notes(&self) -> Result<Option<Notes>> {
        match self.pieces.first().filter(|_| self.kind == FileKind::Safetensors) {
            Some((_, header)) => notes(header.len(), || header.read(0..header.len())),
            None => Ok(None),
        }
    }
}

impl<'a> Checkpoint<'a> {
    /// A safetensors file of these tensors, each a name, a dtype, a shape and little-endian values
    /// in row-major order. The values are borrowed, and may have any alignment.
    pub fn from_tensors(
        tensors: impl IntoIterator<Item = (String, Dtype, Vec<u64>, &'a [u8])>,
        metadata: Option<&BTreeMap<String, String>>,
    ) -> Result<Self> {
        let named = tensors.into_iter().map(|(name, dtype, shape, bytes)| {
            let (part, source) =
                Self::from_array(dtype, &shape, bytes)?.into_files().remove(0).pieces.remove(0);
            Ok((Part { name, ..part }, source))
        });
        let pieces = assemble(named.collect::<Result<_>>()?, metadata)?;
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
