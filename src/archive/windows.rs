//! Grouping the blobs that will be read into the ranges that are requested.

use std::ops::Range;

/// Fetching this much in vain takes less time than another request.
const LONGEST_GAP: u64 = 16 << 10;
/// Decoding waits for the first windows and goes on after the last, so those are the small ones.
const SIZES: Range<u64> = 1 << 20..8 << 20;
/// A window is this share of the bytes before or after it, whichever are fewer.
const TAPER: u64 = 4;
/// Windows that share a link end at about the same time, and are then decoded with nothing left to
/// fetch. So none is more than this share of all bytes.
const LARGEST_SHARE: u64 = 32;

/// A blob that will be read.
pub(super) struct Need {
    pub range: Range<u64>,
    pub is_chunk: bool,
}

/// One request.
pub(super) struct Window {
    pub range: Range<u64>,
    /// How often a chunk of it will be read; at least once.
    pub reads: usize,
}

/// Windows in the order in which `needs` first uses them. With `parallel`, long runs are cut so
/// that they can be fetched side by side.
pub(super) fn windows(needs: Vec<Need>, parallel: bool) -> Vec<Window> {
    let mut needs: Vec<_> = needs.into_iter().enumerate().collect();
    needs.retain(|(_, need)| !need.range.is_empty());
    needs.sort_unstable_by_key(|(_, need)| need.range.start);
    let total: u64 = needs.iter().map(|(_, need)| need.range.end - need.range.start).sum();

    let (mut windows, mut before) = (Vec::<(usize, Window)>::new(), 0_u64);
    let mut follows_head = false;
    for (turn, Need { range, is_chunk }) in needs {
        let size = (before.min(total - before) / TAPER).min(total / LARGEST_SHARE);
        let size = size.clamp(SIZES.start, SIZES.end);
        before += range.end - range.start;
        let takes = |last: &Range<u64>| {
            let has_room = !parallel || follows_head || last.end - last.start < size;
            range.start < last.end || has_room && range.start - last.end <= LONGEST_GAP
        };
        match windows.last_mut().filter(|(_, last)| takes(&last.range)) {
            Some((first_turn, last)) => {
                *first_turn = turn.min(*first_turn);
                (last.range.end, last.reads) = (range.end, last.reads + usize::from(is_chunk));
            }
            None => windows.push((turn, Window { range, reads: is_chunk.into() })),
        }
        follows_head = !is_chunk;
    }
    // A head that lies far from the chunks that are wanted is read when its decoder is made.
    windows.retain(|(_, window)| window.reads > 0);
    windows.sort_unstable_by_key(|&(turn, _)| turn);
    windows.into_iter().map(|(_, window)| window).collect()
}
