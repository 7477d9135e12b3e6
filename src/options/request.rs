//! What a set of options asks for a tensor, once they are checked against each other.

use std::hash::{BuildHasher, RandomState};

use crate::codec::{Method, Stepping, codebook, dual, relative, uniform};
use crate::{Codec, Coder, Error, Options, Result};

/// What a tensor is asked to get.
#[derive(Clone, Debug)]
pub(crate) enum Request {
    Fixed(Method),
    /// Steps that the plan chooses.
    Planned(Goal, Coding),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Goal {
    /// The model still works.
    Default,
    /// The whole archive has the size asked for.
    ShareOfSize,
    /// The tensor has this many bits a weight.
    Bits(f64),
    /// The tensor has at least this SQNR.
    Sqnr(f64),
}

/// How values are quantized and coded, whatever their steps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Coding {
    pub trellis: bool,
    pub entropy: Coder,
}

impl Coding {
    pub(super) fn of(options: &Options) -> Self {
        Self { trellis: !options.no_trellis, entropy: options.entropy.unwrap_or_default() }
    }

    /// The root of the mean squared error, in steps, at several bits a weight.
    pub fn error_per_step(self) -> f64 {
        uniform::error_per_step(self.trellis)
    }

    /// One step for every weight.
    pub fn with_step(self, step: f64) -> Stepping {
        let Self { trellis, entropy } = self;
        Stepping { trellis, entropy, ..Stepping::new(step) }
    }
}

impl Request {
    pub const EXACT: Self = Self::Fixed(Method::EXACT);

    pub(super) fn of(options: &Options) -> Result<Self> {
        let codec = options.codec.unwrap_or(Codec::Uniform);
        check_agreement(options, codec)?;
        check_numbers(options)?;
        let coding = Coding::of(options);
        let planned = |goal| Ok(Self::Planned(goal, coding));
        Ok(Self::Fixed(match (codec, options.step, options.sqnr) {
            (Codec::Lossless, ..) => Method::EXACT,
            (Codec::Dual, ..) => Method::Dual(dual_settings(options)?),
            (Codec::Codebook, ..) => Method::Codebook(codebook_settings(options)?, None),
            (Codec::Unbiased, ..) => Method::Unbiased {
                seed: options
                    .seed
                    .unwrap_or_else(|| RandomState::new().hash_one(std::process::id())),
            },
            (Codec::Relative, ..) => Method::Relative(relative::Settings::DEFAULT),
            (Codec::Uniform, Some(step), _) => coding.with_step(step).into(),
            (Codec::Uniform, _, Some(sqnr)) => return planned(Goal::Sqnr(sqnr)),
            _ if options.bits.is_some() || options.size.is_some() => {
                return planned(Goal::ShareOfSize);
            }
            _ => return planned(Goal::Default),
        }))
    }

    pub fn is_exact(&self) -> bool {
        matches!(self, Self::Fixed(method) if !method.is_lossy())
    }

    pub fn is_default(&self) -> bool {
        matches!(self, Self::Planned(Goal::Default, _))
    }

    /// Whether it asks for a codec that [is coarse](Method::is_coarse).
    pub fn is_coarse(&self) -> bool {
        matches!(self, Self::Fixed(method) if method.is_coarse())
    }
}

fn check_agreement(o: &Options, codec: Codec) -> Result<()> {
    use Codec::{Codebook, Dual, Unbiased, Uniform};
    let precisions: [(&str, bool, &[Codec]); _] = [
        ("bits", o.bits.is_some(), &[Uniform]),
        ("size", o.size.is_some(), &[Uniform]),
        ("sqnr", o.sqnr.is_some(), &[Uniform]),
        ("step", o.step.is_some(), &[Uniform]),
    ];
    let others: [(&str, bool, &[Codec]); _] = [
        ("calibration", o.calibration.is_some(), &[Uniform, Codebook]),
        ("no_trellis", o.no_trellis, &[Uniform]),
        ("entropy", o.entropy.is_some(), &[Uniform, Codebook]),
        ("clusters", o.clusters.is_some(), &[Codebook]),
        ("pdf_factor", o.pdf_factor.is_some(), &[Codebook]),
        ("no_upper_bound", o.no_upper_bound, &[Codebook]),
        ("plain_lloyd", o.plain_lloyd, &[Codebook]),
        ("block", o.block.is_some(), &[Dual]),
        ("reference_std", o.reference_std.is_some(), &[Dual]),
        ("design", o.design.is_some(), &[Dual]),
        ("seed", o.seed.is_some(), &[Unbiased]),
    ];
    let mut all = precisions.iter().chain(&others);
    let stray = all.find(|(_, given, codecs)| *given && !codecs.contains(&codec));
    let mut precisions = precisions.iter().filter(|(_, given, _)| *given).map(|(name, ..)| name);
    let fault = if let Some((name, _, codecs)) = stray {
        let codecs: Vec<_> = codecs.iter().map(Codec::to_string).collect();
        format!("`{name}` is for `codec` {}, not {codec}", codecs.join(" or "))
    } else if let (Some(first), Some(second)) = (precisions.next(), precisions.next()) {
        format!("`{first}` and `{second}` each set the precision; give one of them")
    } else if o.calibration.is_some() && (o.sqnr.is_some() || o.step.is_some()) {
        "`sqnr` and `step` give all weights one step, which leaves `calibration` nothing to do"
            .into()
    } else if o.block.is_some() && o.design.is_some() {
        "`block` and `design` each set the block size; give one of them".into()
    } else {
        return Ok(());
    };
    Err(Error::InvalidArgument(fault))
}

fn check_numbers(o: &Options) -> Result<()> {
    let numbers =
        [("bits", o.bits), ("sqnr", o.sqnr), ("step", o.step), ("reference_std", o.reference_std)];
    for (name, value) in numbers {
        if let Some(value) = value.filter(|value| !(value.is_finite() && *value > 0.0)) {
            return Err(Error::InvalidArgument(format!(
                "`{name}` must be a positive number, not {value}"
            )));
        }
    }
    Ok(())
}

fn dual_settings(options: &Options) -> Result<dual::Settings> {
    let block = options.block.unwrap_or(dual::DEFAULT_BLOCK);
    match (options.design, options.reference_std) {
        (None, None) => dual::Settings::fitted(block),
        (design, std) => dual::Settings::given(
            design.unwrap_or(dual::published(block)).scaled(std.unwrap_or(1.0)),
        ),
    }
}

fn codebook_settings(options: &Options) -> Result<codebook::Settings> {
    let usual = codebook::Settings::default();
    let settings = codebook::Settings {
        clusters: options.clusters.unwrap_or(usual.clusters),
        pdf_factor: options.pdf_factor.unwrap_or(usual.pdf_factor),
        upper_bound: !options.no_upper_bound,
        regroup: !options.plain_lloyd,
        entropy: options.entropy.unwrap_or_default(),
    };
    settings.check().map(|()| settings)
}
