//! A tensor's values at an RMS of 1, and what the `dual` codec makes of them.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::codec::{Decoder, EncodeError, Encoder, Input, Method, Output, dual};
use crate::common::scratch::Scratch;
use crate::common::source::{Bytes, Source};
use crate::tensor::Layout;
use crate::tensor::convert::to_f32;
use crate::{Dtype, Result};

/// The values of a float tensor as f32, divided by their RMS.
pub struct Normalized<'a> {
    original: Input<'a>,
    pub rms: f64,
}

impl<'a> Normalized<'a> {
    /// A tensor that is all zeros, or not all finite, has no scale and is unfit.
    pub fn new(original: Input<'a>) -> Result<Self, EncodeError> {
        let rms = (original.energy()? / original.layout.len as f64).sqrt();
        rms.is_normal().then_some(Self { original, rms }).ok_or(EncodeError::Unfit)
    }

    pub fn input(&self) -> Input<'_> {
        let layout = Layout { dtype: Dtype::F32, ..self.original.layout };
        Input { layout, source: self, progress: self.original.progress }
    }
}

impl Source for Normalized<'_> {
    fn len(&self) -> u64 {
        self.original.layout.len * 4
    }

    // The bytes are computed, so they are aligned for f32.
    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let bytes = self.original.read(range.start / 4..range.end / 4)?;
        Bytes::compute(range.end - range.start, |out| {
            let (values, gain) = (cast_slice_mut(out), 1.0 / self.rms);
            to_f32(self.original.layout.dtype, &bytes, values);
            values.iter_mut().for_each(|value| *value = (f64::from(*value) * gain) as f32);
            Ok(())
        })
    }
}

/// The real encoder and decoder, back to back, for an input of f32.
pub struct RoundTrip {
    encoder: Box<dyn Encoder>,
    decoder: Box<dyn Decoder>,
}

impl RoundTrip {
    pub fn new(input: &Input<'_>, settings: dual::Settings) -> Result<Self, EncodeError> {
        let method = Method::Dual(settings);
        let encoder = method.fit(input)?;
        let decoder = method.codec().decoder(&encoder.head(), input.layout)?;
        Ok(Self { encoder, decoder })
    }

    /// Encodes and decodes the chunk that begins at value number `start`.
    pub fn run(&self, start: u64, values: &[f32]) -> Result<Scratch<f32>, EncodeError> {
        let (mut chunk, mut decoded) = (Vec::new(), Scratch::new(values.len()));
        self.encoder.encode(start, cast_slice(values), &mut chunk)?;
        self.decoder.decode(start, &chunk, Output::cached(cast_slice_mut(&mut decoded)))?;
        Ok(decoded)
    }
}

/// The sum of `term` over the values, in lanes that the compiler vectorizes.
#[inline]
pub fn sum(values: &[f32], term: impl Fn(f64) -> f64) -> f64 {
    let (groups, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for group in groups {
        lanes = std::array::from_fn(|lane| lanes[lane] + term(group[lane].into()));
    }
    lanes.into_iter().chain(rest.iter().map(|&value| term(value.into()))).sum()
}

/// The sum of the squared differences. It takes most of the time, so its inner sums are in f32.
pub fn noise(values: &[f32], decoded: &[f32]) -> f64 {
    let piece = |(values, decoded): (&[f32], &[f32])| {
        let ((groups, rest), (theirs, their_rest)) =
            (values.as_chunks::<16>(), decoded.as_chunks::<16>());
        let mut lanes = [0.0; 16];
        for (a, b) in groups.iter().zip(theirs) {
            lanes = std::array::from_fn(|lane| lanes[lane] + (a[lane] - b[lane]).powi(2));
        }
        let rest = rest.iter().zip(their_rest).map(|(a, b)| (a - b).powi(2));
        f64::from(lanes.into_iter().chain(rest).sum::<f32>())
    };
    values.chunks(4096).zip(decoded.chunks(4096)).map(piece).sum()
}
