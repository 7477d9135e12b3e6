//! Tells the binary coder each index's class and trellis state.

use super::cabac;
use super::lanes::{Lanes, MOST_LANES};
use super::math::exp2_eighths;
use super::{BLOCK, Contexts, MOST_CLASSES, Receiver, trellis};
use crate::Result;
use crate::common::scratch::Scratch;
use crate::simd::LANES;

/// Scales stay within the range that the binary coder takes, in eighths of an octave.
const LARGEST_SCALE: i32 = 8 * 32;

fn hook(classes: &[u8], len: usize, contexts: Contexts) -> impl cabac::Contexts {
    let scales: [f32; MOST_CLASSES] = std::array::from_fn(|class| {
        exp2_eighths((class as i32 * contexts.spacing).min(LARGEST_SCALE)) as f32
    });
    let (lanes, mut states) = (Lanes::of(len).count, [0; MOST_LANES]);
    let scale = move |at: usize| scales[usize::from(classes[at]) % MOST_CLASSES];
    let quantizer = move |before: &[i32]| {
        let at = before.len();
        let state = &mut states[at & (lanes - 1)];
        if contexts.trellis && at >= lanes {
            *state = trellis::next(*state, before[at - lanes]);
        }
        *state & 1 == 1
    };
    (scale, quantizer)
}

pub(super) fn encode(indices: &[i32], classes: &[u8], contexts: Contexts, out: &mut Vec<u8>) {
    cabac::encode(indices, hook(classes, indices.len(), contexts), out);
}

pub(super) fn decode(
    bytes: &[u8],
    len: usize,
    contexts: Contexts,
    receiver: &mut dyn Receiver,
) -> Result<()> {
    let (mut classes, mut indices) = (Scratch::new(len), Scratch::new(len));
    receiver.classes(0, &mut classes);
    cabac::decode(bytes, hook(&classes, len, contexts), &mut indices)?;
    let (lanes, mut states) = (Lanes::of(len).count, [0_i32; MOST_LANES]);
    let mut points = [0.0; LANES + BLOCK + LANES];
    for (start, block) in (0..).step_by(BLOCK).zip(indices.chunks_mut(BLOCK)) {
        if contexts.trellis {
            trellis::follow(&mut states[..lanes], block);
        }
        points[LANES..].iter_mut().zip(&*block).for_each(|(out, &point)| *out = point as f32);
        receiver.points(start, &mut points, block.len())?;
    }
    Ok(())
}
