//! Finding each tensor's values in the file.
//!
//! The parser hands out a tensor only as a whole copy. So each is read once and looked up among the
//! storages by its hash. Nearly all are a whole storage, and from then on are a range of the file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crc_fast::CrcAlgorithm;
use pytorch_reader::{PytorchReader, Tensor};

use crate::Result;
use crate::common::source::Source;
use crate::formats::file::Input;
use crate::formats::zipped::Zip;
use crate::formats::{Piece, digest, format, refuse, slice, tensor};
use crate::threads::parallel;

const HASH: CrcAlgorithm = CrcAlgorithm::Crc64Nvme;
/// Tensors are copied this many bytes at a time, or singly.
const WAVE_BYTES: usize = 64 << 20;
/// Views can repeat a storage, so a tiny file can claim any size. This many times is believed.
const MOST_REPEATS: u64 = 256;

/// Each tensor in order of name, with its offset if it is a range of the file.
pub(super) fn locate(
    input: &Input<'_>,
    zip: Option<&Zip<'_>>,
    reader: &PytorchReader,
) -> Result<Vec<(Option<u64>, Piece<'static>)>> {
    let Input { path, source, spill, .. } = input;
    let progress = &input.reading.progress;
    let mut tensors: Vec<_> = reader.tensors().values().collect();
    tensors.sort_unstable_by_key(|tensor| &tensor.name);
    let stored = reader.metadata().total_data_size.unwrap_or(0) as u64;
    let total = tensors.iter().map(|tensor| tensor.byte_len() as u64).sum();
    let largest = stored.max(WAVE_BYTES as u64);
    if total > stored.saturating_mul(MOST_REPEATS).max(largest)
        || tensors.iter().any(|tensor| tensor.byte_len() as u64 > largest)
    {
        return Err(refuse(path, format!("its views expand {stored} bytes to {total}")));
    }

    let ranges = match zip {
        Some(zip) => zip.members.iter().filter_map(|member| member.stored.clone()).collect(),
        None => legacy_storages(&**source, stored, &tensors)?,
    };
    let end = ranges.last().map_or(source.len(), |last| last.end);
    let hashed = parallel::map(ranges, |range: Range<u64>| {
        let hash = digest(HASH, &*slice(source, range.clone()), progress)?;
        Ok(((range.end - range.start, hash), range.start))
    })?;
    let mut offsets = HashMap::<_, Vec<_>>::new();
    hashed.into_iter().for_each(|(key, offset)| offsets.entry(key).or_default().push(offset));

    progress.start(total);
    let mut found = Vec::with_capacity(tensors.len());
    for wave in waves(&tensors) {
        found.extend(parallel::map(wave.to_vec(), |tensor| {
            let bytes = tensor.read().map_err(|error| super::unreadable(path, error))?;
            let key = (bytes.len() as u64, crc_fast::checksum(HASH, &bytes));
            progress.advance(key.0)?;
            if let Some(offsets) = offsets.get(&key) {
                return Ok((key, slice(source, offsets[0]..offsets[0] + key.0)));
            }
            let room = spill.reserve(key.0)?;
            room.write(0, &bytes).map(|()| (key, Arc::new(room) as Arc<dyn Source>))
        })?);
    }

    // If every tensor was found, the guesses were right, and what follows must be a storage too.
    if zip.is_none()
        && found.iter().all(|(key, _)| offsets.contains_key(key))
        && next_count(&**source, end)?.is_none()
    {
        format::check_size(path, end, source.len())?;
    }

    let placed = tensors.iter().zip(found).map(|(read, (key, values))| {
        let shape = read.shape().iter().map(|&size| size as u64);
        let part = tensor(path, read.name.clone(), super::dtype(read.dtype()), shape)?;
        // Equal tensors take a storage each while they last; any more are tied to the first.
        let offset = offsets.get_mut(&key).and_then(|offsets| match offsets.len() {
            1 => Some(offsets[0]),
            _ => offsets.pop(),
        });
        Ok((offset, (part, values)))
    });
    placed.collect()
}

fn waves<'a>(tensors: &'a [&'a Tensor]) -> impl Iterator<Item = &'a [&'a Tensor]> {
    let mut rest = tensors;
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = rest.iter().take_while(|tensor| {
            bytes += tensor.byte_len();
            bytes <= WAVE_BYTES
        });
        rest.split_off(..fitting.count().max(1))
    })
}

/// The older format ends with its storages, each an element count and then the values. The size of
/// an element is taken from a tensor of that count; a wrong guess only makes later look-ups miss.
fn legacy_storages(file: &dyn Source, stored: u64, tensors: &[&Tensor]) -> Result<Vec<Range<u64>>> {
    let sizes: HashMap<_, _> = tensors
        .iter()
        .map(|tensor| (tensor.num_elements() as u64, tensor.byte_len() as u64))
        .collect();
    let (mut ranges, mut next) = (Vec::new(), file.len().saturating_sub(stored));
    while ranges.len() < tensors.len()
        && let Some(count) = next_count(file, next)?
    {
        let Some(size) = sizes.get(&count).filter(|&size| next + 8 + size <= file.len()) else {
            break;
        };
        ranges.push(next + 8..next + 8 + size);
        next += 8 + size;
    }
    Ok(ranges)
}

/// The element count at `offset`, if a storage can start there.
fn next_count(file: &dyn Source, offset: u64) -> Result<Option<u64>> {
    let Some(room) = file.len().checked_sub(offset + 8) else { return Ok(None) };
    let count: u64 = bytemuck::pod_read_unaligned(&file.read(offset..offset + 8)?);
    Ok((count <= room).then_some(count))
}
