//! Protocol buffers, read in place. A library would copy each tensor, and not say where it lies.

use std::ops::Range;

use crate::formats::read::cursor::Cursor;
use crate::formats::read::{Fault, Parsed, unreadable};

const LONGEST_TEXT: u64 = 1 << 16;

/// The wire types. Groups are obsolete, and ONNX has none.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const COUNTED: u64 = 2;
const FIXED_32: u64 = 5;

pub(super) enum Value {
    Number(u64),
    /// Where a string, a message or a packed list lies.
    Bytes(Range<u64>),
}

/// The fields of a message that have not been read yet.
pub(super) struct Fields(pub Range<u64>);

impl Fields {
    /// The next one's number and value.
    pub fn next(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Option<(u64, Value)>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let tag = self.varint(cursor)?;
        let value = match tag & 7 {
            VARINT => Value::Number(varint(cursor)?),
            FIXED_64 => Value::Number(cursor.number(8)?),
            FIXED_32 => Value::Number(cursor.number(4)?),
            COUNTED => Value::Bytes(varint(cursor).and_then(|len| cursor.skip(len))?),
            _ => return Err(invalid()),
        };
        self.advance(cursor).map(|()| Some((tag >> 3, value)))
    }

    /// The next number of a packed list.
    pub fn varint(&mut self, cursor: &mut Cursor<'_>) -> Parsed<u64> {
        cursor.position = self.0.start;
        let number = varint(cursor)?;
        self.advance(cursor).map(|()| number)
    }

    fn advance(&mut self, cursor: &Cursor<'_>) -> Parsed<()> {
        self.0.start = cursor.position;
        if self.0.start <= self.0.end { Ok(()) } else { Err(invalid()) }
    }
}

pub(super) fn text(cursor: &mut Cursor<'_>, place: Range<u64>) -> Parsed<String> {
    let len = place.end - place.start;
    if len > LONGEST_TEXT {
        let reason = format!("it has a name of {len} bytes; the limit is {LONGEST_TEXT}");
        return Err(unreadable(reason));
    }
    cursor.position = place.start;
    Ok(String::from_utf8_lossy(cursor.take(len)?).into_owned())
}

fn varint(cursor: &mut Cursor<'_>) -> Parsed<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = cursor.byte()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(invalid())
}

fn invalid() -> Fault {
    unreadable("it is no valid protocol buffer")
}
