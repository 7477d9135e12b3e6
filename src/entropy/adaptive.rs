//! Tells the binary coder each index's class and trellis state.

use super::cabac::{self, Context};
use super::lanes::{Lanes, MOST_LANES};
use super::math::exp2_eighths;
use super::{BLOCK, Contexts, MOST_CLASSES, Receiver, trellis};
use crate::Result;
use crate::scratch::Scratch;

/// Scales stay within the range that the binary coder takes, in eighths of an octave.
const LARGEST_SCALE: i32 = 8 * 32;

/// The context of the index that follows those that the closure is given.
fn hook(classes: &[u8], len: usize, contexts: Contexts) -> impl FnMut(&[i32]) -> Context {
    let scales: [f32; MOST_CLASSES] = std::array::from_fn(|class| {
        exp2_eighths((class as i32 * contexts.spacing).min(LARGEST_SCALE)) as f32
    });
    let (lanes, mut states) = (Lanes::of(len).count, [0; MOST_LANES]);
    move |before| {
        let at = before.len();
        let state = &mut states[at & (lanes - 1)];
        if contexts.trellis && at >= lanes {
            *state = trellis::next(*state, before[at - lanes]);
        }
        Context {
            quantizer: *state & 1 == 1,
            scale: scales[usize::from(classes[at]) % MOST_CLASSES],
        }
    }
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
    if contexts.trellis {
        let mut states = [0; MOST_LANES];
        for step in indices.chunks_mut(Lanes::of(len).count) {
            for (index, state) in step.iter_mut().zip(&mut states) {
                (*index, *state) = (trellis::point(*state, *index), trellis::next(*state, *index));
            }
        }
    }
    let mut blocks = indices.chunks(BLOCK).enumerate();
    blocks.try_for_each(|(number, points)| receiver.points(number * BLOCK, points))
}
