//! Rules: other options for the tensors that a pattern matches.

use std::str::FromStr;

use super::request::{Goal, Request};
use crate::{Codec, Error, Options, Result};

/// Another codec or precision for the tensors whose names match a pattern.
///
/// It can also be parsed from `GLOB:SETTING,SETTING...`, where a setting is a codec's name, or one
/// of the other fields with its value.
///
/// ```
/// use dusq::{Options, Rule};
///
/// let head = Rule { bits: Some(8.0), ..Rule::new("lm_head.*") };
/// let rule = vec![head, "*.mlp.*:codebook,clusters=16".parse()?];
/// let options = Options { bits: Some(4.5), rule, ..Default::default() };
/// # Ok::<(), dusq::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// A glob that matches a whole name, alone or after its subfolder.
    pub pattern: String,
    /// The codec; by default, uniform.
    pub codec: Option<Codec>,
    /// The bits a weight of each matching tensor.
    pub bits: Option<f64>,
    /// As [`Options::sqnr`].
    pub sqnr: Option<f64>,
    /// As [`Options::step`].
    pub step: Option<f64>,
    /// As [`Options::clusters`].
    pub clusters: Option<usize>,
    /// As [`Options::block`].
    pub block: Option<usize>,
}

impl Rule {
    /// The default codec and precision for the tensors that `pattern` matches.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), ..Self::default() }
    }

    /// The entropy coder and the trellis are those of `options`, where the rule's codec has them.
    pub(super) fn request(&self, options: &Options) -> Result<Request> {
        let Self { ref pattern, codec, bits, sqnr, step, clusters, block } = *self;
        let is = |other| codec.unwrap_or(Codec::Uniform) == other;
        let entropy = options.entropy.filter(|_| is(Codec::Uniform) || is(Codec::Codebook));
        let no_trellis = options.no_trellis && is(Codec::Uniform);
        let own = Options { codec, bits, sqnr, step, clusters, block, ..Options::default() };
        // A rule's settings are spelled alike in every front end, so they are not marked as options.
        let request = Request::of(&Options { entropy, no_trellis, ..own })
            .map_err(|error| fault(pattern, &error.to_string().replace('`', "")))?;
        Ok(match (request, bits) {
            (Request::Planned(_, coding), Some(bits)) => Request::Planned(Goal::Bits(bits), coding),
            (request, _) => request,
        })
    }

    /// `None` if the setting is unknown, malformed or given already.
    fn set(&mut self, setting: &str) -> Option<()> {
        fn once<T>(field: &mut Option<T>, value: Option<T>) -> Option<()> {
            field.replace(value?).is_none().then_some(())
        }
        match setting.split_once('=').unwrap_or(("codec", setting)) {
            ("codec", name) => {
                once(&mut self.codec, Codec::ALL.iter().copied().find(|c| c.to_string() == name))
            }
            ("bits", value) => once(&mut self.bits, value.parse().ok()),
            ("sqnr", value) => once(&mut self.sqnr, value.parse().ok()),
            ("step", value) => once(&mut self.step, value.parse().ok()),
            ("clusters", value) => once(&mut self.clusters, value.parse().ok()),
            ("block", value) => once(&mut self.block, value.parse().ok()),
            _ => None,
        }
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (pattern, list) = text
            .rsplit_once(':')
            .ok_or_else(|| fault(text, "expected GLOB:SETTINGS, such as lm_head.*:bits=8"))?;
        let mut rule = Self::new(pattern);
        if let Some(setting) = list.split(',').find(|setting| rule.set(setting.trim()).is_none()) {
            let reason = format!(
                "{setting:?} is repeated, or is neither a codec nor one of bits=B, sqnr=DB, \
                 step=X, clusters=K and block=M"
            );
            return Err(fault(text, &reason));
        }
        rule.request(&Options::default()).map(|_| rule)
    }
}

fn fault(rule: &str, reason: &str) -> Error {
    Error::InvalidArgument(format!("the rule {rule:?}: {reason}"))
}
