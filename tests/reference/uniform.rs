//! `docs/format/uniform.md`.

use super::rans::{self, Bits, e};
use super::{Chunk, Cursor, cabac, table_rans};

fn logs(bits: &mut Bits, count: usize) -> Vec<i64> {
    if !bits.flag() {
        return vec![0; count];
    }
    let (shift, centre) = (bits.bits(2), bits.signed());
    bits.list(count).into_iter().map(|offset| centre + (offset << shift)).collect()
}

fn cabac_points(stream: &[u8], classes: &[usize], shift: i64, trellis: bool) -> Vec<i32> {
    let lanes = rans::lanes(classes.len());
    let mut t = vec![0; lanes];
    let indices = cabac::decode(stream, classes.len(), |done: &[i32]| {
        let i = done.len();
        if trellis && i > 0 {
            rans::follow(&mut t[(i - 1) % lanes], done[i - 1]);
        }
        (t[i % lanes] as usize % 2, e(((classes[i] as i64) << shift).min(256)) as f32)
    });
    let mut t = vec![0; lanes];
    let point = |(i, index)| if trellis { rans::follow(&mut t[i % lanes], index) } else { index };
    indices.into_iter().enumerate().map(point).collect()
}

fn transform_kernel(kernel: &mut [f32]) {
    let [p, q, r] = [3.0_f64, 2.0, 6.0].map(|square| (1.0 / square.sqrt()) as f32);
    for places in [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8]] {
        let [a, b, c] = places.map(|place| kernel[place]);
        kernel[places[0]] = 0.0 + p * a + q * b + r * c;
        kernel[places[1]] = 0.0 + p * a + 0.0 * b - 2.0 * r * c;
        kernel[places[2]] = 0.0 + p * a - q * b + r * c;
    }
}

pub fn decode(chunk: Chunk) -> Vec<f32> {
    let Chunk { rows, row_len, start, len, .. } = chunk;
    let head = &mut Cursor(chunk.head);
    let step = head.f32();
    let bits = &mut Bits::new(head);
    let (coder, trellis, kernels) = (bits.bits(2), bits.flag(), bits.flag());
    let [row_factors, column_factors, column_scales] =
        [rows, row_len, row_len].map(|count| logs(bits, count));
    let means = bits.flag().then(|| (e(bits.signed()) as f32, bits.list(row_len)));
    assert!(head.0.is_empty());
    if chunk.bytes.is_empty() {
        return vec![0.0; len];
    }

    let rest = &mut Cursor(chunk.bytes);
    let bits = &mut Bits::new(rest);
    let (mut zeros, mut end) = (Vec::new(), 0);
    for _ in 0..if kernels || means.is_some() { bits.unsigned() } else { 0 } {
        let first = end + bits.unsigned() as usize;
        end = first + bits.unsigned() as usize + 1;
        zeros.push(first..end);
    }
    let (count, mut classes, mut shift) = (bits.unsigned() + 1, vec![0; len], 0);
    if count > 1 {
        shift = bits.bits(2) + 1;
        let lowest = bits.signed();
        let line = if rows > 1 && (8..=65_536).contains(&row_len) { row_len } else { 512 };
        let line_scales = logs(bits, (start + len - 1) / line - start / line + 1);
        for (i, class) in (start..).zip(&mut classes) {
            let log = line_scales[i / line - start / line] + column_scales[i % row_len];
            *class = (log - lowest).div_euclid(1 << shift).clamp(0, count - 1) as usize;
        }
    }
    let points = match coder {
        0 => table_rans::points(rest.0, &classes, count as usize, trellis),
        1 => cabac_points(rest.0, &classes, shift, trellis),
        2 => rans::points(rest.0, &classes, count as usize, trellis),
        _ => panic!("unknown coder {coder}"),
    };

    let mut values: Vec<f32> = points.into_iter().map(|point| point as f32).collect();
    for at in (0..len).filter(|at| kernels && (start + at) % 9 == 0 && at + 9 <= len) {
        transform_kernel(&mut values[at..at + 9]);
    }
    for (i, value) in (start..).zip(&mut values) {
        if let Some((unit, multiples)) = &means {
            *value += multiples[i % row_len] as f32 * unit;
        }
        *value *= e(column_factors[i % row_len]) as f32;
        let row_step = (f64::from(step) * e(row_factors[i / row_len])) as f32;
        *value *= row_step.clamp(f32::from_bits(1), f32::MAX);
    }
    for run in zeros {
        values[run].fill(0.0);
    }
    values
}
