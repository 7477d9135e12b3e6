//! Writing an archive's tensors over those in memory, all of them or none.

use std::collections::HashMap;

use super::Archive;
use crate::codec::Output;
use crate::common::scratch::Scratch;
use crate::delta::{self, Change, hash};
use crate::tensor::CHUNK_LEN;
use crate::threads::parallel;
use crate::{Dtype, Element, Error, Result};

/// A tensor in memory, for [`Archive::patch`] to change.
pub struct TensorMut<'a> {
    /// The name of the archive's tensor that it is to become.
    pub name: &'a str,
    /// The type of its values.
    pub dtype: Dtype,
    /// Its values, little-endian and in row-major order, at any alignment.
    pub bytes: &'a mut [u8],
}

impl<'a> TensorMut<'a> {
    /// A slice under this name. That of an array that `encode` compressed is empty.
    pub fn new<T: Element>(name: &'a str, values: &'a mut [T]) -> Self {
        Self { name, dtype: T::DTYPE, bytes: bytemuck::cast_slice_mut(values) }
    }
}

/// The numbers of a stream and of one of its chunks.
type Place = (usize, usize);

/// How a chunk that has passed its checks is written.
enum Edit {
    Changes(Vec<Change>),
    /// It is decoded again, against what it replaces.
    InPlace,
    /// It is decoded again, and needs nothing that is being replaced.
    Afresh,
    /// Its base is another of the tensors, which may have changed by then.
    Values(Vec<u8>),
}

impl Archive<'_> {
    /// Gives each of `tensors` the values that the archive has under its name.
    ///
    /// Unless [`Self::with_base`] gave another, the tensors are themselves the base of a delta.
    /// Everything is checked first, so a wrong base or a damaged archive changes nothing.
    pub fn patch(&self, tensors: &mut [TensorMut<'_>]) -> Result<()> {
        let places =
            tensors.iter().map(|tensor| self.places(tensor)).collect::<Result<Vec<_>>>()?;
        let by_name: HashMap<_, _> = tensors.iter().map(|tensor| (tensor.name, tensor)).collect();
        let mut checks = Vec::new();
        for (tensor, places) in tensors.iter().zip(&places) {
            let mut rest = &*tensor.bytes;
            checks.extend(places.iter().map(|&(place, len)| (place, rest.split_off(..len))));
        }
        let check =
            |(place, own): (_, Option<_>)| self.check(place, own.unwrap_or_default(), &by_name);
        let mut edits = parallel::map(checks, check)?.into_iter();

        let mut writes = Vec::new();
        for (tensor, places) in tensors.iter_mut().zip(places) {
            let mut rest = &mut *tensor.bytes;
            for ((place, len), edit) in places.into_iter().zip(&mut edits) {
                writes.push((place, edit, rest.split_off_mut(..len).unwrap_or_default()));
            }
        }
        parallel::map(writes, |(place, edit, own)| self.edit(place, edit, own)).map(drop)
    }

    /// The chunks that make up a tensor, each with its size in bytes.
    fn places(&self, tensor: &TensorMut<'_>) -> Result<Vec<(Place, usize)>> {
        let (stored, index) = (self.tensor(tensor.name)?, &self.streams.index);
        if stored.dtype() != tensor.dtype || stored.part.size() != tensor.bytes.len() as u64 {
            return Err(Error::InvalidArgument(format!(
                "tensor {:?} is {} bytes of {} in the archive, and {} of {} in memory",
                tensor.name,
                stored.part.size(),
                stored.dtype(),
                tensor.bytes.len(),
                tensor.dtype
            )));
        }
        let chunks = index.contents[stored.id].iter().flat_map(|&id| {
            let layout = index.streams[id].layout;
            let sizes =
                (0..layout.chunk_count()).map(move |chunk| layout.bytes(layout.chunk(chunk)));
            sizes
                .enumerate()
                .map(move |(chunk, bytes)| ((id, chunk), (bytes.end - bytes.start) as usize))
        });
        Ok(chunks.collect())
    }

    fn check(
        &self,
        (id, chunk): Place,
        own: &[u8],
        tensors: &HashMap<&str, &TensorMut<'_>>,
    ) -> Result<Edit> {
        let (streams, stream) = (&self.streams, &self.streams.index.streams[id]);
        let Some(name) = stream.base.as_deref().filter(|_| streams.base.is_none()) else {
            return streams.check_chunk(id, chunk).map(|_| Edit::Afresh);
        };
        let ((decoder, blob), size) = (streams.load(id, chunk, None)?, stream.layout.dtype.size());
        let (delta, start) = (stream.open_delta(&blob)?, chunk * CHUNK_LEN);
        let restore = |base, out: &mut [u8]| delta.restore(&*decoder, start as u64, base, out);
        if hash(own) == delta.base_hash {
            return match delta.changes(own.len() / size)? {
                Some(changes) => Ok(Edit::Changes(changes)),
                None => restore(own, &mut Scratch::new(own.len())).map(|()| Edit::InPlace),
            };
        }
        // Tensors that have become identical share a delta, which has only one of them as its base.
        let other =
            tensors.get(name).and_then(|tensor| tensor.bytes.get(start * size..)?.get(..own.len()));
        let other = other.filter(|other| hash(other) == delta.base_hash);
        let (base, mut values) =
            (other.ok_or_else(|| streams.wrong_base(name))?, vec![0; own.len()]);
        restore(base, &mut values).map(|()| Edit::Values(values))
    }

    fn edit(&self, (id, chunk): Place, edit: Edit, own: &mut [u8]) -> Result<()> {
        let (streams, stream) = (&self.streams, &self.streams.index.streams[id]);
        match edit {
            Edit::Changes(changes) => delta::apply(&changes, stream.layout.dtype.size(), own),
            Edit::Values(values) => own.copy_from_slice(&values),
            Edit::Afresh => streams.decode_chunk(id, chunk, None, Output::cached(own))?,
            Edit::InPlace => {
                let ((decoder, blob), mut base) =
                    (streams.load(id, chunk, None)?, Scratch::new(own.len()));
                base.copy_from_slice(own);
                let start = (chunk * CHUNK_LEN) as u64;
                stream.open_delta(&blob)?.restore(&*decoder, start, &base, own)?;
            }
        }
        Ok(())
    }
}
