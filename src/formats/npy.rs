//! NumPy's `.npy`: a header that is a Python literal, then the values.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use npyz::{Endianness, NpyHeader, Order, WriterBuilder};

use super::{Piece, format, in_memory, plain, refuse, slice};
use crate::common::source::{Bytes, Source};
use crate::tensor::manifest::Part;
use crate::{Dtype, Error, Result};

/// A numeric array's header needs a fraction of this.
const LONGEST_HEADER: u64 = 1 << 16;

const TYPES: [(&str, Dtype); 14] = [
    ("b1", Dtype::Bool),
    ("u1", Dtype::U8),
    ("u2", Dtype::U16),
    ("u4", Dtype::U32),
    ("u8", Dtype::U64),
    ("i1", Dtype::I8),
    ("i2", Dtype::I16),
    ("i4", Dtype::I32),
    ("i8", Dtype::I64),
    ("f2", Dtype::F16),
    ("f4", Dtype::F32),
    ("f8", Dtype::F64),
    ("c8", Dtype::C64),
    ("c16", Dtype::C128),
];

/// An array of text, dates, records or pickled objects is no tensor, and is kept as plain bytes.
pub(super) fn read(
    path: &Path,
    name: &str,
    whole: &Arc<dyn Source>,
) -> Result<Vec<Piece<'static>>> {
    let head = whole.read(0..whole.len().min(LONGEST_HEADER))?;
    let (text_start, text_len) = match head.get(6..12) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[_, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => (12, 0),
    };
    let start = text_start + u64::from(text_len);
    if start > whole.len() {
        format::check_size(path, start, whole.len())?;
    }
    let header = head.get(..start as usize);
    let Some(header) = header.filter(|header| is_simple(&header[text_start as usize..])) else {
        return Ok(vec![plain(whole.clone())]);
    };
    let header = NpyHeader::from_reader(header)
        .map_err(|error| refuse(path, format!("its header is invalid: {:?}", error.to_string())))?;
    let npyz::DType::Plain(text) = header.dtype() else { return Ok(vec![plain(whole.clone())]) };
    let code = format!("{}{}", text.type_char().to_str(), text.size_field());
    let Some(&(_, dtype)) = TYPES.iter().find(|(known, _)| *known == code) else {
        return Ok(vec![plain(whole.clone())]);
    };

    let mut part = super::tensor(path, name.to_owned(), dtype, header.shape().iter().copied())?;
    part.big_endian = text.endianness() == Endianness::Big;
    part.transposed = header.order() == Order::Fortran;
    if part.transposed {
        part.shape.reverse();
    }
    format::check_size(path, start + part.size(), whole.len())?;
    let values = swap_if_big_endian(&part, slice(whole, start..whole.len()));
    Ok(vec![(Part::bytes(start), slice(whole, 0..start)), (part, values)])
}

/// Whether a header is flat, with a shape of decimal numbers whose product fits. The parser is
/// shown no other, since nesting makes it slow and it does not check for overflow.
fn is_simple(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    let shape = text.split(['(', ')']).nth(1).unwrap_or_default();
    let mut sizes = shape.split(',').map(str::trim).filter(|size| !size.is_empty());
    text.matches(['{', '(', '[']).eq(["{", "("])
        && sizes
            .try_fold(1_u64, |len, size| len.checked_mul(size.parse::<u64>().ok()?.max(1)))
            .is_some()
}

/// A new file that holds one tensor.
pub(crate) fn assemble(tensor: Piece<'_>) -> Result<Vec<Piece<'_>>> {
    let Part { name, dtype, big_endian, transposed, .. } = &tensor.0;
    let invalid =
        || Error::InvalidArgument(format!("NumPy's files cannot hold {name:?} as {dtype}"));
    let (code, _) = TYPES.iter().find(|(_, known)| known == dtype).ok_or_else(invalid)?;
    let text = format!("{}{code}", if *big_endian { '>' } else { '<' });
    let mut shape = tensor.0.shape.clone();
    if *transposed {
        shape.reverse();
    }
    let header = npyz::WriteOptions::new_header_only()
        .dtype(npyz::DType::Plain(text.parse().map_err(|_| invalid())?))
        .shape(&shape)
        .order(if *transposed { Order::Fortran } else { Order::C })
        .writer(Vec::new())
        .write_header_only()
        .map_err(|_| invalid())?;
    Ok(vec![in_memory(header), tensor])
}

pub(crate) fn can_hold(dtype: Dtype) -> bool {
    TYPES.iter().any(|&(_, known)| known == dtype)
}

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
