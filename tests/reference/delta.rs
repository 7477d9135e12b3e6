//! From `docs/format/delta.md`.

use half::{bf16, f16};

use super::{BF16, Chunk, Cursor, F16, F32, finish, lossless, lossy};

const U8: u8 = 4;

/// `chunk.bytes` is what follows the hash, and `base` is in the stream's `dtype`.
pub fn decode(codec: u8, chunk: Chunk, bare: bool, dtype: u8, base: &[u8]) -> Vec<u8> {
    let (size, rest) = (base.len() / chunk.len, &mut Cursor(chunk.bytes));
    let base: Vec<u64> = base.chunks(size).map(|bytes| Cursor(bytes).uint(size)).collect();
    let form = if bare { 0 } else { rest.u8() };
    let zeros = match form {
        0 | 1 => vec![None; chunk.len],
        2 | 3 => zeros(rest, chunk, &base, 1 << (8 * size - 1), form == 3),
        _ => panic!("unknown form {form}"),
    };
    let (chunk, places) = (Chunk { bytes: rest.0, ..chunk }, base.iter().zip(zeros));
    let values: Vec<u64> = if form == 1 {
        changed(rest, base.clone())
    } else if codec == 0 {
        let folded = lossless::decode(Chunk { dtype: U8 + size.ilog2() as u8, ..chunk });
        let value = |(z, (&base, zero)): (&[u8], (&u64, Option<u64>))| {
            let (z, base) = (Cursor(z).uint(size), zero.unwrap_or(base));
            if z % 2 == 0 { base.wrapping_add(z / 2) } else { base.wrapping_sub(z / 2 + 1) }
        };
        folded.chunks(size).zip(places).map(value).collect()
    } else if codec == 5 {
        let value = |(x, &base)| Cursor(&product(x, base, dtype)).uint(size);
        lossy(codec, chunk).into_iter().zip(&base).map(value).collect()
    } else {
        let value = |(x, (&base, zero)): (f32, (&u64, Option<u64>))| {
            zero.unwrap_or(Cursor(&sum(x.clamp(f32::MIN, f32::MAX), base, dtype)).uint(size))
        };
        lossy(codec, chunk).into_iter().zip(places).map(value).collect()
    };
    values.iter().flat_map(|bits| bits.to_le_bytes()[..size].to_vec()).collect()
}

fn sum(x: f32, base: u64, dtype: u8) -> Vec<u8> {
    match dtype {
        F32 => finish(x + f32::from_bits(base as u32), dtype),
        F16 => finish(x + f16::from_bits(base as u16).to_f32(), dtype),
        BF16 => finish(x + bf16::from_bits(base as u16).to_f32(), dtype),
        _ => (f64::from(x) + f64::from_bits(base)).to_le_bytes().to_vec(),
    }
}

fn product(x: f32, base: u64, dtype: u8) -> Vec<u8> {
    let base = match dtype {
        F32 => f32::from_bits(base as u32),
        F16 => f16::from_bits(base as u16).to_f32(),
        BF16 => bf16::from_bits(base as u16).to_f32(),
        _ => f64::from_bits(base) as f32,
    };
    let divisors = 2.0_f32.powi(-80)..=2.0_f32.powi(40);
    finish(x * if divisors.contains(&base.abs()) { base } else { 1.0 }, dtype)
}

/// The zero of each place that is pruned.
fn zeros(
    rest: &mut Cursor,
    chunk: Chunk,
    base: &[u64],
    sign: u64,
    signed: bool,
) -> Vec<Option<u64>> {
    let (mut flips, len, bytes) = (vec![0; 8 * rest.varint()], 8 * rest.varint(), rest.bytes());
    flips.extend(lossless::decode(Chunk { head: &[], bytes, dtype: U8, size: 1, len, ..chunk }));
    let zero = |(i, &base): (usize, &u64)| {
        let flip = flips.get(i / 8).is_some_and(|byte| byte >> (i % 8) & 1 == 1);
        (flip != (base & !sign == 0)).then_some(if signed { base & sign } else { 0 })
    };
    base.iter().enumerate().map(zero).collect()
}

fn changed(rest: &mut Cursor, mut values: Vec<u64>) -> Vec<u64> {
    let count = rest.varint();
    if let Some(spacing) = values.len().checked_div(count) {
        let (order, top) = (u64::from(rest.u8()), u64::from(rest.u8()));
        let (mut byte, mut read) = (0, 0);
        let mut bits = |count: u64| -> u64 {
            let bit = |place| {
                byte = if read % 8 == 0 { rest.u8() } else { byte >> 1 };
                read += 1;
                u64::from(byte & 1) << place
            };
            (0..count).map(bit).sum()
        };
        let (mut mean, mut next) = (8 * spacing as u64, 0);
        for _ in 0..count {
            let shift = u64::from((mean / 8).max(1).ilog2());
            let quotient = (0..12).take_while(|_| bits(1) == 0).count() as u64;
            let gap = if quotient == 12 { bits(18) } else { (quotient << shift) + bits(shift) };
            let value = &mut values[(next + gap) as usize];
            (next, mean) = (next + gap + 1, mean - mean / 8 + gap);
            let class = (0..top).take_while(|_| bits(1) == 0).count() as u64;
            let (negative, step) =
                (bits(1) == 1, (((1 << class) - 1) << order) + bits(class + order) + 1);
            *value = if negative { value.wrapping_sub(step) } else { value.wrapping_add(step) };
        }
    }
    assert!(rest.0.is_empty());
    values
}
