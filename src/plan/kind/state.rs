//! Which tensors are an optimizer's state, by the names that PyTorch's optimizers give it.

use std::collections::HashSet;

use super::Kind;
use super::names::{is_layer, split};
use crate::plan::items::Item;
use crate::tensor::manifest::{Part, Usage};

/// Shorter moments take next to no room.
const SMALLEST_MOMENT: u64 = 64;
/// Of Adam and its relatives, and of SGD, RMSprop and Muon.
const FIRST_MOMENTS: [&str; 2] = ["exp_avg", "momentum_buffer"];
/// Of Adam, AMSGrad, AdaBelief, Adamax and Adadelta. RMSprop's `square_avg` is left out: if it is
/// centred, which one rank's shards may not show, any error could put a negative number under a root.
const SECOND_MOMENTS: [&str; 5] =
    ["exp_avg_sq", "max_exp_avg_sq", "exp_avg_var", "exp_inf", "acc_delta"];
/// Adagrad's, which is too common a word to count outside an optimizer.
const SUM_OF_SQUARES: &str = "sum";
/// Parts of the names under which optimizers keep f32 copies of the weights.
const MASTER_WEIGHTS: [&str; 5] =
    ["master", "fp32_param", "fp32_from_fp16", "fp32_weight", "main_param"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    /// A running mean of the gradients.
    First,
    /// One of their squares, whose root divides each step.
    Second,
}

/// The kind of each item that its file or its name settles. `None` is for what may be a weight.
pub(super) fn kinds(items: &[Item<'_>]) -> Vec<Option<Kind>> {
    let parts = || items.iter().flat_map(|item| &item.parts).map(|&(_, part)| part);
    let owners = parts().filter(|part| moment(part).is_some()).map(|part| split(&part.name).0);
    let owners: HashSet<_> = owners.filter(|owner| !owner.is_empty()).collect();
    let kind = |part: &Part| {
        let (owner, leaf) = split(&part.name);
        match moment(part) {
            _ if !part.is_tensor || part.hint.usage == Usage::Exact => Some(Kind::Exact),
            Some(moment) => {
                let fits = part.dtype.is_float() && part.len() >= SMALLEST_MOMENT;
                Some(if fits { Kind::Moment(moment) } else { Kind::Exact })
            }
            None if !is_state(part) && (!owners.contains(owner) || is_layer(leaf)) => None,
            None if MASTER_WEIGHTS.iter().any(|word| part.name.contains(word)) => None,
            None => Some(Kind::Exact),
        }
    };
    // Identical tensors share their values, so where they differ in kind those stay exact.
    let agreed = |a, b| if a == b { a } else { Some(Kind::Exact) };
    let each =
        items.iter().map(|item| item.parts.iter().map(|(_, part)| kind(part)).reduce(agreed));
    each.map(Option::flatten).collect()
}

fn moment(part: &Part) -> Option<Moment> {
    match split(&part.name).1 {
        leaf if FIRST_MOMENTS.contains(&leaf) => Some(Moment::First),
        leaf if SECOND_MOMENTS.contains(&leaf) => Some(Moment::Second),
        leaf => (leaf == SUM_OF_SQUARES && is_state(part)).then_some(Moment::Second),
    }
}

/// Whether its file says so, or it is named as in `optim.state.layers.0.weight.exp_avg`.
fn is_state(part: &Part) -> bool {
    let within = part.name.split_once("optim").map(|(_, rest)| rest.contains(".state."));
    !part.may_be_weight() || within == Some(true)
}
