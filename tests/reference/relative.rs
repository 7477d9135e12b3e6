//! From `docs/format/relative.md`.

use super::rans::{self, Bits};
use super::{Chunk, Cursor, lossless};

const U8: u8 = 4;

fn flags(rest: &mut Cursor, chunk: Chunk) -> Vec<bool> {
    let len = chunk.len.div_ceil(8);
    let bytes = match rest.bytes() {
        [] => vec![0; len],
        bytes => lossless::decode(Chunk { head: &[], bytes, dtype: U8, size: 1, len, ..chunk }),
    };
    (0..chunk.len).map(|i| bytes[i / 8] >> (i % 8) & 1 == 1).collect()
}

fn power(logarithm: i64) -> f32 {
    let logarithm = logarithm.clamp(-149 * 256, 128 * 256 - 1);
    let (k, f) = (logarithm.div_euclid(256) as i32, logarithm.rem_euclid(256) as f32 / 256.0);
    let two_to = |exponent: i32| 2.0_f32.powi(exponent);
    let mantissa = 1.0 + f * (0.695425 + f * (0.22631 + f * 0.078265));
    mantissa * two_to(k.div_euclid(2)) * two_to(k - k.div_euclid(2))
}

pub fn decode(chunk: Chunk) -> Vec<f32> {
    let head = &mut Cursor(chunk.head);
    let (step, span) = (i64::from(head.u8()) + 1, head.varint());
    let bits = &mut Bits::new(head);
    let (offset, rows) = (bits.signed(), bits.list((chunk.rows * chunk.row_len).div_ceil(span)));
    let columns = if bits.flag() { bits.list(span) } else { vec![0; span] };
    assert!(head.0.is_empty());

    let rest = &mut Cursor(chunk.bytes);
    let (zeros, signs) = (flags(rest, chunk), flags(rest, chunk));
    let mut indices = match zeros.iter().filter(|&&is_zero| !is_zero).count() {
        0 => Vec::new().into_iter(),
        count => rans::points(rest.0, &vec![0; count], 1, false).into_iter(),
    };
    let value = |(i, (is_zero, is_negative)): (usize, (bool, bool))| {
        let predicted = offset + 32 * (rows[i / span] + columns[i % span]);
        let mut index = || i64::from(indices.next().unwrap()).clamp(-1 << 21, 1 << 21);
        let magnitude = if is_zero { 0.0 } else { power(predicted + step * index()) };
        if is_negative { -magnitude } else { magnitude }
    };
    (chunk.start..).zip(zeros.into_iter().zip(signs)).map(value).collect()
}
