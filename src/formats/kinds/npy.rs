//! NumPy's `.npy`: a header that is a Python literal, then the values.

use super::Format;
use crate::formats::pieces::{in_memory, slice};
use crate::formats::read::{Fault, Input, Parsed, unreadable};
use crate::formats::write::swapped::swap_if_big_endian;
use crate::formats::{File, LONE_ARRAY, Piece};
use crate::tensor::manifest::{FileKind, Part};
use crate::{Dtype, Error, Result};

pub(super) static FORMAT: Format = Format {
    name: "npy",
    title: "an .npy file",
    extensions: &["npy"],
    kinds: &[FileKind::Npy],
    rank: RANK,
    is_always_a_model: false,
    has_views: false,
    recognises: |input| Ok(input.head.starts_with(SIGNATURE)),
    read,
    rewrite: Some(|_, tensors| match <[_; 1]>::try_from(tensors) {
        Ok([tensor]) => assemble(tensor),
        Err(_) => Err(Error::Damaged("a NumPy file has several tensors")),
    }),
};

/// Arrays beside any other weights are data.
pub(crate) const RANK: u8 = 3;
const SIGNATURE: &[u8] = b"\x93NUMPY";
/// A numeric array's header needs a fraction of this.
const LONGEST_HEADER: u64 = 1 << 16;
/// NumPy pads a header so that the values start at a multiple of this.
const ALIGNMENT: usize = 64;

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

fn read(input: &Input<'_>) -> Parsed<Vec<File<'static>>> {
    let stem = input.path.file_stem().unwrap_or_default().to_string_lossy();
    let name = if input.session.is_folder { &stem } else { LONE_ARRAY };
    Ok(vec![input.file(FileKind::Npy, pieces(input, name)?)])
}

/// The header and the tensor. An array that is no tensor is carried as bytes, with a warning.
pub(super) fn pieces(input: &Input<'_>, name: &str) -> Result<Vec<Piece<'static>>> {
    match tensor(input, name) {
        Ok(pieces) => Ok(pieces),
        Err(Fault::Unreadable(reason)) => {
            input.warn(format_args!("has its array {name:?} carried as bytes: {reason}"));
            Ok(input.carried()?.pieces)
        }
        Err(Fault::Failed(error)) => Err(error),
    }
}

fn tensor(input: &Input<'_>, name: &str) -> Parsed<Vec<Piece<'static>>> {
    let whole = &input.source;
    let (text_start, text_len) = match input.head.strip_prefix(SIGNATURE) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        Some(_) => (12, 0),
        None => return Err(unreadable("it does not start as an .npy file does")),
    };
    let start = text_start + u64::from(text_len);
    input.check_reaches(start)?;
    let text = whole.read(text_start..start.min(LONGEST_HEADER))?;
    let mut part = parse(&String::from_utf8_lossy(&text), name).ok_or_else(|| {
        unreadable("it holds text, dates, records, objects or a type that NumPy lacks")
    })?;
    if part.transposed {
        part.shape.reverse();
    }
    let end = start.saturating_add(part.size());
    if end < whole.len() && *whole.read(end..whole.len().min(end + 6))? == *SIGNATURE {
        return Err(unreadable("further arrays follow it in the same file"));
    }
    input.check_ends_at(end)?;
    let values = swap_if_big_endian(&part, slice(whole, start..end));
    Ok(vec![(Part::bytes(start), slice(whole, 0..start)), (part, values)])
}

/// Reads a flat dictionary such as `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`.
fn parse(header: &str, name: &str) -> Option<Part> {
    let header: String = header.replace('"', "'").split_whitespace().collect();
    let value = |key: &str| Some(header.split_once(&format!("'{key}':"))?.1);
    let descr = value("descr")?.strip_prefix('\'')?.split_once('\'')?.0;
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let &(_, dtype) = TYPES.iter().find(|(known, _)| *known == code)?;
    let sizes = value("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
    // Python 2 wrote an L after long integers.
    let shape = sizes.map(|size| size.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
    let transposed = match value("fortran_order")?.split([',', '}']).next()? {
        "True" => true,
        "False" => false,
        _ => return None,
    };
    let big_endian = descr.starts_with('>');
    let part = Part { big_endian, transposed, ..Part::tensor(name.to_owned(), dtype, shape) };
    part.fits_an_archive().then_some(part)
}

/// A new file that holds one tensor.
pub(crate) fn assemble(tensor: Piece<'_>) -> Result<Vec<Piece<'_>>> {
    let Part { name, dtype, big_endian, transposed, shape, .. } = &tensor.0;
    let Some((code, _)) = TYPES.iter().find(|(_, known)| known == dtype) else {
        return Err(Error::InvalidArgument(format!(
            "NumPy's files cannot hold {name:?} as {dtype}"
        )));
    };
    let mut sizes: Vec<_> = shape.iter().map(|size| format!("{size}, ")).collect();
    if *transposed {
        sizes.reverse();
    }
    let (order, sizes) = (if *big_endian { '>' } else { '<' }, sizes.concat());
    let fortran = if *transposed { "True" } else { "False" };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': {fortran}, 'shape': ({sizes}), }}");
    // The signature, the version and the length take ten bytes, and a line break ends the text.
    let len = (10 + text.len() + 1).next_multiple_of(ALIGNMENT) - 10;
    let text = format!("{text:width$}\n", width = len - 1);
    let header = [SIGNATURE, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat();
    Ok(vec![in_memory(header), tensor])
}

pub(crate) fn can_hold(dtype: Dtype) -> bool {
    TYPES.iter().any(|&(_, known)| known == dtype)
}
