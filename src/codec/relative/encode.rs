//! Values to the indices of their logarithms.

use std::f64::consts::LN_2;

use super::OCTAVE;
use super::flags::Flags;
use super::head::{Head, TERM, pieces};
use crate::codec::{Distortion, EncodeError, Encoder};
use crate::common::scratch::Scratch;
use crate::entropy::math::{ROUNDING_DIVISOR, log2_f32};
use crate::tensor::convert::floats;
use crate::tensor::statistics::energy;
use crate::{Coder, Dtype, simd};

pub(crate) struct RelativeEncoder {
    pub(super) head: Head,
    pub(super) dtype: Dtype,
}

/// The logarithm of a magnitude, in units. That of zero has no meaning.
#[inline(always)]
pub(super) fn logarithm(value: f32) -> f32 {
    /// A subnormal number is its bits, times 2 to the power of this.
    const LEAST: f32 = -149.0;
    let bits = value.abs().to_bits() as i32;
    let is_normal = bits >= f32::MIN_POSITIVE.to_bits() as i32;
    let (normal, octaves) = if is_normal { (value.abs(), 0.0) } else { (bits as f32, LEAST) };
    (log2_f32(normal) + octaves) * OCTAVE as f32
}

/// For a magnitude under 2²². Adding 1.5 · 2²³ moves it to the low bits, faster than a cast would.
#[inline(always)]
pub(super) fn nearest(value: f32) -> i32 {
    const SHIFT: f32 = 12_582_912.0;
    (value + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i32
}

impl RelativeEncoder {
    /// Returns whether all the values are finite.
    #[inline(always)]
    fn quantize(&self, start: u64, values: &[f32], indices: &mut [i32]) -> bool {
        let (head, per_step) = (&self.head, 1.0 / self.head.step as f32);
        for piece in pieces(start, values.len(), head.columns.len()) {
            let row = head.of_row(piece.row);
            let pairs = values[piece.values.clone()].iter().zip(&head.columns[piece.columns]);
            for (index, (&value, column)) in indices[piece.values].iter_mut().zip(pairs) {
                let predicted = row.wrapping_add(TERM.wrapping_mul(*column));
                *index = nearest((logarithm(value) - predicted as f32) * per_step);
            }
        }
        values.iter().fold(true, |finite, value| finite & value.is_finite())
    }
}

impl Encoder for RelativeEncoder {
    fn head(&self) -> Vec<u8> {
        self.head.write()
    }

    fn encode(
        &self,
        start: u64,
        values: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Distortion, EncodeError> {
        let values = &floats(self.dtype, values)[..];
        let (mut indices, mut count) = (Scratch::new(values.len()), values.len());
        let indices = &mut indices[..];
        if !simd::vectorized(
            #[inline(always)]
            || self.quantize(start, values, indices),
        ) {
            return Err(EncodeError::Unfit);
        }
        if Flags::write(values, |value| value == 0.0, out)? {
            count = 0;
            for (place, &value) in values.iter().enumerate() {
                indices[count] = indices[place];
                count += usize::from(value != 0.0);
            }
        }
        Flags::write(values, f32::is_sign_negative, out)?;
        if count > 0 {
            Coder::Rans.encode(&indices[..count], out);
        }
        let (signal, step) = (energy(values), LN_2 * f64::from(self.head.step) / f64::from(OCTAVE));
        Ok(Distortion { signal, noise: signal * step * step / ROUNDING_DIVISOR })
    }
}
