//! Options as the plan and the driver use them.

use super::pattern::Pattern;
use super::request::{Coding, Goal, Request};
use crate::{Options, Result};

/// Options that are in range and agree with each other. Making it opens no file.
pub(crate) struct Checked<'a> {
    /// For those that need no check: paths, flags and the progress.
    pub given: &'a Options,
    /// What weights get, unless a pattern says otherwise.
    pub request: Request,
    /// Whether the caller named a codec or a precision.
    pub is_explicit: bool,
    /// What a tensor gets if its request would ruin it.
    pub fallback: Request,
    pub rules: Vec<(Pattern, Request)>,
    pub keep: Vec<Pattern>,
}

impl<'a> Checked<'a> {
    pub fn new(given: &'a Options) -> Result<Self> {
        let request = Request::of(given)?;
        let rules = given.rule.iter();
        let rules =
            rules.map(|rule| Ok((Pattern::new("rule", &rule.pattern)?, rule.request(given)?)));
        Ok(Self {
            given,
            is_explicit: given.codec.is_some() || !request.is_default(),
            request,
            fallback: Request::Planned(Goal::Default, Coding::of(given)),
            rules: rules.collect::<Result<_>>()?,
            keep: given
                .keep
                .iter()
                .map(|text| Pattern::new("keep", text))
                .collect::<Result<_>>()?,
        })
    }

    /// Whether every byte is to come back.
    pub fn is_exact(&self) -> bool {
        self.request.is_exact() && self.rules.is_empty()
    }

    /// The most bytes that an archive of so many weights may have.
    pub fn size_limit(&self, weights: u64) -> Option<u64> {
        let from_bits = self.given.bits.map(|bits| (bits * weights as f64 / 8.0) as u64);
        self.given.size.or(from_bits)
    }
}
