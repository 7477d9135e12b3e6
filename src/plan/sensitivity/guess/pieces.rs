//! Finding the matrices that were stacked or fused into one tensor, by their sizes.

use crate::tensor::statistics::median;

/// A piece has at least this many lines, and this share of the tensor's.
const FEWEST_LINES: usize = 16;
const MOST_PIECES: usize = 32;
/// Pieces differ by at least this in size, which is 3 dB, and by this many times as much as a line
/// does from the next.
const SMALLEST_JUMP: f64 = 1.0;
const JUMP_OVER_ROUGHNESS: f64 = 4.0;

/// For each line, the size of its piece, or nothing if all are one piece. A stack has `matrix_len`
/// lines in each of its matrices.
pub(super) fn sizes(lines: &[f32], matrix_len: usize) -> Vec<f32> {
    let mut pieces = Vec::new();
    for matrix in lines.chunks(matrix_len) {
        split(matrix, FEWEST_LINES.max(matrix_len / MOST_PIECES), &mut pieces);
    }
    if pieces.len() < 2 {
        return Vec::new();
    }
    let size = |piece: &[f32]| median(&mut piece.to_vec(), f32::total_cmp).unwrap_or_default();
    pieces.into_iter().flat_map(|piece| std::iter::repeat_n(size(piece), piece.len())).collect()
}

/// Cuts `lines` where the means on the two sides explain the most, for as long as they differ plainly.
fn split<'a>(lines: &'a [f32], shortest: usize, pieces: &mut Vec<&'a [f32]>) {
    let (len, total) = (lines.len(), lines.iter().map(|&size| f64::from(size)).sum::<f64>());
    let (mut before, mut roughness) = (0.0, 0.0);
    let (mut most_explained, mut cut, mut jump) = (0.0, 0, 0.0);
    for (at, pair) in (1..).zip(lines.windows(2)) {
        before += f64::from(pair[0]);
        roughness += f64::from((pair[1] - pair[0]).abs());
        let weight = (at * (len - at)) as f64;
        let difference = (before * len as f64 - total * at as f64).abs() / weight;
        let explained = difference * difference * weight;
        if at.min(len - at) >= shortest && explained > most_explained {
            (most_explained, cut, jump) = (explained, at, difference);
        }
    }
    if jump < SMALLEST_JUMP.max(JUMP_OVER_ROUGHNESS * roughness / len as f64) {
        return pieces.push(lines);
    }
    split(&lines[..cut], shortest, pieces);
    split(&lines[cut..], shortest, pieces);
}
