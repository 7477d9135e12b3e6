//! How finely a chunk's scales are divided into classes.
//!
//! A value loses bits with the square of the distance between its scale and its class's, and each
//! class costs bits of its own. The division is the one for which their sum is least.

use std::ops::Range;

use super::{RANGE, SHIFT_BITS};
use crate::codec::uniform::logarithms::{MISMATCH, SCALE_RANGE};
use crate::entropy::math::ROUNDING_DIVISOR;
use crate::entropy::rans::MOST_CLASSES;

/// A value's class is its scale less `lowest`, over `1 << shift`, clamped to the `count` classes.
#[derive(Clone, Copy)]
pub(super) struct Division {
    pub count: usize,
    pub lowest: i32,
    pub shift: u32,
}

/// What a class is charged, in bits. Beside its tables that is for the time it takes, so the charge
/// grows with the chunk. Speed is the reason to do without the trellis, so time counts for more then.
fn price(len: usize, trellis: bool) -> f64 {
    let (table_bits, values_per_bit) = if trellis { (44.0, 1000.0) } else { (22.0, 300.0) };
    table_bits + len as f64 / values_per_bit
}

impl Division {
    pub const NONE: Self = Self { count: 1, lowest: 0, shift: 1 };

    /// For `len` values with these scales, of which the share `active` is not near zero.
    pub fn cheapest(
        rows: impl Iterator<Item = i32>,
        columns: impl Iterator<Item = i32>,
        len: usize,
        active: f64,
        trellis: bool,
    ) -> Self {
        let (mut by_scale, columns) = ([0.0; 2 * RANGE as usize + 1], shares(columns));
        for (row, row_share) in shares(rows) {
            for (column, share) in &columns {
                by_scale[(row + column + RANGE) as usize] += len as f64 * row_share * share;
            }
        }
        let price = price(len, trellis);
        let (mut least, mut best) = (f64::MAX, Self::NONE);
        for shift in 1..=1 << SHIFT_BITS {
            let sizes: Vec<f64> =
                by_scale.chunks(1 << shift).map(|part| part.iter().sum()).collect();
            // What a value loses if it is one class off.
            let mismatch = active * MISMATCH * f64::from(1 << (2 * shift));
            let (kept, lost) = trim(&sizes, mismatch, price);
            let used = sizes[kept.clone()].iter().filter(|&&size| size > 0.0).count();
            let bits = lost + price * used as f64 + len as f64 * mismatch / ROUNDING_DIVISOR;
            if bits < least {
                let lowest = ((kept.start as i32) << shift) - RANGE;
                (least, best) = (bits, Self { count: kept.len(), lowest, shift });
            }
        }
        best
    }

    /// Of a class, in eighths of an octave.
    pub fn width(self) -> i32 {
        1 << self.shift
    }
}

/// Each scale that occurs, with its share. Where there are none, every scale is 0.
fn shares(scales: impl Iterator<Item = i32>) -> Vec<(i32, f64)> {
    let mut counts = [0_u32; 2 * SCALE_RANGE as usize + 1];
    scales.for_each(|scale| counts[(scale + SCALE_RANGE) as usize] += 1);
    let total = match counts.iter().sum() {
        0 => return vec![(0, 1.0)],
        total => f64::from(total),
    };
    let seen = (-SCALE_RANGE..).zip(counts).filter(|(_, count)| *count > 0);
    seen.map(|(scale, count)| (scale, f64::from(count) / total)).collect()
}

/// Merges the outermost of classes of these `sizes` inwards while that loses fewer bits than a
/// table's `price`, or there are too many. Returns those that are left, and the bits lost.
fn trim(sizes: &[f64], mismatch: f64, price: f64) -> (Range<usize>, f64) {
    let (mut ends, mut lost) = ([0, sizes.len() - 1], 0.0);
    // For each end, the values merged into it, and the sum of their distances from it.
    let (mut merged, mut distances) = ([0.0; 2], [0.0; 2]);
    while ends[0] < ends[1] {
        let moved = [0, 1].map(|end| merged[end] + sizes[ends[end]]);
        // Moving a value from distance d to d + 1 adds 2d + 1 to its squared distance.
        let losses = [0, 1].map(|end| mismatch * (moved[end] + 2.0 * distances[end]));
        let end = usize::from(losses[1] < losses[0]);
        if losses[end] > price && ends[1] - ends[0] < MOST_CLASSES {
            break;
        }
        lost += losses[end];
        (merged[end], distances[end]) = (moved[end], distances[end] + moved[end]);
        ends[end] = if end == 0 { ends[0] + 1 } else { ends[1] - 1 };
    }
    (ends[0]..ends[1] + 1, lost)
}
