//! A slow, plain decoder, written from `docs/format.md` and sharing no code with the crate.
//!
//! It trusts its input, and panics where that is damaged.

#![allow(dead_code)]

mod blocks;
pub mod cabac;
pub mod codebook;
pub mod delta;
pub mod dual;
pub mod grid;
pub mod lossless;
pub mod rans;
pub mod relative;
mod table_rans;
pub mod unbiased;
pub mod uniform;

use half::{bf16, f16};

pub const CHUNK: usize = 1 << 18;
pub const F32: u8 = 0;
pub const F16: u8 = 1;
pub const BF16: u8 = 2;
pub const F64: u8 = 3;
const BITS: [usize; 23] =
    [32, 16, 16, 64, 8, 16, 32, 64, 8, 16, 32, 64, 8, 64, 128, 8, 8, 8, 8, 8, 6, 6, 4];

pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, len: usize) -> &'a [u8] {
        self.0.split_off(..len).expect("the data is too short")
    }

    /// A little-endian integer of `len` bytes.
    pub fn uint(&mut self, len: usize) -> u64 {
        self.take(len).iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub fn u8(&mut self) -> u8 {
        self.take(1)[0]
    }

    pub fn f32(&mut self) -> f32 {
        f32::from_bits(self.uint(4) as u32)
    }

    pub fn varint(&mut self) -> usize {
        let byte = usize::from(self.u8());
        if byte < 128 { byte } else { byte - 128 + 128 * self.varint() }
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        let len = self.varint();
        self.take(len)
    }

    fn string(&mut self) -> String {
        String::from_utf8(self.bytes().to_vec()).unwrap()
    }
}

/// What a codec is told of one chunk.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub head: &'a [u8],
    pub bytes: &'a [u8],
    /// The code and size in bytes of the dtype that the codec sees.
    pub dtype: u8,
    pub size: usize,
    /// The stream's shape.
    pub rows: usize,
    pub row_len: usize,
    /// The chunk's place in the stream, in values.
    pub start: usize,
    pub len: usize,
}

fn lossy(codec: u8, chunk: Chunk) -> Vec<f32> {
    match codec {
        1 => dual::decode(chunk),
        2 => uniform::decode(chunk),
        3 => codebook::decode(chunk),
        4 => unbiased::decode(chunk),
        5 => relative::decode(chunk),
        _ => panic!("unknown codec {codec}"),
    }
}

#[derive(Debug, PartialEq)]
pub struct Part {
    pub path: Vec<u8>,
    /// `None` for plain bytes.
    pub name: Option<String>,
    pub dtype: u8,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// Decodes every part. `base` gives a base's tensor by name, in the delta's dtype.
pub fn decode(archive: &[u8], base: &dyn Fn(&str) -> Vec<u8>) -> Vec<Part> {
    assert_eq!(&archive[..8], b"\x89DUSQ\r\n\x01");
    let end = archive.len();
    let index_start = end - 12 - Cursor(&archive[end - 12..]).uint(8) as usize;
    assert_eq!(crc32c(&archive[index_start..end - 4]), Cursor(&archive[end - 4..]).uint(4));
    let mut stored = Cursor(&archive[index_start..end - 12]);
    let index = match stored.varint() {
        0 => stored.0.to_vec(),
        len => zstd::bulk::decompress(stored.0, len).unwrap(),
    };

    let (index, payload) = (&mut Cursor(&index), &mut Cursor(&archive[8..index_start]));
    let (_folder, _base_name) = (index.u8(), index.string());
    let mut streams: Vec<Vec<u8>> = Vec::new();
    for _ in 0..index.varint() {
        let values = match index.0[0] / 64 {
            1 => stream(index, payload, &|_| streams.last().unwrap().clone()),
            _ => stream(index, payload, base),
        };
        streams.push(values);
    }
    let mut parts = Vec::new();
    for _ in 0..index.varint() {
        let (_kind, path, _member) = (index.u8(), index.bytes(), index.string());
        for _ in 0..index.varint() {
            let (flags, dtype, name) = (index.u8(), index.u8(), index.string());
            let shape = (0..index.varint()).map(|_| index.varint()).collect();
            let bytes = (0..index.varint()).flat_map(|_| streams[index.varint()].clone()).collect();
            parts.push(Part {
                path: path.to_vec(),
                name: (flags & 1 == 1).then_some(name),
                dtype,
                shape,
                bytes,
            });
        }
    }
    assert!(index.0.is_empty() && payload.0.is_empty());
    parts
}

fn stream(index: &mut Cursor, payload: &mut Cursor, base: &dyn Fn(&str) -> Vec<u8>) -> Vec<u8> {
    let (code, dtype, rows, row_len) = (index.u8(), index.u8(), index.varint(), index.varint());
    let (codec, size) = (code % 64, BITS[usize::from(dtype)] / 8);
    let base =
        (code >= 64).then(|| base(&if code >= 128 { index.string() } else { String::new() }));
    let mut blob = || {
        let bytes = payload.take(index.varint());
        assert!(bytes.is_empty() || crc32c(bytes) == index.uint(4));
        bytes
    };
    let head = blob();
    let mut out = Vec::new();
    for start in (0..rows * row_len).step_by(CHUNK) {
        let len = CHUNK.min(rows * row_len - start);
        let mut chunk = Chunk { head, bytes: blob(), dtype, size, rows, row_len, start, len };
        if codec != 0 && (base.is_some() || dtype == F64) {
            (chunk.dtype, chunk.size) = (F32, 4);
        }
        let Some(base) = &base else {
            match codec {
                0 => out.extend(lossless::decode(chunk)),
                _ => out.extend(lossy(codec, chunk).into_iter().flat_map(|x| finish(x, dtype))),
            }
            continue;
        };
        let base = &base[start * size..][..len * size];
        assert_eq!(crc(base, 64, 0x9a6c_9329_ac4b_c9b5), Cursor(chunk.bytes).uint(8), "wrong base");
        chunk.bytes = &chunk.bytes[8..];
        out.extend(delta::decode(codec, chunk, code / 64 == 2, dtype, base));
    }
    out
}

fn finish(x: f32, dtype: u8) -> Vec<u8> {
    let within = |largest: f32| x.clamp(-largest, largest);
    match dtype {
        F32 => within(f32::MAX).to_le_bytes().to_vec(),
        F16 => f16::from_f32(within(f16::MAX.to_f32())).to_le_bytes().to_vec(),
        BF16 => (within(bf16::MAX.to_f32()).to_bits() + 0x8000).to_le_bytes()[2..].to_vec(),
        _ => f64::from(within(f32::MAX)).to_le_bytes().to_vec(),
    }
}

pub fn crc32c(bytes: &[u8]) -> u64 {
    crc(bytes, 32, 0x82f6_3b78)
}

/// A reflected CRC that starts from and ends with all ones.
fn crc(bytes: &[u8], bits: u32, polynomial: u64) -> u64 {
    let ones = u64::MAX >> (64 - bits);
    let step = |crc: u64, _| crc >> 1 ^ if crc & 1 == 1 { polynomial } else { 0 };
    ones ^ bytes.iter().fold(ones, |crc, &byte| (0..8).fold(crc ^ u64::from(byte), step))
}

/// One chunk of a stream that is no delta, in the stream's `dtype`.
pub fn values(codec: u8, chunk: Chunk, dtype: u8) -> Vec<u8> {
    match codec {
        0 => lossless::decode(chunk),
        _ => lossy(codec, chunk).into_iter().flat_map(|x| finish(x, dtype)).collect(),
    }
}
