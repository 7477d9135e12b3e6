//! What a dual stream stores once: its block size, rotation and steps.

use super::BLOCKS;
use crate::Result;
use crate::common::error::require;
use crate::common::wire::{Put, Reader};

const ROTATED: u8 = 0x80;

#[derive(Clone, Copy)]
pub(super) struct Head {
    pub block: usize,
    pub rotated: bool,
    /// By mode bit: Δ2, then Δ1.
    pub steps: [f32; 2],
}

impl Head {
    pub fn write(&self) -> Vec<u8> {
        let mut bytes = vec![self.block.ilog2() as u8 | if self.rotated { ROTATED } else { 0 }];
        bytes.put_fixed(self.steps);
        bytes
    }

    pub fn read(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let (flags, steps): (u8, [f32; 2]) = (reader.fixed()?, reader.fixed()?);
        reader.finish()?;
        let block = 1_usize.checked_shl(u32::from(flags & !ROTATED)).unwrap_or(0);
        require(BLOCKS.contains(&block), "a block size is out of range")?;
        require(
            steps.iter().all(|step| step.is_finite() && *step > 0.0),
            "a step is not positive and finite",
        )?;
        Ok(Self { block, rotated: flags & ROTATED != 0, steps })
    }

    /// Bytes of mode bits for `len` samples.
    pub fn mode_bytes(&self, len: usize) -> usize {
        len.div_ceil(self.block).div_ceil(8)
    }
}
