//! Indices to values.

use super::OCTAVE;
use super::flags::Flags;
use super::head::{Head, TERM, pieces};
use crate::codec::{Decoder, Output};
use crate::common::scratch::Scratch;
use crate::common::wire::Reader;
use crate::entropy::Bitstream;
use crate::tensor::Layout;
use crate::tensor::convert::finish;
use crate::{Dtype, Result, simd};

pub(crate) struct RelativeDecoder {
    head: Head,
    dtype: Dtype,
}

impl RelativeDecoder {
    pub fn new(head: &[u8], layout: Layout) -> Result<Self> {
        Ok(Self { head: Head::read(head, layout.len)?, dtype: layout.dtype })
    }

    /// Replaces each index by the bits of its magnitude.
    #[inline(always)]
    fn magnitudes(&self, start: u64, indices: &mut [i32]) {
        let head = &self.head;
        for piece in pieces(start, indices.len(), head.columns.len()) {
            let row = head.of_row(piece.row);
            for (index, column) in
                indices[piece.values].iter_mut().zip(&head.columns[piece.columns])
            {
                let predicted = row.wrapping_add(TERM.wrapping_mul(*column));
                let logarithm = predicted.wrapping_add(head.step.wrapping_mul(*index));
                *index = power(logarithm).to_bits() as i32;
            }
        }
    }
}

/// The number that has this logarithm, within 0.012%. It is positive and finite.
#[inline(always)]
fn power(logarithm: i32) -> f32 {
    let logarithm = logarithm.clamp(-149 * OCTAVE, 128 * OCTAVE - 1);
    let (octaves, f) =
        (logarithm >> OCTAVE.ilog2(), (logarithm & (OCTAVE - 1)) as f32 / OCTAVE as f32);
    let two_to = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) << 23) as u32);
    let mantissa = 1.0 + f * (0.695_425 + f * (0.226_31 + f * 0.078_265));
    // In two steps, which reach the subnormal numbers.
    mantissa * two_to(octaves >> 1) * two_to(octaves.wrapping_sub(octaves >> 1))
}

impl Decoder for RelativeDecoder {
    fn decode(&self, start: u64, chunk: &[u8], out: Output<'_>) -> Result<()> {
        let (len, mut reader) = (out.bytes.len() / self.dtype.size(), Reader(chunk));
        let (zeros, signs) = (Flags::read(&mut reader, len)?, Flags::read(&mut reader, len)?);
        let count = len - zeros.as_ref().map_or(0, Flags::count);
        // The indices, and one to spare for the zeros after the last.
        let mut coded = Scratch::<i32>::new(count + 1);
        coded[count] = 0;
        if count == 0 {
            reader.finish()?;
        } else {
            Bitstream::Rans.decode(reader.0, count, &mut |first, indices| {
                coded[first..][..indices.len()].copy_from_slice(indices);
                Ok(())
            })?;
        }
        if let Some(zeros) = &zeros {
            let (mut spread, dense, mut next) = (Scratch::new(len), &coded[..], 0);
            zeros.apply(&mut spread, |index, is_zero| {
                *index = dense[next];
                next += usize::from(!is_zero);
            });
            coded = spread;
        }
        let bits = &mut coded[..len];
        simd::vectorized(
            #[inline(always)]
            || self.magnitudes(start, bits),
        );
        zeros.inspect(|zeros| zeros.apply(bits, |bits, is_zero| *bits *= i32::from(!is_zero)));
        signs.inspect(|signs| signs.apply(bits, |bits, sign| *bits |= i32::from(sign) << 31));
        finish(bytemuck::cast_slice(bits), self.dtype, out.bytes);
        Ok(())
    }
}
