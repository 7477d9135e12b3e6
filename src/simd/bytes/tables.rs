//! Dealing and collecting lanes by tables of shuffles, for CPUs that have no instruction for it.

use wide::u8x16;

use super::{ByteSimd, ROW, WIDEST};

/// For each byte of a mask of 16 lanes and each value of it, its set lanes before each lane.
static RANKS: [[u8x16; 256]; 2] = {
    let (mut ranks, mut at) = ([[u8x16::ZERO; 256]; 2], 0);
    while at < 2 * 256 {
        let (mask, mut before, mut lane) = ((at % 256) << (at / 256 * 8), [0; ROW], 1);
        while lane < ROW {
            before[lane] = before[lane - 1] + (mask >> (lane - 1) & 1) as u8;
            lane += 1;
        }
        ranks[at / 256][at % 256] = u8x16::from_array(before);
        at += 1;
    }
    ranks
};

/// How many of the set lanes of `mask` lie before each lane.
#[inline(always)]
pub(super) fn ranks(mask: u16) -> u8x16 {
    RANKS[0][usize::from(mask % 256)] + RANKS[1][usize::from(mask / 256)]
}

/// For each mask of 8 lanes, the shuffle that moves its lanes to the end of them, and their number.
static COLLECT: ([u64; 256], [u8; 256]) = {
    let (mut shuffles, mut counts, mut at) = ([0; 256], [0; 256], 0);
    while at < 256 * 8 {
        let (mask, lane) = (at / 8, at % 8);
        if mask >> lane & 1 == 1 {
            shuffles[mask] = shuffles[mask] >> 8 | (lane as u64) << 56;
            counts[mask] += 1;
        }
        at += 1;
    }
    (shuffles, counts)
};

/// [`ByteSimd::collect`], eight lanes at a time.
#[inline(always)]
pub(super) fn collect<B: ByteSimd>(
    b: B,
    mask: B::Mask,
    a: B::V,
    bytes: &mut [u8; WIDEST],
) -> usize {
    let masks = &b.mask_bits(mask).to_le_bytes()[..B::WIDTH / 8];
    let mut eights = [0_u64; WIDEST / 8];
    for (number, (shuffle, &mask)) in eights.iter_mut().zip(masks).enumerate() {
        *shuffle = COLLECT.0[usize::from(mask)] + (number as u64 % 2) * u64::from_le_bytes([8; 8]);
    }
    let collected = b.shuffle(a, b.read(bytemuck::cast_slice(&eights), 0));
    let mut total = 0;
    for (eight, &mask) in bytemuck::bytes_of(&collected).as_chunks::<8>().0.iter().zip(masks).rev()
    {
        bytes[WIDEST - 8 - total..][..8].copy_from_slice(eight);
        total += usize::from(COLLECT.1[usize::from(mask)]).min(8);
    }
    total
}
