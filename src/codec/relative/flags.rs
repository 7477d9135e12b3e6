//! A bit for each value of a chunk, for its zeros or for its signs. As a rule none is set.

use crate::codec::lossless::Lossless;
use crate::codec::{Decoder, EncodeError, Encoder, Output};
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Put, Reader};
use crate::{Dtype, Result, simd};

pub(super) struct Flags(Scratch);

impl Flags {
    /// Appends the flags of the values that are `marked`, and says whether any is.
    pub fn write(
        values: &[f32],
        marked: impl Fn(f32) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<bool, EncodeError> {
        let any = simd::vectorized(
            #[inline(always)]
            || values.iter().fold(false, |any, &value| any | marked(value)),
        );
        let mut coded = Vec::new();
        if any {
            let mut flags = Scratch::new(values.len().div_ceil(8));
            for (byte, eight) in flags.iter_mut().zip(values.chunks(8)) {
                *byte = eight.iter().rfold(0, |byte, &value| 2 * byte + u8::from(marked(value)));
            }
            Lossless::new(Dtype::U8).encode(0, &flags, &mut coded)?;
        }
        out.put_counted(&coded);
        Ok(any)
    }

    /// Those of `len` values, unless there are none.
    pub fn read(reader: &mut Reader<'_>, len: usize) -> Result<Option<Self>> {
        let coded = reader.counted()?;
        if coded.is_empty() {
            return Ok(None);
        }
        let mut flags = Scratch::new(len.div_ceil(8));
        Lossless::new(Dtype::U8).decode(0, coded, Output::cached(&mut flags))?;
        let is_padded = flags.get(len / 8).is_none_or(|last| last >> (len % 8) == 0);
        require(is_padded, "a flag lies outside its chunk").map(|()| Some(Self(flags)))
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|byte| byte.count_ones() as usize).sum()
    }

    /// Gives `change` each of `items` in turn, with its flag.
    #[inline(always)]
    pub fn apply<T>(&self, items: &mut [T], mut change: impl FnMut(&mut T, bool)) {
        for (eight, byte) in items.chunks_mut(8).zip(self.0.iter()) {
            eight.iter_mut().enumerate().for_each(|(bit, item)| change(item, byte >> bit & 1 == 1));
        }
    }
}
