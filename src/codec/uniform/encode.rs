//! Encoding a chunk.

use super::classes::{Classes, Columns};
use super::head::Head;
use super::round::{self, Round};
use super::rows::{self, by_column};
use super::transform::Transform;
use super::viterbi::Viterbi;
use super::zeros::Zeros;
use crate::codec::{Distortion, EncodeError, Encoder};
use crate::common::scratch::Scratch;
use crate::entropy::bits::BitWriter;
use crate::entropy::padded;
use crate::tensor::Layout;
use crate::{Dtype, simd};

pub(crate) struct UniformEncoder {
    dtype: Dtype,
    pub(super) head: Head,
    pub(super) transform: Transform,
    columns: Columns,
    /// Of the columns' scales.
    pub(super) inverses: Option<Vec<f32>>,
    /// Of the columns' step factors.
    pub(super) squares: Option<Vec<f32>>,
}

/// Values in steps, and their classes. Both buffers are padded with zeros.
struct Staged<'a> {
    values: Scratch<f32>,
    class_of: Scratch<u8>,
    classes: Classes<'a>,
    /// The base-2 logarithm of the first class's mean magnitude.
    first_scale: f64,
    signal: f64,
}

impl UniformEncoder {
    pub(super) fn new(head: Head, layout: Layout) -> Self {
        let transform = Transform::new(&head, layout);
        let inverse = |scale| (1.0 / scale) as f32;
        Self {
            dtype: layout.dtype,
            columns: Columns::new(&head, layout),
            inverses: head.column_scales.as_ref().map(|levels| by_column(levels.powers(inverse))),
            squares: transform.factors().map(|factors| factors.iter().map(|f| f * f).collect()),
            transform,
            head,
        }
    }

    fn stage(&self, start: u64, weights: &[u8]) -> Result<Staged<'_>, EncodeError> {
        let len = weights.len() / self.dtype.size();
        let (mut values, mut class_of) = (Scratch::new(padded(len)), Scratch::new(padded(len)));
        let signal = self.transform.forward(start, weights, &mut values);
        values[len..].fill(0.0);
        if !round::in_range(&values) {
            return Err(EncodeError::Unfit);
        }
        let (classes, first_scale) =
            Classes::fit(&self.columns, self.inverses.as_deref(), (start, len), &values);
        classes.fill(0, &mut class_of[..len]);
        class_of[len..].fill(0);
        Ok(Staged { values, class_of, classes, first_scale, signal })
    }

    /// The sum of `errors`, which are squares in steps, in the weights' own unit.
    fn noise(&self, start: u64, len: usize, errors: &[f32]) -> f64 {
        let segments = self.transform.segments(start, len);
        let sums = rows::sums(segments.clone(), errors, self.squares.as_deref());
        let steps = segments.map(|segment| f64::from(self.transform.step(segment.row)));
        steps.zip(sums).map(|(step, sum)| step * step * f64::from(sum)).sum()
    }
}

impl Encoder for UniformEncoder {
    fn head(&self) -> Vec<u8> {
        self.head.write()
    }

    fn encode(
        &self,
        start: u64,
        weights: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Distortion, EncodeError> {
        let len = weights.len() / self.dtype.size();
        let Staged { mut values, class_of, classes, first_scale, signal } =
            self.stage(start, weights)?;
        let zeros = self.head.moves_zeros().then(|| Zeros::find(self.dtype, weights));
        if zeros.as_ref().is_some_and(|zeros| zeros.0.first() == Some(&(0..len))) {
            return Ok(Distortion::default());
        }

        let (contexts, mut buffer) = (classes.contexts(), Scratch::new(padded(len)));
        let (values, indices) = (&mut values[..], &mut buffer[..]);
        if contexts.trellis {
            let scales = (first_scale as f32, contexts.spacing as f32 / 8.0);
            simd::run(Viterbi { values, indices, classes: &class_of, len, scales });
        } else {
            simd::run(Round { values, indices });
        }
        indices[len..].fill(0);
        let distortion = Distortion { signal, noise: self.noise(start, len, values) };
        // An empty chunk stands for zeros.
        if self.head.means.is_some() || indices.iter().any(|&index| index != 0) {
            let mut bits = BitWriter::new(out);
            if let Some(zeros) = zeros {
                zeros.write(&mut bits);
            }
            classes.write(&mut bits);
            self.head.coder.encode_in(contexts, (indices, &class_of), len, out);
        }
        Ok(distortion)
    }
}
