//! Decoding the archive of a single array.

use crate::{Archive, Element, Error, Result, Tensor};

/// Decodes an archive of one tensor, such as `encode` makes, into a new vector.
///
/// A few bytes can stand for gigabytes of zeros, so for untrusted input use [`decode_into`].
pub fn decode<T: Element>(bytes: &[u8]) -> Result<Vec<T>> {
    Archive::from_bytes(bytes)?.only_tensor()?.decode()
}

/// Decodes an archive of one tensor into `out`, which must hold exactly its elements.
pub fn decode_into<T: Element>(bytes: &[u8], out: &mut [T]) -> Result<()> {
    Archive::from_bytes(bytes)?.only_tensor()?.decode_into(out)
}

impl Archive<'_> {
    /// The tensor of an archive that holds exactly one.
    pub fn only_tensor(&self) -> Result<Tensor<'_>> {
        let mut tensors = self.tensors();
        tensors.next().filter(|_| tensors.next().is_none()).ok_or_else(|| {
            Error::InvalidArgument(format!(
                "the archive holds {} tensors, not one",
                self.tensors().count()
            ))
        })
    }
}
