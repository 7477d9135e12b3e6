//! One 2-bit quantizer, and its distortion in closed form.

use std::f64::consts::SQRT_2;

/// A symmetric quantizer with four output values: ±`inner` and ±`outer`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "encode", derive(serde::Serialize))]
pub struct Quantizer {
    /// The magnitude at which the output changes from `inner` to `outer`.
    pub threshold: f64,
    /// The output's magnitude below the threshold.
    pub inner: f64,
    /// The output's magnitude from the threshold on.
    pub outer: f64,
}

impl Quantizer {
    /// The uniform quantizer of step Δ, whose outputs are ±Δ/2 and ±3Δ/2.
    pub fn uniform(step: f64) -> Self {
        Self { threshold: step, inner: 0.5 * step, outer: 1.5 * step }
    }

    /// The quantizer that is uniform after μ-law companding of the interval ±`limit`.
    pub fn mu_law(mu: f64, limit: f64) -> Self {
        let expand = |y: f64| limit / mu * ((1.0 + mu).powf(y) - 1.0);
        Self { threshold: expand(0.5), inner: expand(0.25), outer: expand(0.75) }
    }

    /// The same quantizer for a source `factor` times as wide.
    pub fn scaled(self, factor: f64) -> Self {
        Self {
            threshold: self.threshold * factor,
            inner: self.inner * factor,
            outer: self.outer * factor,
        }
    }

    /// The output for `x`. Zero counts as negative.
    #[inline]
    pub fn quantize(self, x: f64) -> f64 {
        let magnitude = if x.abs() < self.threshold { self.inner } else { self.outer };
        if x > 0.0 { magnitude } else { -magnitude }
    }

    /// The square of the difference between `x` and its output.
    #[inline]
    pub fn squared_error(self, x: f64) -> f64 {
        (x - self.quantize(x)).powi(2)
    }

    /// The mean squared error on a Laplacian source of this deviation.
    ///
    /// For a uniform quantizer this is the paper's equation 5.
    pub fn distortion(self, deviation: f64) -> f64 {
        let Self { threshold, inner, outer } = self;
        let mean_magnitude = deviation / SQRT_2;
        let all_inner = deviation * deviation - 2.0 * inner * mean_magnitude + inner * inner;
        // Magnitudes are exponential, so those past the threshold exceed it by the same mean.
        let tail_share = (-threshold / mean_magnitude).exp();
        let tail_mean = threshold + mean_magnitude;
        all_inner + tail_share * (outer - inner) * (outer + inner - 2.0 * tail_mean)
    }

    /// The signal-to-quantization-noise ratio, in dB, on a Laplacian source of this deviation.
    pub fn sqnr(self, deviation: f64) -> f64 {
        -10.0 * self.scaled(1.0 / deviation).distortion(1.0).log10()
    }
}
