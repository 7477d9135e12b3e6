//! A tied embedding, which exporters write twice: as it is, and transposed to make the logits.

use std::sync::Arc;

use crate::Result;
use crate::common::source::{Memory, Source};
use crate::formats::Piece;
use crate::formats::pieces::windows;
use crate::formats::read::Input;
use crate::formats::write::splice::LARGEST_PERMUTED;
use crate::formats::write::strided::Strided;
use crate::tensor::manifest::Part;
use crate::threads::parallel;

/// A smaller matrix is not worth the search.
const SMALLEST: u64 = 1 << 20;
/// No embedding has longer rows.
const WIDEST: u64 = 1 << 16;
/// Only so many of a model's largest matrices are tried against each other.
const MOST_TRIED: usize = 8;
/// So many bytes are compared at a time.
const WINDOW_BYTES: u64 = 4 << 20;

/// Replaces each matrix that is the transpose of another with that one, under its own name, so that
/// the archive stores them once. Returns their numbers.
pub(super) fn join(input: &Input<'_>, pieces: &mut [Piece<'static>]) -> Result<Vec<usize>> {
    let fits =
        |part: &Part| part.shape.len() == 2 && (SMALLEST..=LARGEST_PERMUTED).contains(&part.size());
    let mut largest: Vec<_> = (0..pieces.len()).filter(|&id| fits(&pieces[id].0)).collect();
    largest.sort_by_key(|&id| std::cmp::Reverse(pieces[id].0.size()));
    largest.truncate(MOST_TRIED);
    let (turned, upright): (Vec<_>, Vec<_>) =
        largest.into_iter().partition(|&id| pieces[id].0.hint.inputs_first);
    let mut joined = Vec::new();
    for id in turned {
        for &other in &upright {
            if is_transpose(input, &pieces[id], &pieces[other])? {
                let (shape, values) = (pieces[other].0.shape.clone(), pieces[other].1.clone());
                let (part, source) = &mut pieces[id];
                (part.shape, part.hint.inputs_first, *source) = (shape, false, values);
                joined.push(id);
                break;
            }
        }
    }
    Ok(joined)
}

fn is_transpose(input: &Input<'_>, turned: &Piece<'_>, (part, values): &Piece<'_>) -> Result<bool> {
    let (rows, columns, width) = (part.shape[0], part.shape[1], part.dtype.size() as u64);
    if turned.0.dtype != part.dtype || turned.0.shape != [columns, rows] || columns > WIDEST {
        return Ok(false);
    }
    // A few of the upright one's rows are a short run of each of the other's.
    let are_equal = |range: std::ops::Range<u64>| -> Result<bool> {
        input.progress().check()?;
        let (len, start) = ((range.end - range.start) * width, range.start * width);
        let mut runs = Vec::with_capacity((len * columns) as usize);
        for at in (0..columns).map(|column| column * rows * width + start) {
            runs.extend_from_slice(&turned.1.read(at..at + len)?);
        }
        let axes = vec![(len / width, 1), (columns, len / width)];
        let strided = Strided { source: Arc::new(Memory(runs)), width, axes };
        Ok(*strided.read(0..len * columns)?
            == *values.read(start * columns..(start + len) * columns)?)
    };
    let all = windows(rows, (WINDOW_BYTES / (columns * width)).max(1));
    Ok(are_equal(rows / 2..rows / 2 + 1)?
        && !parallel::map(all.collect(), are_equal)?.contains(&false))
}
