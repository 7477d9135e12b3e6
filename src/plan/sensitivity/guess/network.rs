//! How much an error in each tensor matters, judged from the names and shapes of all of them.

use std::collections::{HashMap, HashSet};

use super::norms::{Norm, Norms};
use crate::plan::items::Item;
use crate::plan::kind::Kind;
use crate::plan::kind::role::{Role, block, numbers};
use crate::tensor::manifest::Part;
use crate::tensor::shape::matrix;

/// Tensors of one role and shape do about the same damage together, however many weights they have:
/// the fewer these are, the more each counts.
const PER_DOUBLING_OF_GROUP: f64 = -1.25;
const PER_DOUBLING_OF_KERNEL: f64 = -0.25;
const PER_DOUBLING_OF_DEPTHWISE_KERNEL: f64 = -1.375;
/// No later block can make up for the errors of the last feed-forward one.
const LAST_BLOCK: f64 = 1.125;
/// A convolution that sees the image itself.
const STEM: f64 = 1.5;
/// The first block of a stage changes the width, so no shortcut carries the signal around it.
const OPENS_STAGE: f64 = 0.875;
/// The rules are never sure enough to leave a tensor more than a bit and a half below the mean.
const LOWEST: f64 = -3.0;
/// Above this, noise does twice the usual damage.
const DELICATE: f64 = 1.0;
/// A first layer has no more input channels than an image with transparency.
const IMAGE_CHANNELS: u64 = 4;
/// The log2 of the taps of a 3×3 kernel, and the most doublings from there that count.
const USUAL_KERNEL: f64 = 3.17;
const MOST_KERNEL_DOUBLINGS: f64 = 2.5;

/// A weight tensor's place in the network.
#[derive(Clone, Copy, Debug)]
pub(in crate::plan::sensitivity) struct Place {
    pub(super) role: Role,
    /// Relative to the mean over all weights.
    pub(super) sensitivity: f64,
    /// Whether its rows are its inputs.
    pub(super) inputs_first: bool,
    /// The norm that feeds it, where that is known and helps.
    pub(super) norm: Option<Norm>,
}

impl Place {
    pub fn is_delicate(self) -> bool {
        self.role == Role::Head || self.sensitivity > DELICATE
    }
}

/// The place of each item that is a weight.
pub(in crate::plan::sensitivity) fn places(
    items: &[Item<'_>],
    kinds: &[Kind],
) -> Vec<Option<Place>> {
    let norms = Norms::new(items);
    // Tables count too, so that the others' steps do not depend on whether positions were learned.
    let has_place = |id: usize| matches!(kinds[id], Kind::Weight | Kind::Table);
    let weights = || items.iter().enumerate().filter(|&(id, _)| has_place(id));
    let mut places = vec![None; items.len()];
    let (mut heads, mut decoders) = (HashSet::new(), HashSet::new());
    let mut last_blocks = HashMap::new();
    for (id, item) in weights() {
        let (folder, part) = (item.parts[0].0.folder(), item.part());
        let mut roles =
            item.parts.iter().map(|(_, part)| Role::of(part.usual_name(), &shape(part)));
        let role = roles.find(|&role| role == Role::Head);
        let role = role.unwrap_or_else(|| Role::of(part.usual_name(), &shape(part)));
        if role == Role::Head {
            heads.insert((folder, shape(part)[1]));
        }
        if let Some((stack, number)) = block(part.usual_name()) {
            let last = last_blocks.entry((folder, stack)).or_insert(number);
            *last = number.max(*last);
            decoders.extend(stack.contains("decoder").then_some(folder));
        }
        // GPT-2 stores its matrices transposed, which shows in those that widen.
        let inputs_first = part.hint.inputs_first
            || item.matrix_rows() < item.layout.row_len
                && matches!(role, Role::Up | Role::Attention);
        places[id] = Some(Place { role, sensitivity: 0.0, inputs_first, norm: None });
    }

    let mut groups = HashMap::<_, f64>::new();
    for (item, place) in items.iter().zip(&mut places) {
        let (Some(place), folder, part) = (place, item.parts[0].0.folder(), item.part()) else {
            continue;
        };
        if place.role == Role::Embedding && !heads.contains(&(folder, shape(part)[1])) {
            // A model that is built to make logits, but has no head, makes them with its embedding.
            if norms.before_head(folder, shape(part)[1]).is_some() || decoders.contains(folder) {
                place.role = Role::Head;
            }
        }
        place.norm = match place.role {
            Role::Head => norms.before_head(folder, shape(part)[1]),
            Role::Convolution => norms.before_convolution(folder, part.usual_name(), &part.shape),
            _ => None,
        };
        *groups.entry((place.role, shape(part))).or_default() += item.layout.len as f64;
    }

    let (mut sum, mut count) = (0.0, 0.0);
    for (item, place) in items.iter().zip(&mut places) {
        let (Some(place), folder, part) = (place, item.parts[0].0.folder(), item.part()) else {
            continue;
        };
        let is_last =
            block(part.usual_name()).is_some_and(|(stack, at)| last_blocks[&(folder, stack)] == at);
        place.sensitivity = of_role(place.role, part, is_last)
            + PER_DOUBLING_OF_GROUP * libm::log2(groups[&(place.role, shape(part))]);
        sum += place.sensitivity * item.layout.len as f64;
        count += item.layout.len as f64;
    }
    for place in places.iter_mut().flatten() {
        place.sensitivity = (place.sensitivity - sum / count).max(LOWEST);
    }
    places
}

/// The outputs come first. A stack counts as its matrices would if they were stored apart.
fn shape(part: &Part) -> Vec<u64> {
    match matrix(part) {
        Some([inputs, outputs]) if part.hint.inputs_first => vec![outputs, inputs],
        matrix => matrix.map_or_else(|| part.shape.clone(), Vec::from),
    }
}

/// The fitted sensitivity of each role, before the size of its group counts.
fn of_role(role: Role, part: &Part, is_last: bool) -> f64 {
    let kernel = || libm::log2(part.shape[2..].iter().product::<u64>() as f64);
    let opens = if numbers(part.usual_name()).nth(1) == Some(0) { OPENS_STAGE } else { 0.0 };
    let last = if is_last { LAST_BLOCK } else { 0.0 };
    match role {
        Role::Query | Role::Key => -1.375,
        Role::Embedding => -1.0,
        Role::Value | Role::AttentionOutput => 0.0,
        Role::Head | Role::Inner => 0.625,
        Role::Other => 0.25,
        Role::Attention => 2.25,
        Role::Gate => 0.625 + last,
        Role::Up => 1.25 + last,
        Role::Down => 1.875 + last,
        Role::Convolution => {
            let stem = if part.shape[1] <= IMAGE_CHANNELS { STEM } else { 0.0 };
            1.0 + PER_DOUBLING_OF_KERNEL * kernel() + opens + stem
        }
        // From 3×3. A smaller one is rare, and no more sensitive.
        Role::Depthwise => {
            let doublings = (kernel() - USUAL_KERNEL).clamp(0.0, MOST_KERNEL_DOUBLINGS);
            1.25 + PER_DOUBLING_OF_DEPTHWISE_KERNEL * doublings + opens
        }
    }
}
