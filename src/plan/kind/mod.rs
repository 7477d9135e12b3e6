//! What each tensor is: a weight, an optimizer's moment, or something that is needed as it is.
//!
//! Values decide first and names second. A tensor in doubt stays exact, as long as that is cheap.

mod names;
pub(super) mod role;
mod state;
mod tables;
mod values;

use std::collections::BTreeMap;

pub(crate) use state::Moment;

use self::names::QuantizedLayers;
use super::items::Item;
use crate::options::Checked;
use crate::threads::parallel;
use crate::{Progress, Result};

/// Smaller tensors of a model cost little, and their errors count for much.
const SMALLEST_WEIGHT: u64 = 1024;
/// The share of a model's weights that may stay exact because their names are those of no layer.
const IN_DOUBT: f64 = 0.1;
/// The same where most names are of that kind, and so are no sign of a table.
const IN_DOUBT_AMONG_STRANGERS: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Weight,
    Moment(Moment),
    /// It is quantized only if a rule singles it out.
    Exact,
    /// The same, for a computed table that stands in the place of a weight, as sines do for positions.
    Table,
}

impl Kind {
    fn weight_if(is_weight: bool) -> Self {
        if is_weight { Self::Weight } else { Self::Exact }
    }
}

/// Whether the items are those of a single array, and so of no network.
pub(super) fn is_lone(items: &[Item<'_>]) -> bool {
    let tensors = items.iter().filter(|item| item.part().is_tensor && item.start == 0);
    tensors.map(|item| item.parts.len()).sum::<usize>() == 1
}

/// The kind of each item.
pub(super) fn classify(items: &[Item<'_>], options: &Checked<'_>) -> Result<Vec<Kind>> {
    let progress = &options.given.progress;
    if options.is_exact() && items.iter().all(|item| item.base.is_none()) {
        return Ok(vec![Kind::Exact; items.len()]);
    }
    if !is_lone(items) {
        return in_model(items, progress);
    }
    parallel::map(items.iter().zip(state::kinds(items)).collect(), |(item, settled)| {
        let may_be = settled.is_none() && item.layout.dtype.is_float();
        let is_weight = may_be && (options.is_explicit || has_weights(item, progress)?);
        Ok(settled.unwrap_or(Kind::weight_if(is_weight)))
    })
}

/// The kind of each of a model's items.
pub(crate) fn in_model(items: &[Item<'_>], progress: &Progress) -> Result<Vec<Kind>> {
    let quantized = QuantizedLayers::new(items);
    let each = items.iter().zip(state::kinds(items));
    let mut kinds = parallel::map(each.collect(), |(item, settled)| {
        if let Some(kind) = settled {
            return Ok(kind);
        }
        let part = item.part();
        let is_matrix = part.shape.len() >= 2 && part.len() >= SMALLEST_WEIGHT;
        let is_ruled_out = || {
            let mut parts = item.parts.iter();
            parts.any(|(file, part)| names::is_table(&part.name) || quantized.has(file, part))
        };
        let may_be = part.dtype.is_float() && is_matrix && !is_ruled_out();
        Ok(match may_be {
            true if has_weights(item, progress)? => Kind::Weight,
            true if names::is_layer(part.usual_name()) => Kind::Table,
            _ => Kind::Exact,
        })
    })?;
    keep_doubtful(items, &mut kinds);
    Ok(kinds)
}

/// Whether a float item's values look learned.
fn has_weights(item: &Item<'_>, progress: &Progress) -> Result<bool> {
    let view = item.floats(false);
    view.input(progress).examine(|input| {
        Ok(values::are_spread_about_zero(input)? && !tables::is_table(item.part(), input)?)
    })
}

/// A learned table, such as a codebook, has values like a weight's. But it has a name of its own,
/// and is a small share of its model. So of the tensors that are named like no layer, those of the
/// rarest shapes stay exact.
fn keep_doubtful(items: &[Item<'_>], kinds: &mut [Kind]) {
    let (mut all, mut in_layers) = (0, 0);
    let mut doubtful = BTreeMap::<&[u64], (u64, Vec<usize>)>::new();
    for (id, item) in items.iter().enumerate().filter(|&(id, _)| kinds[id] == Kind::Weight) {
        all += item.layout.len;
        if item.parts.iter().any(|(_, part)| names::is_layer(part.usual_name())) {
            in_layers += item.layout.len;
        } else {
            let (len, ids) = doubtful.entry(&item.part().shape).or_default();
            *len += item.layout.len;
            ids.push(id);
        }
    }
    let share = if 2 * in_layers > all { IN_DOUBT } else { IN_DOUBT_AMONG_STRANGERS };
    let mut room = share * all as f64;
    let mut doubtful: Vec<_> = doubtful.into_values().collect();
    doubtful.sort_unstable();
    for (len, ids) in doubtful {
        room -= len as f64;
        if room >= 0.0 {
            ids.into_iter().for_each(|id| kinds[id] = Kind::Exact);
        }
    }
}
