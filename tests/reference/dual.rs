//! `docs/format/dual.md`.

use super::{Chunk, Cursor};

const FLIPS: u128 = 0x243f_6a88_85a3_08d3_1319_8a2e_0370_7344;

pub fn decode(chunk: Chunk) -> Vec<f32> {
    let mut head = Cursor(chunk.head);
    let (flags, steps) = (head.u8(), [head.f32(), head.f32()]);
    let (block, rotated, n) = (1 << (flags % 128), flags >= 128, chunk.len);

    let mut data = Cursor(chunk.bytes);
    let (mut runs, mut end) = (Vec::new(), 0);
    for _ in 0..data.varint() {
        let start = end + data.varint();
        end = start + data.varint();
        runs.push(start..end);
    }
    let modes = data.take(n.div_ceil(block).div_ceil(8));
    let step = |block: usize| steps[usize::from(modes[block / 8] >> (block % 8) & 1)];
    let level = |byte: u8, bit: usize| 2 * i32::from(byte >> bit & 3) - 3;

    let mut values = vec![0.0; n];
    for first in (0..n / 128).map(|group| 128 * group) {
        if runs.iter().any(|run| run.start <= first && first + 128 <= run.end) {
            continue;
        }
        let codes = data.take(32);
        let at = |row: usize, column: usize| {
            level(codes[4 * column + row / 2 % 4], 4 * (row % 2) + 2 * (row / 8))
        };
        for i in 0..128 {
            let (row, column) = (i / 8, i % 8);
            values[first + i] = if rotated {
                let term = |q: usize| at(q, column) * (-1_i32).pow((row & q).count_ones());
                let sign = if FLIPS >> i & 1 == 1 { -1.0 } else { 1.0 };
                let own = first / block + if block < 128 { i % (128 / block) } else { 0 };
                ((0..16).map(term).sum::<i32>() / 2) as f32 * (sign * (step(own) * 0.25))
            } else {
                at(row, column) as f32 * (step((first + i) / block) * 0.5)
            };
        }
    }
    let codes = data.take((n % 128).div_ceil(4));
    for (i, sample) in (n / 128 * 128..n).enumerate() {
        values[sample] = level(codes[i / 4], 2 * (i % 4)) as f32 * (step(sample / block) * 0.5);
    }
    assert!(data.0.is_empty());
    for run in runs {
        values[run].fill(0.0);
    }
    values
}
