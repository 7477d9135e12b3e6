//! From `docs/format/unbiased.md`.

use std::array::from_fn;

use super::{Chunk, Cursor};

fn hash(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
    let x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
    x ^ x >> 16
}

fn block(key: u32, bytes: &mut Cursor) -> [[f32; 16]; 16] {
    let scale = f32::from_bits((bytes.uint(2) as u32) << 16);
    let codes: [u64; 16] = from_fn(|_| bytes.uint(4));
    let mut m: [[i32; 16]; 16] =
        from_fn(|r| from_fn(|c| [1, 3, -3, -1][(codes[c] >> (2 * r)) as usize % 4]));
    let sign = |negative: u32| 1 - 2 * (negative % 2) as i32;
    for t in [2, 1, 0] {
        let bit =
            |c: usize, n: usize| hash(key.wrapping_add((n / 32 * 16 + c) as u32)) >> (31 - n % 32);
        let mixed =
            |r: usize, c: usize| (0..16).map(|q| sign((r & q).count_ones()) * m[q][c]).sum::<i32>();
        let from = |r: usize, c: usize| if t == 0 { c } else { (c + 16 - r) % 16 };
        m = from_fn(|r| from_fn(|c| sign(bit(from(r, c), 16 * t + r)) * mixed(r, from(r, c))));
    }
    m.map(|row| row.map(|sum| if scale == 0.0 { 0.0 } else { sum as f32 * (scale / 64.0) }))
}

pub fn decode(chunk: Chunk) -> Vec<f32> {
    assert!(chunk.head.len() == 4 && chunk.bytes.len() == 66 * chunk.len.div_ceil(256));
    let (key, bytes) = (Cursor(chunk.head).uint(4) as usize, &mut Cursor(chunk.bytes));
    let blocks = (chunk.start / 256..).map(|b| block((key + 32 * b) as u32, bytes));
    blocks.flatten().flatten().take(chunk.len).collect()
}
