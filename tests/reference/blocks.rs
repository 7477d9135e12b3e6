//! From `docs/format/blocks.md`.

use super::Cursor;
use super::lossless::plane;

/// The offset, length and width of some bits of the codes, and how many bits they are.
type Bits = (usize, usize, usize, usize);
type Row = (usize, &'static [usize], &'static [(usize, usize)], &'static [Bits]);

fn row(code: u8) -> Row {
    let six_bits = &[(4, 4), (8, 4), (12, 4)];
    match code {
        2 => (18, &[0], &[], &[(2, 16, 16, 4)]),
        3 => (20, &[0, 2], &[], &[(4, 16, 16, 4)]),
        6 => (22, &[0], &[], &[(6, 16, 16, 4), (2, 4, 1, 1)]),
        7 => (24, &[0, 2], &[], &[(8, 16, 16, 4), (4, 4, 1, 1)]),
        8 => (34, &[0], &[], &[]),
        10 => (84, &[80, 82], &[(0, 16), (16, 64)], &[]),
        11 => (110, &[108], &[(96, 8), (104, 4)], &[(32, 64, 32, 2), (0, 32, 32, 1)]),
        12 => (144, &[0, 2], six_bits, &[(16, 128, 32, 4)]),
        13 => (176, &[0, 2], six_bits, &[(48, 128, 32, 4), (16, 32, 32, 1)]),
        14 => (210, &[208], &[(192, 16)], &[(0, 128, 64, 4), (128, 64, 32, 2)]),
        16 => (66, &[0], &[(2, 64)], &[]),
        17 => (74, &[0], &[(2, 64), (66, 8)], &[]),
        18 => (98, &[0], &[(2, 64), (66, 32)], &[]),
        19 => (50, &[0], &[(2, 32), (34, 16)], &[]),
        21 => (110, &[0], &[(2, 64), (66, 40), (106, 4)], &[]),
        22 => (82, &[0], &[(2, 72), (74, 8)], &[]),
        23 => (136, &[0], &[(2, 2), (4, 4)], &[(8, 128, 16, 4)]),
        34 => (54, &[52], &[(0, 48), (48, 4)], &[]),
        35 => (66, &[64], &[(0, 64)], &[]),
        39 => (17, &[], &[(0, 1)], &[(1, 16, 16, 4)]),
        _ => panic!("unknown type of block {code}"),
    }
}

pub fn decode(rest: &mut Cursor, len: usize) -> Vec<u8> {
    let (code, skipped) = (rest.u8(), usize::from(rest.u8()));
    let (size, scales, fields, bits) = row(code);
    let n = (len - skipped) / size;
    assert!(n > 0);
    let (before, after) = (rest.take(skipped), rest.take((len - skipped) % size));
    let mut blocks = vec![vec![0; size]; n];
    for &offset in scales {
        let list = [&[255; 128], rest.0.get(1..129).unwrap_or_default()][usize::from(rest.0[0])];
        let form = rest.u8();
        rest.take(128 * usize::from(form));
        let (highs, ranks) = (plane(rest, n), plane(rest, n));
        for (at, block) in blocks.iter_mut().enumerate() {
            let fraction = |low: &u8| 256 * usize::from(highs[at] % 4) + usize::from(*low);
            let mut lows = (0..=255).filter(|low| list[fraction(low) / 8] >> (low % 8) & 1 == 1);
            block[offset] = lows.nth(ranks[at].into()).unwrap();
            block[offset + 1] = highs[at];
        }
    }
    for &(offset, len) in fields {
        for (block, field) in blocks.iter_mut().zip(plane(rest, n * len).chunks(len)) {
            block[offset..offset + len].copy_from_slice(field);
        }
    }
    if code == 8 {
        let (places, peaks, others) = (plane(rest, n), plane(rest, n), plane(rest, 31 * n));
        for (at, block) in blocks.iter_mut().enumerate() {
            block[2] = peaks[at];
            block[3..].copy_from_slice(&others[31 * at..][..31]);
            block.swap(2, 2 + usize::from(places[at] % 32));
        }
    } else if let [(_, len, _, lowest), ..] = bits {
        let count = 8 * len / lowest;
        for (block, codes) in blocks.iter_mut().zip(plane(rest, n * count).chunks(count)) {
            for (j, &stored) in codes.iter().enumerate() {
                let mut value = if is_turned(code, block, j / 32) { !stored } else { stored };
                for &(offset, _, width, b) in bits {
                    let bit = j / width * b;
                    block[offset + bit / 8 * width + j % width] |= (value % (1 << b)) << (bit % 8);
                    value >>= b;
                }
            }
        }
    }
    [before, &blocks.concat(), after].concat()
}

fn is_turned(code: u8, block: &[u8], g: usize) -> bool {
    let largest = match code {
        12 => 15.0,
        13 => 31.0,
        _ => return false,
    };
    let half = |at: usize| half::f16::from_le_bytes([block[at], block[at + 1]]).to_f32();
    let (scale, minimum) = match g {
        ..4 => (block[4 + g] % 64, block[8 + g] % 64),
        _ => (block[8 + g] % 16 + block[g] / 64 * 16, block[8 + g] / 16 + block[4 + g] / 64 * 16),
    };
    2.0 * half(2) * f32::from(minimum) > largest * half(0) * f32::from(scale)
}
