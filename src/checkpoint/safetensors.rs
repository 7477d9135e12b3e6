//! The safetensors format: a length, a JSON header, then tensors without gaps.

use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::Metadata;

use crate::manifest::Part;
use crate::source::{Slice, Source};
use crate::{Dtype, Error, Result};

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

pub(super) fn read(path: &Path, whole: Arc<dyn Source>) -> Result<Vec<(Part, Arc<dyn Source>)>> {
    let refuse = |reason: String| Error::Checkpoint { path: path.to_owned(), reason };
    let prefix = whole.read(0..whole.len().min(8))?;
    let header_len = <[u8; 8]>::try_from(&*prefix).map_or(u64::MAX, u64::from_le_bytes);
    if header_len > LONGEST_HEADER || 8 + header_len > whole.len() {
        return Err(refuse("not a safetensors file".into()));
    }
    let start = 8 + header_len;
    let header: Metadata = serde_json::from_slice(&whole.read(8..start)?)
        .map_err(|error| refuse(format!("{:?}", error.to_string())))?;
    let expected = start.saturating_add(header.data_len() as u64);
    if expected != whole.len() {
        return Err(refuse(format!(
            "its header describes {expected} bytes, but it has {}",
            whole.len()
        )));
    }
    let slice = |range| Arc::new(Slice { whole: whole.clone(), range }) as Arc<dyn Source>;
    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors.sort_unstable_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let mut parts = vec![(Part::bytes(start), slice(0..start))];
    for (name, info) in tensors {
        let dtype = Dtype::from_name(&info.dtype.to_string())
            .ok_or_else(|| refuse(format!("unknown dtype {}", info.dtype)))?;
        let part = Part::tensor(name, dtype, info.shape.iter().map(|&size| size as u64).collect());
        parts.push((
            part,
            slice(start + info.data_offsets.0 as u64..start + info.data_offsets.1 as u64),
        ));
    }
    Ok(parts)
}
