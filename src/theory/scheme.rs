//! The dual-mode quantizer and those that the paper compares it with.

use super::{Design, Quantizer};

/// The largest output of Baskin's and Choi's quantizers, in deviations: c₁ in the paper.
const CLIP: f64 = 3.2;
const MU: f64 = 255.0;
const MU_LAW_LIMIT: f64 = 4.318;

/// A way to quantize blocks of samples at two bits each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "encode", derive(serde::Serialize), serde(rename_all = "snake_case"))]
pub enum Scheme {
    /// The small or the large step, chosen by the block's variance.
    Dual,
    /// The small step Δ1 for every block.
    SingleSmall,
    /// The large step Δ2 for every block.
    SingleLarge,
    /// Baskin et al., the paper's reference 4: outputs of 0 and ±3.2 times the block's deviation.
    Baskin,
    /// Choi et al., reference 5: uniform, with its largest output at 3.2 times the block's deviation.
    Choi,
    /// Reference 26: uniform, with the step that is optimal for the block's deviation.
    Adaptive,
    /// Reference 20: one μ-law quantizer, with μ = 255 and a support of 4.318 reference deviations.
    MuLaw,
}

impl Scheme {
    /// Every scheme, in the order of the paper's tables.
    pub const ALL: [Self; 7] = [
        Self::Dual,
        Self::SingleSmall,
        Self::SingleLarge,
        Self::Baskin,
        Self::Choi,
        Self::Adaptive,
        Self::MuLaw,
    ];

    /// A name for tables and legends, with the paper's reference number.
    pub fn label(self) -> &'static str {
        match self {
            Self::Dual => "dual-mode",
            Self::SingleSmall => "single, step Δ1",
            Self::SingleLarge => "single, step Δ2",
            Self::Baskin => "adaptive, Baskin [4]",
            Self::Choi => "adaptive, Choi [5]",
            Self::Adaptive => "adaptive, optimal [26]",
            Self::MuLaw => "μ-law [20]",
        }
    }

    /// Whether the quantizer is scaled to each block, so that its SQNR is the same at every level.
    pub fn is_adaptive(self) -> bool {
        matches!(self, Self::Baskin | Self::Choi | Self::Adaptive)
    }

    /// Bits a sample, with each block's mode bit or 32-bit deviation (equation 26).
    pub fn rate(self, block: usize) -> f64 {
        let side_bits = match self {
            Self::Dual => 1.0,
            _ if self.is_adaptive() => 32.0,
            _ => 0.0,
        };
        2.0 + side_bits / block as f64
    }

    /// The quantizer that this scheme uses for a block of this deviation.
    pub fn quantizer(self, design: &Design, deviation: f64) -> Quantizer {
        let dual = &design.dual;
        match self {
            Self::Dual if deviation <= dual.threshold => Quantizer::uniform(dual.small_step),
            Self::SingleSmall => Quantizer::uniform(dual.small_step),
            Self::Dual | Self::SingleLarge => Quantizer::uniform(dual.large_step),
            Self::Baskin => {
                Quantizer { threshold: CLIP / 2.0, inner: 0.0, outer: CLIP }.scaled(deviation)
            }
            Self::Choi => Quantizer::uniform(CLIP / 1.5 * deviation),
            Self::Adaptive => Quantizer::uniform(design.optimal_step * deviation),
            Self::MuLaw => Quantizer::mu_law(MU, MU_LAW_LIMIT * design.reference_deviation),
        }
    }
}
