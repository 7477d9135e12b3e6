//! One f16 of each block, as a plane of high bytes and one of low bytes.
//!
//! Scales that were worked out from bf16 weights have only 128 of the 1,024 fractions. Those are
//! then listed, and a low byte becomes its rank among the listed ones with the same top two bits.

use crate::codec::lossless::plane;
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::Reader;
use crate::{Error, Result};

const PLAIN: u8 = 0;
const RANKED: u8 = 1;

/// For each value of a fraction's top two bits, whether each low byte occurs.
type Listed = [[bool; 256]; 4];
const LIST_BYTES: usize = size_of::<Listed>() / 8;
/// A list saves two bits a scale, and is made if that is twice what it costs.
const FEWEST_RANKED: usize = 8 * LIST_BYTES;
const MOST_LISTED: usize = 256;

pub(super) fn write(blocks: &[u8], size: usize, offset: usize, out: &mut Vec<u8>) {
    let count = blocks.len() / size;
    let (mut lows, mut highs) = (Scratch::<u8>::new(count), Scratch::<u8>::new(count));
    let mut listed: Listed = [[false; _]; _];
    for ((low, high), block) in lows.iter_mut().zip(&mut *highs).zip(blocks.chunks_exact(size)) {
        (*low, *high) = (block[offset], block[offset + 1]);
        listed[usize::from(*high & 3)][usize::from(*low)] = true;
    }
    let flags = listed.as_flattened();
    if count >= FEWEST_RANKED && flags.iter().filter(|&&occurs| occurs).count() <= MOST_LISTED {
        out.push(RANKED);
        let byte = |flags: &[bool]| flags.iter().rfold(0, |byte, &flag| byte << 1 | u8::from(flag));
        out.extend(flags.chunks(8).map(byte));
        let ranks = listed.map(|flags| {
            let mut next = 0_u16;
            flags.map(|occurs| {
                let rank = next as u8;
                next += u16::from(occurs);
                rank
            })
        });
        for (low, high) in lows.iter_mut().zip(&*highs) {
            *low = ranks[usize::from(high & 3)][usize::from(*low)];
        }
    } else {
        out.push(PLAIN);
    }
    plane::write(&highs, out);
    plane::write(&lows, out);
}

pub(super) fn read(
    reader: &mut Reader<'_>,
    blocks: &mut [u8],
    size: usize,
    offset: usize,
) -> Result<()> {
    let list = match reader.fixed()? {
        PLAIN => &[u8::MAX; LIST_BYTES],
        RANKED => reader.take(LIST_BYTES)?,
        _ => return Err(Error::Damaged("a block's scales have an unknown form")),
    };
    let (mut by_rank, mut counts) = ([[0; 256]; 4], [0; 4]);
    for fraction in (0..8 * LIST_BYTES).filter(|at| list[at / 8] >> (at % 8) & 1 == 1) {
        by_rank[fraction >> 8][counts[fraction >> 8]] = fraction as u8;
        counts[fraction >> 8] += 1;
    }
    let mut rooms = [(); 2].map(|()| Scratch::<u8>::new(blocks.len() / size));
    let [highs, ranks] = rooms.each_mut().map(|room| plane::read(reader, room, &[]));
    let mut are_listed = true;
    for ((&high, &rank), block) in highs?.iter().zip(ranks?).zip(blocks.chunks_exact_mut(size)) {
        let (top, rank) = (usize::from(high & 3), usize::from(rank));
        are_listed &= rank < counts[top];
        block[offset..][..2].copy_from_slice(&[by_rank[top][rank], high]);
    }
    require(are_listed, "a block's scale is not listed")
}
