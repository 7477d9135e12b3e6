//! `--keep` and `--rule`: other requests for the tensors that a pattern matches.

use std::str::FromStr;

use globset::{Glob, GlobMatcher};

use super::request::{Goal, Request};
use crate::codec::Method;
use crate::driver::Item;
use crate::{Codec, Error, Options, Result};

/// Another codec or precision for the tensors whose names match a pattern.
///
/// It is parsed from `GLOB:SETTING,SETTING...`. A setting is a codec's name, or one of `bits`,
/// `sqnr`, `step`, `clusters` and `block` with its value. `bits` is for each matching tensor.
///
/// ```
/// let rule = vec!["lm_head.*:bits=8".parse()?, "*.mlp.*:codebook,clusters=16".parse()?];
/// let options = dusq::Options { bits: Some(4.5), rule, ..Default::default() };
/// # Ok::<(), dusq::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Rule {
    pattern: String,
    settings: Box<Options>,
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fault = |reason: &str| Error::InvalidArgument(format!("the rule {text:?}: {reason}"));
        let (pattern, list) = text
            .rsplit_once(':')
            .ok_or_else(|| fault("expected GLOB:SETTINGS, such as lm_head.*:bits=8"))?;
        let mut settings = Box::<Options>::default();
        for setting in list.split(',') {
            set(&mut settings, setting.trim()).ok_or_else(|| {
                fault(&format!(
                    "{setting:?} is repeated, or is neither a codec nor one of bits=B, sqnr=DB, \
                     step=X, clusters=K and block=M"
                ))
            })?;
        }
        Request::of(&settings).map_err(|error| fault(&error.to_string().replace("--", "")))?;
        Ok(Self { pattern: pattern.to_owned(), settings })
    }
}

fn set(options: &mut Options, setting: &str) -> Option<()> {
    fn once<T>(field: &mut Option<T>, value: Option<T>) -> Option<()> {
        field.replace(value?).is_none().then_some(())
    }
    match setting.split_once('=').unwrap_or(("codec", setting)) {
        ("codec", name) => {
            once(&mut options.codec, Codec::ALL.iter().copied().find(|c| c.to_string() == name))
        }
        ("bits", value) => once(&mut options.bits, value.parse().ok()),
        ("sqnr", value) => once(&mut options.sqnr, value.parse().ok()),
        ("step", value) => once(&mut options.step, value.parse().ok()),
        ("clusters", value) => once(&mut options.clusters, value.parse().ok()),
        ("block", value) => once(&mut options.block, value.parse().ok()),
        _ => None,
    }
}

impl Rule {
    /// The entropy coder and the trellis are those of `options`, where the rule's codec has them.
    fn request(&self, options: &Options) -> Result<Request> {
        let codec = self.settings.codec.unwrap_or(Codec::Uniform);
        let request = Request::of(&Options {
            entropy: options.entropy.filter(|_| matches!(codec, Codec::Uniform | Codec::Codebook)),
            no_trellis: options.no_trellis && codec == Codec::Uniform,
            ..*self.settings.clone()
        })?;
        Ok(match (request, self.settings.bits) {
            (Request::Planned(_, coding), Some(bits)) => Request::Planned(Goal::Bits(bits), coding),
            (request, _) => request,
        })
    }
}

/// Replaces the requests of the items that rules match: a later rule wins, and `keep` over all.
///
/// A rule for whole layers should not quantize their norms, so it passes over what is no weight,
/// unless it matches nothing else.
pub(super) fn apply(
    items: &[Item<'_>],
    is_weight: &[bool],
    options: &Options,
    requests: &mut [Request],
) -> Result<()> {
    for rule in &options.rule {
        let (request, matches) = (rule.request(options)?, matches(items, "--rule", &rule.pattern)?);
        let weights_only = matches.iter().any(|&id| is_weight[id]);
        for id in matches {
            if is_weight[id] || !weights_only && items[id].layout.dtype.is_float() {
                requests[id] = request.clone();
            }
        }
    }
    for pattern in &options.keep {
        for id in matches(items, "--keep", pattern)? {
            requests[id] = Request::Fixed(Method::Lossless);
        }
    }
    Ok(())
}

/// The items with a name that matches, alone or after its folder's as in `unet/conv_in.weight`.
fn matches(items: &[Item<'_>], flag: &str, pattern: &str) -> Result<Vec<usize>> {
    let fault = |reason| Error::InvalidArgument(format!("{flag} {pattern:?} {reason}"));
    let glob: GlobMatcher = Glob::new(pattern)
        .map_err(|error| fault(format!("is no pattern: {}", error.kind())))?
        .compile_matcher();
    let is_match = |item: &Item<'_>| {
        item.parts.iter().filter(|(_, part)| part.is_tensor).any(|(file, part)| {
            let folder = String::from_utf8_lossy(file.folder());
            glob.is_match(&part.name)
                || !folder.is_empty() && glob.is_match(format!("{folder}/{}", part.name))
        })
    };
    let matches: Vec<_> = (0..items.len()).filter(|&id| is_match(&items[id])).collect();
    if !matches.is_empty() {
        return Ok(matches);
    }
    let example = items.iter().map(Item::part).find(|part| part.is_tensor);
    let example =
        example.map(|part| format!("; it must match a whole name, such as {:?}", part.name));
    Err(fault(format!("matches no tensor{}", example.unwrap_or_default())))
}
