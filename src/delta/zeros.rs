//! Where a delta's values are zero, so that pruning survives any codec and costs only its pattern.

use super::word::{with_word, words};
use crate::codec::lossless::Lossless;
use crate::codec::{Decoder, EncodeError, Encoder, Output};
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Put, Reader};
use crate::{Dtype, Result, simd};

/// Values that are compared at once.
const BLOCK: usize = 64;

pub(super) struct Zeros {
    /// A bit for each value, set where just one of it and its base is zero. So the zeros of a
    /// pruned base cost nothing.
    flips: Scratch<u64>,
    /// Whether they have the base's signs, as after multiplying by a mask. Otherwise they are +0.
    pub signed: bool,
}

impl Zeros {
    /// Those of floats of `size` bytes. Their signs matter only if they must be `exact`.
    pub fn find(size: usize, values: &[u8], base: &[u8], exact: bool) -> Self {
        let mut flips = Scratch::new((values.len() / size).div_ceil(BLOCK));
        let blocks = values.chunks(BLOCK * size).zip(base.chunks(BLOCK * size));
        let signed = simd::vectorized(
            #[inline(always)]
            || {
                with_word!(size, W => {
                    for ((values, base), flips) in blocks.zip(flips.iter_mut()) {
                        let mut flags = [0; BLOCK];
                        let pairs = words::<W>(values).zip(words::<W>(base));
                        for (flag, (value, base)) in flags.iter_mut().zip(pairs) {
                            *flag = u8::from((value << 1 == 0) != (base << 1 == 0));
                        }
                        *flips = pack(flags);
                    }
                    exact && words::<W>(values).fold(false, |any, value| any | (value == !(W::MAX >> 1)))
                })
            },
        );
        Self { flips, signed }
    }

    /// Writes them over `out`, which is as long as `base`.
    pub fn impose(&self, size: usize, base: &[u8], out: &mut [u8]) {
        let blocks = out.chunks_mut(BLOCK * size).zip(base.chunks(BLOCK * size));
        simd::vectorized(
            #[inline(always)]
            || {
                with_word!(size, W => {
                    let sign = if self.signed { !(W::MAX >> 1) } else { 0 };
                    for ((out, base), &flips) in blocks.zip(self.flips.iter()) {
                        let pairs = out.chunks_exact_mut(size_of::<W>()).zip(words::<W>(base));
                        for ((out, base), flag) in pairs.zip(unpack(flips)) {
                            let is_zero = (base << 1 == 0) != (flag != 0);
                            let value = if is_zero { base & sign } else { bytemuck::pod_read_unaligned(out) };
                            out.copy_from_slice(&value.to_le_bytes());
                        }
                    }
                });
            },
        );
    }

    /// The words at both ends that have no flip are left out, so that a stray zero is quick to code.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        let end = self.flips.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
        let start = self.flips[..end].iter().position(|&word| word != 0).unwrap_or(0);
        let mut coded = Vec::new();
        Lossless::new(Dtype::U8).encode(
            0,
            bytemuck::cast_slice(&self.flips[start..end]),
            &mut coded,
        )?;
        out.put_varint(start as u64);
        out.put_varint((end - start) as u64);
        out.put_counted(&coded);
        Ok(())
    }

    /// Those of a chunk of `len` values.
    pub fn read(reader: &mut Reader<'_>, len: usize, signed: bool) -> Result<Self> {
        let mut flips = Scratch::new(len.div_ceil(BLOCK));
        flips.fill(0);
        let (start, count, coded) = (reader.varint()?, reader.varint()?, reader.counted()?);
        let fits = start.saturating_add(count) <= flips.len() as u64;
        require(fits && (count > 0 || coded.is_empty()), "a delta's zeros lie outside its chunk")?;
        let listed = bytemuck::cast_slice_mut(&mut flips[start as usize..][..count as usize]);
        Lossless::new(Dtype::U8).decode(0, coded, Output::cached(listed))?;
        Ok(Self { flips, signed })
    }
}

/// Bytes that are 0 or 1 as bits. The product gathers eight of them in its top byte.
#[inline(always)]
fn pack(flags: [u8; BLOCK]) -> u64 {
    let mut bytes = [0; 8];
    for (byte, eight) in bytes.iter_mut().zip(flags.as_chunks().0) {
        *byte = (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    }
    u64::from_le_bytes(bytes)
}

/// For each bit, a byte that is 0 only if the bit is.
#[inline(always)]
fn unpack(bits: u64) -> [u8; BLOCK] {
    let mut flags = [0; 8];
    for (eight, byte) in flags.iter_mut().zip(bits.to_le_bytes()) {
        *eight = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
    }
    bytemuck::cast(flags)
}
