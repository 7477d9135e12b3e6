//! Dealing 16-bit words from a stream to some of a vector's lanes, four lanes at a time.

use std::hint::assert_unchecked;

use bytemuck::{cast, cast_ref};
use wide::{i32x4, i32x16, u16x8};

use crate::simd::LANES;

/// Where each of four words comes from, for one mask of four lanes.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Sources {
    places: [u8; 4],
    /// The lanes in the mask.
    count: u8,
}

static DEAL: [Sources; 16] = Sources::table();

impl Sources {
    const fn table() -> [Self; 16] {
        let mut table = [Self { places: [0; 4], count: 0 }; 16];
        let mut at = 0;
        while at < 16 * 4 {
            let (mask, lane) = (at / 4_usize, at % 4);
            let Self { places, count } = &mut table[mask];
            if mask >> lane & 1 == 1 {
                places[lane] = *count;
                *count += 1;
            }
            at += 1;
        }
        table
    }

    #[inline(always)]
    fn of(mask: i32x4) -> &'static Self {
        &DEAL[mask.to_bitmask() as usize % 16]
    }

    #[inline(always)]
    fn place(&self, word: usize) -> usize {
        // SAFETY: a place is one of four. Saying so spares callers their bounds checks.
        unsafe { assert_unchecked(self.places[word] < 4) };
        self.places[word].into()
    }

    #[inline(always)]
    fn count(&self) -> usize {
        // SAFETY: a mask has four lanes.
        unsafe { assert_unchecked(self.count <= 4) };
        self.count.into()
    }
}

/// [`Simd::deal_words`](crate::simd::Simd::deal_words).
#[inline(always)]
pub(super) fn deal(mask: i32x16, a: i32x16, words: &[u8; 32]) -> (i32x16, usize) {
    let words: &[[u8; 2]; LANES] = cast_ref(words);
    let (mut dealt, mut total) = (cast::<_, [u16x8; 4]>(a << 16_u32), 0);
    for (dealt, mask) in dealt.iter_mut().zip(cast::<_, [i32x4; 4]>(mask)) {
        let sources = Sources::of(mask);
        let word = |lane| u16::from_le_bytes(words[total..][sources.place(lane)]);
        *dealt = dealt.replace_const::<0>(word(0)).replace_const::<2>(word(1));
        *dealt = dealt.replace_const::<4>(word(2)).replace_const::<6>(word(3));
        total += sources.count();
    }
    (mask.select(cast(dealt), a), total)
}
