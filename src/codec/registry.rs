//! The list of codecs.

use std::fmt;

use super::{
    Decoder, EncodeError, Encoder, Importance, Input, Stepping, codebook, dual, lossless, relative,
    unbiased, uniform,
};
use crate::common::source::Noise;
use crate::entropy::math::log2;
use crate::tensor::Layout;
use crate::{Dtype, Error, Result};

/// A way to store a tensor. The discriminants are the format's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "encode",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Codec {
    /// Every bit comes back.
    Lossless = 0,
    /// 2 bits a weight at the speed of memory, for deltas, gradients and updates. It ruins a whole
    /// pretrained model.
    Dual = 1,
    /// A uniform step with an entropy-coded index, which never clips. The least error at any size.
    Uniform = 2,
    /// k-means for each tensor: every weight becomes the nearest of a few centres.
    Codebook = 3,
    /// 2 bits a value with errors that average out, for gradients and updates from many senders. It
    /// ruins a whole pretrained model.
    Unbiased = 4,
    /// Every value within 10% of itself, with its sign, as an optimizer's second moments get.
    Relative = 5,
}

impl Codec {
    /// Every codec.
    pub const ALL: &[Self] = &[
        Self::Lossless,
        Self::Dual,
        Self::Uniform,
        Self::Codebook,
        Self::Unbiased,
        Self::Relative,
    ];

    /// The codec that takes any values and gives them back as they were.
    pub(crate) const EXACT: Self = Self::Lossless;
    /// The codec of a [`Stepping`].
    pub(crate) const STEPPED: Self = Self::Uniform;

    /// Whether values can come back changed. Such a codec takes only floats.
    pub fn is_lossy(self) -> bool {
        self != Self::EXACT
    }

    /// Whether its errors are a share of each value, so that it takes a delta as ratios.
    pub(crate) fn is_relative(self) -> bool {
        self == Self::Relative
    }

    /// The most bytes that a chunk of so many values is likely to take.
    pub(crate) fn likely_bytes(self, values: u64, dtype: Dtype) -> u64 {
        if matches!(self, Self::Dual | Self::Unbiased) {
            values / 3
        } else {
            values * dtype.size() as u64
        }
    }

    pub(crate) fn from_code(code: u8) -> Result<Self> {
        let known = Self::ALL.iter().find(|codec| **codec as u8 == code);
        known.copied().ok_or_else(|| Error::Unsupported(format!("codec number {code}")))
    }

    /// The error of a stream that has this head, if the head tells it.
    pub(crate) fn noise(self, head: &[u8], layout: Layout) -> Result<Option<Noise>> {
        (self == Self::STEPPED).then(|| uniform::noise(head, layout)).transpose()
    }

    pub(crate) fn decoder(self, head: &[u8], layout: Layout) -> Result<Box<dyn Decoder>> {
        Ok(match self {
            Self::Lossless => Box::new(lossless::Lossless::from_head(head, layout)?),
            Self::Dual => Box::new(dual::DualDecoder::new(head, layout)?),
            Self::Uniform => Box::new(uniform::UniformDecoder::new(head, layout)?),
            Self::Codebook => Box::new(codebook::CodebookDecoder::new(head, layout)?),
            Self::Unbiased => Box::new(unbiased::Unbiased::from_head(head, layout)?),
            Self::Relative => Box::new(relative::RelativeDecoder::new(head, layout)?),
        })
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A codec with its settings: what the plan gives each tensor.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Method {
    Lossless,
    Dual(dual::Settings),
    Uniform(Stepping),
    Codebook(codebook::Settings, Option<Importance>),
    Unbiased { seed: u64 },
    Relative(relative::Settings),
}

impl From<Stepping> for Method {
    fn from(stepping: Stepping) -> Self {
        Self::Uniform(stepping)
    }
}

impl Method {
    pub const EXACT: Self = Self::Lossless;

    pub fn is_lossy(&self) -> bool {
        self.codec().is_lossy()
    }

    /// Whether its error is a large and fixed share of the values, however large they are. That
    /// suits only a small difference.
    pub fn is_coarse(&self) -> bool {
        matches!(self, Self::Dual(_) | Self::Unbiased { .. })
    }

    /// About the most bits a value that it takes, for values whose mean square `power` gives.
    pub fn most_bits(&self, power: impl FnOnce() -> Result<f64>) -> Result<f64> {
        /// The entropy of a Gaussian at a step of its deviation.
        const GAUSSIAN_BITS: f64 = 2.1;
        Ok(match self {
            Self::Lossless => f64::INFINITY,
            Self::Dual(_) => dual::MOST_BITS,
            Self::Uniform(stepping) => {
                GAUSSIAN_BITS + log2((power()?.sqrt() / stepping.step).clamp(1.0, f64::MAX))
            }
            Self::Codebook(settings, _) => log2(settings.clusters as f64),
            Self::Unbiased { .. } => unbiased::BITS,
            Self::Relative(settings) => settings.most_bits(),
        })
    }

    /// Its steps, if it has any. An [`Estimator`](super::Estimator) can then predict its size.
    pub fn stepping(&self) -> Option<&Stepping> {
        if let Self::Uniform(stepping) = self { Some(stepping) } else { None }
    }

    /// With the decoded values multiplied by `gain`, if the codec can do that.
    pub fn with_gain(mut self, gain: f32) -> Self {
        match &mut self {
            Self::Dual(settings) => settings.gain = gain,
            Self::Uniform(stepping) => stepping.gain = gain.into(),
            Self::Lossless | Self::Codebook(..) | Self::Unbiased { .. } | Self::Relative(_) => {}
        }
        self
    }

    /// With its errors weighed by their `importance`, if the codec can do that.
    pub fn weighted(
        mut self,
        importance: impl FnOnce() -> Result<Option<Importance>>,
    ) -> Result<Self> {
        if let Self::Codebook(_, own) = &mut self {
            *own = importance()?;
        }
        Ok(self)
    }

    pub fn codec(&self) -> Codec {
        match self {
            Self::Lossless => Codec::Lossless,
            Self::Dual(_) => Codec::Dual,
            Self::Uniform(_) => Codec::Uniform,
            Self::Codebook(..) => Codec::Codebook,
            Self::Unbiased { .. } => Codec::Unbiased,
            Self::Relative(_) => Codec::Relative,
        }
    }

    pub fn fit(&self, input: &Input<'_>) -> Result<Box<dyn Encoder>, EncodeError> {
        Ok(match self {
            Self::Lossless => Box::new(lossless::Lossless::fit(input)?),
            Self::Dual(settings) => Box::new(dual::fit(input, settings)?),
            Self::Uniform(settings) => Box::new(uniform::fit(input, settings)?),
            Self::Codebook(settings, importance) => {
                Box::new(codebook::fit(input, settings, importance.as_ref())?)
            }
            Self::Unbiased { seed } => Box::new(unbiased::Unbiased::new(input.layout.dtype, *seed)),
            Self::Relative(settings) => Box::new(relative::fit(input, *settings)?),
        })
    }
}
