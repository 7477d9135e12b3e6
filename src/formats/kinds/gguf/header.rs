//! A GGUF file's header, as `docs/gguf.md` in ggml's repository specifies it.

use crate::formats::read::cursor::Cursor;
use crate::formats::read::{Input, Parsed, unreadable};
use crate::tensor::manifest::MOST_DIMENSIONS;

const USUAL_ALIGNMENT: u64 = 32;
/// The specification's limit for a key. A tensor's name is shorter still.
const LONGEST_NAME: u64 = 65_535;
const MOST_TENSORS: u64 = 1 << 20;
const DEEPEST_ARRAY: usize = 8;

/// The codes of the values' types.
const U16: u64 = 2;
const U32: u64 = 4;
const STRING: u64 = 8;
const ARRAY: u64 = 9;
/// The size of a value of each type, or 0 where it varies.
const SIZES: [u64; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8];

pub(super) struct Header {
    /// In order of offset.
    pub tensors: Vec<Entry>,
    /// The files that the model is split into.
    pub parts: u64,
}

pub(super) struct Entry {
    pub name: String,
    /// The outermost dimension first, which is the reverse of the file's order.
    pub shape: Vec<u64>,
    /// Of its type.
    pub code: u64,
    /// From the start of the file. It may lie past the end.
    pub offset: u64,
}

impl Header {
    pub fn read(input: &Input<'_>) -> Parsed<Self> {
        let cursor = &mut input.cursor();
        if !super::recognises(input)? {
            return Err(input.damaged("it does not start as a GGUF file does"));
        }
        match cursor.number(8)? >> 32 {
            2 | 3 => {}
            0x0200_0000 | 0x0300_0000 => return Err(unreadable("it is big-endian GGUF")),
            version => return Err(unreadable(format!("it is GGUF of version {version}"))),
        }
        let (count, keys) = (cursor.number(8)?, cursor.number(8)?);
        within(count, MOST_TENSORS, "tensors")?;
        let (mut alignment, mut parts) = (USUAL_ALIGNMENT, 1);
        for _ in 0..keys {
            match (&*name(cursor)?, cursor.number(4)?) {
                ("general.alignment", U32) => alignment = cursor.number(4)?,
                ("split.count", U16) => parts = cursor.number(2)?,
                (_, code) => skip(cursor, code, 1, 0)?,
            }
        }
        let mut tensors = (0..count).map(|_| entry(cursor)).collect::<Parsed<Vec<_>>>()?;
        let Some(start) = cursor.position.checked_next_multiple_of(alignment) else {
            return Err(input.damaged("its alignment is 0"));
        };
        tensors.iter_mut().for_each(|entry| entry.offset = entry.offset.saturating_add(start));
        tensors.sort_by_key(|entry| entry.offset);
        Ok(Self { tensors, parts })
    }
}

fn entry(cursor: &mut Cursor<'_>) -> Parsed<Entry> {
    let (name, rank) = (name(cursor)?, cursor.number(4)?);
    within(rank, MOST_DIMENSIONS as u64, "dimensions in a tensor")?;
    let mut shape = (0..rank).map(|_| cursor.number(8)).collect::<Parsed<Vec<_>>>()?;
    shape.reverse();
    Ok(Entry { name, shape, code: cursor.number(4)?, offset: cursor.number(8)? })
}

fn name(cursor: &mut Cursor<'_>) -> Parsed<String> {
    let len = cursor.number(8)?;
    within(len, LONGEST_NAME, "bytes in a name")?;
    Ok(String::from_utf8_lossy(cursor.take(len)?).into_owned())
}

/// Passes over `count` values of one type.
fn skip(cursor: &mut Cursor<'_>, code: u64, count: u64, depth: usize) -> Parsed<()> {
    within(depth as u64, DEEPEST_ARRAY as u64, "arrays within each other")?;
    match (code, SIZES.get(code as usize)) {
        (STRING, _) => (0..count).try_for_each(|_| {
            let len = cursor.number(8)?;
            cursor.skip(len).map(drop)
        }),
        (ARRAY, _) => (0..count).try_for_each(|_| {
            let (code, count) = (cursor.number(4)?, cursor.number(8)?);
            skip(cursor, code, count, depth + 1)
        }),
        (_, Some(size)) => cursor.skip(count.saturating_mul(*size)).map(drop),
        (_, None) => Err(unreadable(format!("its header has a value of the unknown type {code}"))),
    }
}

fn within(claimed: u64, limit: u64, what: &str) -> Parsed<()> {
    let refusal =
        || unreadable(format!("its header claims {claimed} {what}; the limit is {limit}"));
    if claimed <= limit { Ok(()) } else { Err(refusal()) }
}
