//! Reading and writing the format's integers and strings.

use crate::common::error::require;
use crate::{Error, Result};

/// Up to eight bytes as a number.
#[inline(always)]
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A cursor over untrusted bytes.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or(Error::Damaged("a field runs past the end of its data"))
    }

    /// A little-endian number, or an array of them.
    pub fn fixed<T: bytemuck::Pod>(&mut self) -> Result<T> {
        self.take(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    /// Unsigned LEB128.
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte: u8 = self.fixed()?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::Damaged("a number overflows 64 bits"))
    }

    /// A number of items that follow. Each takes a byte or more, which bounds what a lie can cost.
    pub fn count(&mut self) -> Result<usize> {
        let count = self.varint()?;
        require(count <= self.0.len() as u64, "a count exceeds the data that follows it")?;
        Ok(count as usize)
    }

    /// Bytes that follow their count.
    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let len = self.count()?;
        self.take(len)
    }

    pub fn string(&mut self) -> Result<&'a str> {
        str::from_utf8(self.counted()?).map_err(|_| Error::Damaged("a name is not UTF-8"))
    }

    pub fn finish(self) -> Result<()> {
        require(self.0.is_empty(), "bytes are left over")
    }
}

/// The counterpart of [`Reader`].
pub(crate) trait Put {
    fn put_fixed<T: bytemuck::Pod>(&mut self, value: T);
    fn put_varint(&mut self, value: u64);
    fn put_counted(&mut self, bytes: &[u8]);
}

impl Put for Vec<u8> {
    fn put_fixed<T: bytemuck::Pod>(&mut self, value: T) {
        self.extend_from_slice(bytemuck::bytes_of(&value));
    }

    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    fn put_counted(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}
