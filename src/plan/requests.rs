//! Which of the options' requests each item gets.

use super::items::Item;
use super::kind::Kind;
use crate::options::{Checked, Goal, Pattern, Request};
use crate::{Error, Result};

/// Weights get the main request, moments their own, and the rest stay exact. Then a later rule wins,
/// and `keep` over all.
pub(super) fn assign(
    items: &[Item<'_>],
    kinds: &[Kind],
    options: &Checked<'_>,
) -> Result<Vec<Request>> {
    let usual = |kind: &Kind| match (kind, &options.request) {
        (Kind::Exact | Kind::Table, _) => Request::EXACT,
        // These two make a promise about every tensor.
        (Kind::Moment(_), request @ Request::Planned(Goal::Sqnr(_), _)) => request.clone(),
        (Kind::Moment(_), request) if !request.is_exact() => options.fallback.clone(),
        (_, request) => request.clone(),
    };
    let mut requests: Vec<_> = kinds.iter().map(usual).collect();
    for (pattern, request) in &options.rules {
        // A rule for whole layers should not quantize their norms, nor treat their moments as
        // weights. So it applies to the sturdiest kind that it matches, unless it keeps them exact.
        let matches = matches(items, pattern)?;
        let sturdiness = |id: usize| match kinds[id] {
            Kind::Weight => 2,
            Kind::Moment(_) => 1,
            Kind::Exact | Kind::Table => 0,
        };
        let most = matches.iter().map(|&id| sturdiness(id)).max();
        for id in matches {
            if request.is_exact()
                || Some(sturdiness(id)) == most && items[id].layout.dtype.is_float()
            {
                requests[id] = request.clone();
            }
        }
    }
    for pattern in &options.keep {
        matches(items, pattern)?.into_iter().for_each(|id| requests[id] = Request::EXACT);
    }
    items.iter().zip(&requests).try_for_each(|(item, request)| allow(item, request))?;
    Ok(requests)
}

/// The items with a name that matches. There must be one.
fn matches(items: &[Item<'_>], pattern: &Pattern) -> Result<Vec<usize>> {
    let is_match =
        |&id: &usize| items[id].parts.iter().any(|(file, part)| pattern.matches(&file.path, part));
    let matches: Vec<_> = (0..items.len()).filter(is_match).collect();
    if matches.is_empty() {
        return Err(pattern.unmatched(items.iter().map(Item::part).find(|part| part.is_tensor)));
    }
    Ok(matches)
}

/// Refuses to change values in a file that an archive keeps byte for byte.
fn allow(item: &Item<'_>, request: &Request) -> Result<()> {
    match item.parts.iter().find(|(file, _)| file.is_verbatim()) {
        Some((file, _)) if !request.is_exact() => Err(Error::InvalidArgument(format!(
            "{:?} is kept byte for byte in the input; decompress that first",
            String::from_utf8_lossy(&file.path)
        ))),
        _ => Ok(()),
    }
}
