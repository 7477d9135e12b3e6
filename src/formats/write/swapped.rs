//! Values with their bytes reversed.

use std::ops::Range;
use std::sync::Arc;

use crate::common::source::{Bytes, Source};
use crate::tensor::manifest::Part;
use crate::{Dtype, Result};

/// Turns the bytes of a file into a part's values, and those back into the bytes of the file.
pub(crate) fn swap_if_big_endian<'a>(
    part: &Part,
    source: Arc<dyn Source + 'a>,
) -> Arc<dyn Source + 'a> {
    let numbers = if matches!(part.dtype, Dtype::C64 | Dtype::C128) { 2 } else { 1 };
    let width = part.dtype.size() / numbers;
    if part.big_endian { Arc::new(Swapped { source, width }) } else { source }
}

struct Swapped<'a> {
    source: Arc<dyn Source + 'a>,
    width: usize,
}

impl Source for Swapped<'_> {
    fn len(&self) -> u64 {
        self.source.len()
    }

    /// The range holds whole values.
    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        fn swap<const WIDTH: usize>(bytes: &mut [u8]) {
            bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|value| value.reverse());
        }
        Bytes::compute(range.end - range.start, |out| {
            out.copy_from_slice(&self.source.read(range)?);
            match self.width {
                2 => swap::<2>(out),
                4 => swap::<4>(out),
                8 => swap::<8>(out),
                _ => {}
            }
            Ok(())
        })
    }
}
