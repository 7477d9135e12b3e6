//! Spliced files, whose tensors lie among other bytes. Those bytes are joined in the first part,
//! the *frame*. The second is a list of steps that say what goes between them.

use std::sync::Arc;

use super::contents::{Contents, Span};
use super::strided::{MOST_HELD, Strided, row_major};
use crate::common::error::require;
use crate::common::source::Memory;
use crate::common::wire::Reader;
use crate::formats::Piece;
use crate::formats::pieces::slice;
use crate::{Dtype, Error, Result};

/// The steps' codes.
pub(crate) const PART: u8 = 0;
pub(crate) const PERMUTED: u8 = 1;
pub(crate) const START_RUN: u8 = 2;
pub(crate) const END_RUN: u8 = 3;
pub(crate) const CHECKSUM: u8 = 4;

/// A permuted part is decoded once for each [`MOST_HELD`] bytes of it.
pub(crate) const LARGEST_PERMUTED: u64 = 16 * MOST_HELD;

/// The steps may have this many bytes for each part, so that their time follows the index's size.
const STEP_BYTES: u64 = 256;
/// The frame is read in small ranges, so this much of it stays decoded.
const KEPT_DECODED: usize = 32 << 20;
const INVALID: &str = "a spliced file's steps are invalid";

pub(super) fn contents<'a>(pieces: &[Piece<'a>]) -> Result<Contents<'a>> {
    let [(frame_part, frame), (steps_part, steps), rest @ ..] = pieces else {
        return Err(Error::Damaged(INVALID));
    };
    require(frame_part.dtype == Dtype::U8 && steps_part.dtype == Dtype::U8, INVALID)?;
    require(steps.len() <= STEP_BYTES * rest.len() as u64, INVALID)?;
    frame.keep_decoded(KEPT_DECODED);
    let steps = steps.read(0..steps.len())?;
    let (mut steps, mut rest) = (Reader(&steps), rest);
    let mut next = |count: usize| rest.split_off(..count).ok_or(Error::Damaged(INVALID));
    let (mut contents, mut used, mut run) = (Contents::default(), 0_u64, None);
    while !steps.0.is_empty() {
        let gap = used..used.saturating_add(steps.varint()?);
        require(gap.end <= frame.len(), INVALID)?;
        used = gap.end;
        contents.push(Span { run, ..Span::new(slice(frame, gap), 1) });
        let span = match (steps.fixed()?, run) {
            (PART, _) => Span::of(&next(1)?[0]),
            (PERMUTED, _) => permuted(&next(1)?[0], &mut steps)?,
            (START_RUN, None) => {
                run = Some(contents.runs.len());
                contents.runs.push(contents.len()..contents.len());
                continue;
            }
            (END_RUN, Some(ended)) => {
                (contents.runs[ended].end, run) = (contents.len(), None);
                continue;
            }
            (CHECKSUM, None) => {
                let checksum_of = Some(usize::try_from(steps.varint()?).unwrap_or(usize::MAX));
                Span { checksum_of, ..Span::new(Arc::new(Memory([0; 4])), 1) }
            }
            _ => return Err(Error::Damaged(INVALID)),
        };
        contents.push(Span { run, ..span });
    }
    contents.push(Span::new(slice(frame, used..frame.len()), 1));
    let mut summed = contents.spans.iter().filter_map(|span| span.checksum_of);
    require(run.is_none() && summed.all(|run| run < contents.runs.len()), INVALID)?;
    Ok(contents)
}

/// A tensor whose dimensions are in another order in the file.
fn permuted<'a>((part, source): &Piece<'a>, steps: &mut Reader<'_>) -> Result<Span<'a>> {
    let (axes, order) = (row_major(&part.shape), steps.take(part.shape.len())?);
    let is_permutation = !order.is_empty() && (0..order.len() as u8).all(|at| order.contains(&at));
    let fits = (1..=LARGEST_PERMUTED).contains(&part.size()) && part.dtype.bits() >= 8;
    require(is_permutation && fits, INVALID)?;
    let axes = order.iter().map(|&axis| axes[usize::from(axis)]).collect();
    let width = part.dtype.size() as u64;
    let source = Arc::new(Strided { source: source.clone(), width, axes });
    Ok(Span { step: MOST_HELD, ..Span::new(source, width) })
}
