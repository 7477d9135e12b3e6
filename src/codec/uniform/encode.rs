//! Encoding a chunk, in three calls: `stage` measures it in steps, `choose_indices` quantizes it,
//! and `code` entropy-codes the indices.

use super::classes::{Classes, Columns};
use super::feedback::Feedback;
use super::head::Head;
use super::round::{self, Round};
use super::rows::{self, by_column};
use super::transform::Transform;
use super::viterbi::Viterbi;
use super::viterbi::costs::Scales;
use super::zeros::Zeros;
use crate::codec::{Distortion, EncodeError, Encoder};
use crate::common::scratch::Scratch;
use crate::entropy::bits::BitWriter;
use crate::entropy::math::EIGHTHS;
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
    pub(super) feedback: Option<Feedback>,
}

/// A chunk that is ready to be quantized. Both buffers are [`padded`] with zeros.
pub(super) struct Staged<'a> {
    /// The number of its first value in the tensor.
    pub start: u64,
    pub len: usize,
    /// In steps. Choosing indices leaves each one's squared error in its place.
    pub values: Scratch<f32>,
    pub class_of: Scratch<u8>,
    pub scales: Scales,
    /// The sum of the weights' squares.
    pub signal: f64,
    classes: Classes<'a>,
    /// Listed only where the transform would disturb them.
    zeros: Option<Zeros>,
}

impl Staged<'_> {
    /// Whether the weights are all zeros that the transform would disturb. They need no indices.
    pub fn is_blank(&self) -> bool {
        self.zeros.as_ref().is_some_and(|zeros| zeros.0.first() == Some(&(0..self.len)))
    }

    /// The index of each value, [`padded`] with zeros.
    pub fn choose_indices(&mut self) -> Scratch<i32> {
        let mut chosen = Scratch::new(padded(self.len));
        let (values, indices) = (&mut self.values[..], &mut chosen[..]);
        if self.classes.contexts().trellis {
            let (classes, len, scales) = (&self.class_of[..], self.len, self.scales);
            simd::run(Viterbi { values, indices, classes, len, scales });
        } else {
            simd::run(Round { values, indices });
        }
        chosen[self.len..].fill(0);
        chosen
    }
}

impl UniformEncoder {
    pub(super) fn new(head: Head, layout: Layout) -> Self {
        let transform = Transform::new(&head, layout);
        let inverse = |scale| (1.0 / scale) as f32;
        Self {
            dtype: layout.dtype,
            columns: Columns::new(&head, layout),
            inverses: head
                .column_scales
                .as_ref()
                .map(|logarithms| by_column(logarithms.powers(inverse))),
            squares: transform.factors().map(|factors| factors.iter().map(|f| f * f).collect()),
            feedback: None,
            transform,
            head,
        }
    }

    /// Measures the `weights` from number `start` on in steps, and sorts them into classes.
    pub(super) fn stage(&self, start: u64, weights: &[u8]) -> Result<Staged<'_>, EncodeError> {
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
        let growth = classes.contexts().spacing as f32 / EIGHTHS as f32;
        let scales = Scales { first: first_scale as f32, growth };
        let zeros = self.head.moves_zeros().then(|| Zeros::find(self.dtype, weights));
        Ok(Staged { start, len, values, class_of, scales, signal, classes, zeros })
    }

    /// Appends the chunk that holds `indices` to `out`. Any indices will do whose magnitudes are
    /// under `INDEX_LIMIT`. They are [`padded`] with zeros, and serve as working memory.
    pub(super) fn code(&self, staged: &Staged<'_>, indices: &mut [i32], out: &mut Vec<u8>) {
        // An empty chunk stands for zeros.
        let all_zero = self.head.means.is_none() && indices.iter().all(|&index| index == 0);
        if all_zero || staged.is_blank() {
            return;
        }
        let mut bits = BitWriter::new(out);
        if let Some(zeros) = &staged.zeros {
            zeros.write(&mut bits);
        }
        staged.classes.write(&mut bits);
        let contexts = staged.classes.contexts();
        self.head.coder.encode_in(contexts, (indices, &staged.class_of), staged.len, out);
    }

    /// The sum of `errors`, which are squares in steps, in the weights' own unit.
    pub(super) fn noise(&self, start: u64, len: usize, errors: &[f32]) -> f64 {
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
        let mut staged = self.stage(start, weights)?;
        if staged.is_blank() {
            return Ok(Distortion::default());
        }
        let mut indices = match &self.feedback {
            Some(feedback) => feedback.choose_indices(&mut staged, self.head.trellis),
            None => staged.choose_indices(),
        };
        let noise = self.noise(staged.start, staged.len, &staged.values);
        self.code(&staged, &mut indices, out);
        Ok(Distortion { signal: staged.signal, noise })
    }
}
