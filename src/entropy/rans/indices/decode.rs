//! Decoding indices, a block at a time.

use super::block::{Block, Paths};
use super::model::{Model, UNCODED};
use crate::Result;
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::Reader;
use crate::entropy::bits::BitReader;
use crate::entropy::rans::reader::Stream;
use crate::entropy::rans::rounds::{LONGEST, Rounds};
use crate::entropy::rans::search::ManyTables;
use crate::entropy::rans::strays::Strays;
use crate::entropy::{BLOCK, Contexts, INDEX_LIMIT, Receiver, trellis};
use crate::simd::{self, LANES, WIDEST};

/// All that precedes a run's stream.
pub(super) struct Run {
    len: usize,
    trellis: bool,
    model: Model,
    strays: Strays,
}

impl Run {
    pub fn read(bits: &mut BitReader<'_>, len: usize, contexts: Contexts) -> Result<Self> {
        let model = Model::read(contexts, bits)?;
        let strays = Strays::read(bits, len, 2 * INDEX_LIMIT as u32)?;
        Ok(Self { len, trellis: contexts.trellis, model, strays })
    }

    /// `stream` must be used up.
    pub fn decode(&self, stream: Reader<'_>, receiver: &mut dyn Receiver) -> Result<()> {
        let (rounds, tables) = (Rounds::of(self.len), ManyTables::new(&self.model.tables));
        let (mut stream, mut paths) = (Stream::open(stream, rounds)?, Paths::FIRST);
        let mut classes = Scratch::<u8>::new(BLOCK + LONGEST + WIDEST);
        let mut points = Scratch::<i16>::new(BLOCK + LONGEST + WIDEST);
        let mut floats = Scratch::<f32>::new(LANES + BLOCK + LANES);
        let mut strays = &self.strays.0[..];
        let wanted = receiver.wanted();
        for start in (0..self.len).step_by(BLOCK) {
            if start >= wanted.end {
                return Ok(());
            }
            let len = BLOCK.min(self.len - start);
            let is_wanted = start + len > wanted.start;
            let own;
            (own, strays) =
                strays.split_at(strays.iter().take_while(|stray| stray.0 < start + len).count());
            receiver.classes(start, &mut classes[..len]);
            classes[len..][..LONGEST + WIDEST].fill(UNCODED);
            for &(place, point) in own {
                classes[place - start] = UNCODED + trellis::parity_of(point);
            }
            simd::run_bytes(Block {
                model: &self.model,
                trellis: self.trellis,
                tables: &tables,
                rounds,
                stream: &mut stream,
                paths: &mut paths,
                classes: &classes,
                len,
                points: bytemuck::cast_slice_mut(&mut points),
                is_wanted,
                destination: receiver.destination(start),
            });
            if !is_wanted {
                continue;
            }
            let narrow = |&(place, point): &(usize, i32)| {
                point.try_into().ok().map(|point| points[place - start] = point)
            };
            if own.iter().try_for_each(narrow).is_some()
                && receiver.short_points(start, &points, len)
            {
                continue;
            }
            simd::vectorized(
                #[inline(always)]
                || {
                    floats[LANES..]
                        .iter_mut()
                        .zip(&points[..len.next_multiple_of(LANES)])
                        .for_each(|(out, &point)| *out = point.into())
                },
            );
            own.iter().for_each(|&(place, point)| floats[LANES + place - start] = point as f32);
            receiver.points(start, &mut floats, len)?;
        }
        require(stream.finish()?.is_empty(), "bytes are left over")
    }
}
