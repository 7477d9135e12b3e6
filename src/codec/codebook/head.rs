//! What the chunks of a tensor share.

use bytemuck::cast_slice;

use super::MOST_CLUSTERS;
use crate::common::error::require;
use crate::common::wire::{Put, Reader};
use crate::entropy::{Bitstream, Coder};
use crate::tensor::convert::{convert, widen};
use crate::{Dtype, Result};

pub(super) struct Head {
    pub coder: Coder,
    /// The centre that is coded as 0.
    pub origin: usize,
    /// Values of the tensor's dtype.
    pub centres: Vec<u8>,
}

impl Head {
    pub fn write(&self) -> Vec<u8> {
        let mut bytes = vec![self.coder.bitstream() as u8];
        bytes.put_varint(self.origin as u64);
        bytes.extend(&self.centres);
        bytes
    }

    pub fn read(bytes: &[u8], dtype: Dtype) -> Result<(Self, Bitstream)> {
        let mut reader = Reader(bytes);
        let bitstream = Bitstream::from_code(reader.fixed()?)?;
        let origin = reader.varint()?;
        let count = reader.0.len() / dtype.size();
        require(count <= MOST_CLUSTERS, "a codebook has too many centres")?;
        require(origin < count as u64, "a codebook's origin is not one of its centres")?;
        let centres = reader.take(count * dtype.size())?;
        reader.finish()?;
        let finite = widen(dtype, centres).iter().all(|centre| centre.is_finite());
        require(finite, "a codebook has a centre that is not finite")?;
        let (coder, origin) = (bitstream.coder(), origin as usize);
        Ok((Self { coder, origin, centres: centres.to_vec() }, bitstream))
    }
}

pub(super) fn narrow(centres: &[f32], dtype: Dtype) -> Vec<u8> {
    let mut bytes = vec![0; centres.len() * dtype.size()];
    convert(Dtype::F32, cast_slice(centres), dtype, &mut bytes);
    bytes
}
