//! Values to bytes and back. A codec knows slices: no files, threads or names.
//!
//! To add one, implement [`Encoder`] and [`Decoder`] in a module of its own and list it in
//! `registry.rs`.

pub(crate) mod codebook;
mod distinct;
pub(crate) mod dual;
mod input;
pub(crate) mod lossless;
mod registry;
pub(crate) mod relative;
pub(crate) mod unbiased;
pub(crate) mod uniform;

use std::ops::{AddAssign, Range};

pub(crate) use input::Input;
pub use registry::Codec;
pub(crate) use registry::Method;
// What the plan needs of a codec whose steps it chooses.
pub(crate) use uniform::{Correlations, Estimate, Estimator, Settings as Stepping};

use crate::{Error, Result};

/// Why a tensor was not encoded.
#[derive(Debug)]
pub(crate) enum EncodeError {
    /// The codec cannot represent the values, such as NaN. The driver stores them exactly instead.
    Unfit,
    Failed(Error),
}

impl From<Error> for EncodeError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// `None` if the values are unfit for the codec.
pub(crate) fn fitting<T>(result: Result<T, EncodeError>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(EncodeError::Unfit) => Ok(None),
        Err(EncodeError::Failed(error)) => Err(error),
    }
}

/// How much a squared error counts: its row's figure times its column's, in any one unit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Importance {
    pub rows: Vec<f32>,
    pub columns: Vec<f32>,
}

/// Sums of squares of values and of their errors. Encoders may estimate them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Distortion {
    pub signal: f64,
    pub noise: f64,
}

impl Distortion {
    /// In decibels, or `None` where there is no error.
    pub fn sqnr(self) -> Option<f64> {
        (self.noise != 0.0).then(|| 10.0 * (self.signal / self.noise).log10())
    }
}

impl std::iter::Sum for Distortion {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

impl AddAssign for Distortion {
    fn add_assign(&mut self, other: Self) {
        self.signal += other.signal;
        self.noise += other.noise;
    }
}

/// A codec fitted to one tensor.
pub(crate) trait Encoder: Send + Sync {
    /// What the decoder needs for all chunks. It is stored once, and may be empty.
    fn head(&self) -> Vec<u8>;

    /// Whether a lossy codec will restore every value that it saw.
    fn is_exact(&self) -> bool {
        false
    }

    /// Appends the chunk whose first value is number `start` to `out`. `values` has any alignment.
    fn encode(
        &self,
        start: u64,
        values: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Distortion, EncodeError>;
}

/// A codec's reading side, made from an untrusted head.
pub(crate) trait Decoder: Send + Sync {
    /// Overwrites all of `out` with the untrusted chunk whose first value is number `start`. Lossy
    /// codecs write finite values only.
    fn decode(&self, start: u64, chunk: &[u8], out: Output<'_>) -> Result<()>;

    /// Whether [`Self::decode_part`] saves time.
    fn decodes_parts(&self) -> bool {
        false
    }

    /// As [`Self::decode`], but it may leave all except the `wanted` values of `out` unspecified,
    /// and the rest of the chunk unchecked.
    fn decode_part(
        &self,
        start: u64,
        chunk: &[u8],
        _wanted: Range<usize>,
        out: &mut [u8],
    ) -> Result<()> {
        self.decode(start, chunk, Output::cached(out))
    }
}

/// Room for exactly one chunk's values, in the layout's dtype, at any alignment.
pub(crate) struct Output<'a> {
    pub bytes: &'a mut [u8],
    /// The buffer is part of one too large for the cache, so streaming stores may be faster.
    pub uncached: bool,
}

impl<'a> Output<'a> {
    pub fn cached(bytes: &'a mut [u8]) -> Self {
        Self { bytes, uncached: false }
    }
}
