//! From `docs/format/grid.md`.

use half::{bf16, f16};

use super::{BF16, Chunk, Cursor, F16, F32, lossless};

const U16: u8 = 5;
const U32: u8 = 6;
const I8: u8 = 8;

pub fn decode(rest: &mut Cursor, chunk: Chunk) -> Vec<u8> {
    let (formula, rounding, block, skipped) = (rest.u8(), rest.u8(), rest.varint(), rest.varint());
    let table: Vec<_> = (0..if formula == 2 { 16 } else { 0 }).map(|_| rest.f32()).collect();
    let mut list = |dtype, size, len| match rest.bytes() {
        [] => vec![0; size * len],
        bytes => lossless::decode(Chunk { bytes, dtype, size, len, ..chunk }),
    };
    let blocks = (skipped + chunk.len).div_ceil(block);
    let (scales, offsets, symbols) =
        (list(F32, 4, blocks), list(F32, 4, blocks), list(I8, 1, chunk.len));
    let misses = list(if chunk.size == 4 { U32 } else { U16 }, chunk.size, chunk.len);
    let round = |x: f32| match rounding {
        F16 => f16::from_f32(x).to_f32(),
        BF16 => bf16::from_f32(x).to_f32(),
        _ => x,
    };
    let point = |(i, &symbol): (usize, &u8)| {
        let [s, m] =
            [&scales, &offsets].map(|list| Cursor(&list[(skipped + i) / block * 4..]).f32());
        let x = round(match formula {
            1 if symbol == 128 => s * -0.0,
            0 | 1 => s * f32::from(symbol as i8),
            2 => s * table[usize::from(symbol % 16)],
            3 => s * (f32::from(symbol) + m),
            4 => s * f32::from(symbol) + m,
            5 => round(s * f32::from(symbol)) + m,
            _ => panic!("unknown formula {formula}"),
        });
        match chunk.dtype {
            F16 => f16::from_f32(x).to_le_bytes().to_vec(),
            BF16 => bf16::from_f32(x).to_le_bytes().to_vec(),
            _ => x.to_le_bytes().to_vec(),
        }
    };
    symbols.iter().enumerate().flat_map(point).zip(misses).map(|(byte, miss)| byte ^ miss).collect()
}
