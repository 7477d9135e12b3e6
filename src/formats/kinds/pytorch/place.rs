//! Sharing out the bytes of the storages between the tensors that view them.
//!
//! A tensor *owns* the bytes that it covers without gaps, unless a larger one does. The file is
//! restored from the owners. Other views are stored besides, so that they can be read by name.
//! Those, and the tensors that they overlap, stay exact, or they would disagree with the file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::saved::{Saved, Stored};
use super::views::{Located, believable_bytes};
use crate::formats::Piece;
use crate::formats::pieces::slice;
use crate::formats::read::splicer::Splicer;
use crate::formats::read::{Input, Parsed, Purpose};
use crate::formats::write::splice::{PART, PERMUTED};
use crate::formats::write::strided::MOST_HELD;
use crate::tensor::manifest::{Hint, Part, Usage};

/// Views that are stored besides may add this many bytes, or under `lossless` this share of the file.
const FREE_VIEW_BYTES: u64 = 64 << 10;
const LOSSLESS_VIEW_SHARE: u64 = 50;
/// A single value that is repeated takes about this share of its size.
const CONSTANT_SHARE: u64 = 1 << 14;
/// Fewer bytes that no tensor owns are not worth a part of their own.
const SMALLEST_REST: u64 = 4096;

/// Where each owner starts in the file, and where it ends.
type Owned = BTreeMap<u64, u64>;

/// `input` is the whole of the splicer's file, or the part of it from `shift` on. Returns whether
/// the archive will list every tensor.
pub(super) fn place(
    input: &Input<'_>,
    saved: &Saved,
    mut tensors: Vec<Located<'_>>,
    splicer: &mut Splicer<'_>,
    shift: u64,
) -> Parsed<bool> {
    let shifted = |place: &Range<u64>| shift + place.start..shift + place.end;
    let viewed: HashSet<_> = tensors.iter().map(|tensor| tensor.view.storage).collect();
    let mut is_complete = viewed.len() == saved.storages.len() && !saved.has_sequel;
    let (mut believed, mut allowed) = (believable_bytes(input), view_allowance(input));
    let (mut owned, mut quantizable) = (Owned::new(), HashSet::new());
    let mut first_of_view = HashMap::<_, Piece<'static>>::new();

    keep_overlapping_exact(&mut tensors);
    tensors.sort_by_cached_key(|tensor| (Reverse(tensor.part.size()), !tensor.is_row_major()));
    for tensor in &tensors {
        let Located { part, view, place } = tensor;
        let is_free =
            owned.range(..place.end).next_back().is_none_or(|(_, &end)| end <= place.start);
        if is_free && let Some((code, piece)) = as_owner(input, tensor)? {
            owned.extend((!place.is_empty()).then_some((place.start, place.end)));
            quantizable
                .extend((part.dtype.is_float() && !place.is_empty()).then_some(view.storage));
            first_of_view.insert(view, piece.clone());
            splicer.step(shifted(place), code, vec![piece]);
            continue;
        }
        let tied = first_of_view.get(view).cloned();
        let is_constant = place.end - place.start == part.dtype.size() as u64;
        let added = if tied.is_some() {
            0
        } else {
            part.size() / if is_constant { CONSTANT_SHARE } else { 1 }
        };
        let Some(left) = believed.checked_sub(part.size()).zip(allowed.checked_sub(added)) else {
            is_complete = false;
            continue;
        };
        (believed, allowed) = left;
        let piece = match tied {
            Some((first, values)) => {
                (Part { name: part.name.clone(), hint: part.hint.clone(), ..first }, values)
            }
            None => {
                let hint = Hint { usage: Usage::Exact, ..Hint::default() };
                (Part { hint, ..part.clone() }, tensor.values(input)?)
            }
        };
        first_of_view.insert(view, piece.clone());
        splicer.view(piece);
    }

    for (key, stored) in &saved.storages {
        for rest in unowned(stored, &owned) {
            let size = stored.dtype.size() as u64;
            splicer.place(
                shift + rest.start,
                Part::values(stored.dtype, (rest.end - rest.start) / size),
            );
        }
        if quantizable.contains(key.as_str()) && !stored.checksum_fields.is_empty() {
            let fields = stored.checksum_fields.iter().map(|field| shift + field);
            splicer.checksum(shifted(&stored.place), fields.collect());
        }
    }
    Ok(is_complete)
}

/// Ties, which are the same view under several names, do not count.
fn keep_overlapping_exact(tensors: &mut [Located<'_>]) {
    let mut sorted: Vec<_> = tensors.iter_mut().filter(|tensor| !tensor.place.is_empty()).collect();
    sorted.sort_by_key(|tensor| tensor.place.start);
    let mut end = 0;
    let groups = sorted.chunk_by_mut(|before, next| {
        end = end.max(before.place.end);
        next.place.start < end
    });
    for group in groups.filter(|group| group.iter().any(|tensor| tensor.view != group[0].view)) {
        group.iter_mut().for_each(|tensor| tensor.part.hint.usage = Usage::Exact);
    }
}

fn view_allowance(input: &Input<'_>) -> u64 {
    match input.purpose() {
        Purpose::Base => u64::MAX,
        Purpose::Lossless => FREE_VIEW_BYTES.max(input.source.len() / LOSSLESS_VIEW_SHARE),
        _ => FREE_VIEW_BYTES + input.source.len().saturating_mul(2),
    }
}

/// The step that makes the tensor's bytes from its values, if there is one.
fn as_owner(input: &Input<'_>, tensor: &Located<'_>) -> Parsed<Option<(Vec<u8>, Piece<'static>)>> {
    let part = tensor.part.clone();
    Ok(match tensor.view.order() {
        _ if tensor.is_row_major() => Some((vec![PART], (part, tensor.values(input)?))),
        Some(order) if part.size() <= MOST_HELD => {
            Some(([&[PERMUTED], &order[..]].concat(), (part, tensor.values(input)?)))
        }
        // Restoring could not turn so large a matrix in bounded memory.
        Some(order) if order == [1, 0] && input.purpose() != Purpose::Base => {
            let turned =
                Part { shape: vec![part.shape[1], part.shape[0]], transposed: true, ..part };
            Some((vec![PART], (turned, slice(&input.source, tensor.place.clone()))))
        }
        _ => None,
    })
}

/// The longer ranges of a storage that no tensor owns.
fn unowned(stored: &Stored, owned: &Owned) -> impl Iterator<Item = Range<u64>> {
    let (mut next, end) = (stored.place.start, stored.place.end);
    let owners = owned.range(stored.place.clone()).map(|(&start, &end)| (start, end));
    let gaps = owners
        .chain([(end, end)])
        .map(move |(start, end)| std::mem::replace(&mut next, end)..start);
    gaps.filter(|gap| gap.end.saturating_sub(gap.start) >= SMALLEST_REST)
}
