//! From `docs/format/lossless.md`.

use super::{BF16, Chunk, Cursor, F32, F64, rans, table_rans};

const C64: u8 = 13;
const C128: u8 = 14;

pub fn decode(chunk: Chunk) -> Vec<u8> {
    assert!(chunk.head.is_empty());
    let (word, w, n) = match chunk.dtype {
        C64 => (F32, 4, 2 * chunk.len),
        C128 => (F64, 8, 2 * chunk.len),
        dtype => (dtype, chunk.size, chunk.len),
    };
    if chunk.bytes.len() == n * w {
        return chunk.bytes.to_vec();
    }
    let rest = &mut Cursor(chunk.bytes);
    let bytes = match rest.u8() {
        0 => rest.take(chunk.size).repeat(chunk.len),
        1 => planes(rest, n, w, word == F32 || word == BF16),
        2 => rice(rest, n, w),
        form @ (3 | 5) => {
            let palette: Vec<_> = (0..=rest.u8()).map(|_| rest.take(w)).collect();
            let indices = if form == 3 { table_rans::bytes(rest, n) } else { plane(rest, n) };
            indices.iter().flat_map(|&index| palette[usize::from(index)]).copied().collect()
        }
        4 => zstd::decode_all(rest.take(rest.0.len())).unwrap(),
        6 => {
            let row = rest.varint();
            let mut bytes = planes(rest, n, w, word == F32 || word == BF16);
            (row..n * w).for_each(|at| bytes[at] ^= bytes[at - row]);
            bytes
        }
        17 => super::blocks::decode(rest, n * w),
        16 => super::grid::decode(rest, chunk),
        form => panic!("unknown form {form}"),
    };
    assert!(rest.0.is_empty() && bytes.len() == n * w);
    bytes
}

fn planes(rest: &mut Cursor, n: usize, w: usize, rotated: bool) -> Vec<u8> {
    let planes: Vec<_> = (0..w).map(|_| plane(rest, n)).collect();
    let word = |at: usize| {
        let mut word: Vec<u8> = planes.iter().map(|plane| plane[at]).collect();
        if rotated {
            let top = u16::from_le_bytes([word[w - 2], word[w - 1]]).rotate_right(1);
            word[w - 2..].copy_from_slice(&top.to_le_bytes());
        }
        word
    };
    (0..n).flat_map(word).collect()
}

pub fn plane(rest: &mut Cursor, n: usize) -> Vec<u8> {
    match rest.u8() {
        0 => rest.take(n).to_vec(),
        1 => vec![rest.u8(); n],
        2 => table_rans::bytes(rest, n),
        3 => {
            let (base, shift) = (rest.u8(), rest.u8());
            let nibbles =
                table_rans::bytes(rest, n / 2).into_iter().flat_map(|pair| [pair % 16, pair / 16]);
            let mut plane: Vec<u8> =
                nibbles.map(|nibble| base.wrapping_add(nibble << shift)).collect();
            plane.extend(rest.take(n % 2));
            let mut at = 0;
            for _ in 0..rest.varint() {
                at += rest.varint();
                plane[at] = rest.u8();
                at += 1;
            }
            plane
        }
        4 => rans::bytes(rest, n),
        form => panic!("unknown plane form {form}"),
    }
}

fn rice(rest: &mut Cursor, n: usize, w: usize) -> Vec<u8> {
    let (first, shift, centre) = (usize::from(rest.u8()), usize::from(rest.u8()), rest.uint(2));
    let (signed, dropped) = (first / 128, first % 128);
    let width = 8 * w - signed - dropped;
    assert!(width > shift);
    let (mut byte, mut read) = (0, 0);
    let mut bits = |count: usize| -> i128 {
        let bit = |place| {
            byte = if read % 8 == 0 { rest.u8() } else { byte >> 1 };
            read += 1;
            i128::from(byte & 1) << place
        };
        (0..count).map(bit).sum()
    };
    let mut bytes = Vec::new();
    for _ in 0..n {
        let sign = bits(signed);
        let quotient = (0..12).take_while(|_| bits(1) == 0).count() as i128;
        let distance = if quotient == 12 { bits(width) } else { (quotient << shift) + bits(shift) };
        let distance = distance % (1 << 64);
        let offset = if distance % 2 == 0 { distance / 2 } else { -(distance + 1) / 2 };
        let middle =
            ((i128::from(centre) << width.saturating_sub(16)) + offset).rem_euclid(1 << width);
        bytes.extend(&((sign << (8 * w - 1)) + (middle << dropped)).to_le_bytes()[..w]);
    }
    bytes
}
