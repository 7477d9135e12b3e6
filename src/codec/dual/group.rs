//! A group of 128 samples: its rotation, its blocks, and its 32 bytes of codes.
//!
//! Vector `k` holds rows `2k` and `2k + 1`. The code of row `8t + 2b + h`, column `j` is in byte
//! `4j + b`, at bit `4h + 2t`. So packing needs no shuffle across lanes.

use crate::simd::{LANES, Simd};

pub(super) const GROUP: usize = 128;
pub(super) const VECTORS: usize = GROUP / LANES;
pub(super) const COLUMNS: usize = 8;

pub(super) type Codes = [u8; GROUP / 4];
pub(super) type Vectors<S> = [<S as Simd>::F32; VECTORS];

/// Bit `i` is set if sample `i` is negated before rotation. These are the first bits of the
/// fraction of π; any pattern without structure serves.
const FLIPS: u128 = 0x243f_6a88_85a3_08d3_1319_8a2e_0370_7344;

pub(super) static SIGNS: [[f32; LANES]; VECTORS] = {
    let mut signs = [[1.0; LANES]; VECTORS];
    let mut i = 0;
    while i < GROUP {
        if FLIPS >> i & 1 == 1 {
            signs[i / LANES][i % LANES] = -1.0;
        }
        i += 1;
    }
    signs
};

/// The unnormalised 16-point Hadamard transform of each column.
#[inline(always)]
pub(super) fn rotate<S: Simd>(s: S, v: Vectors<S>) -> Vectors<S> {
    let [a, b, c, d] = rotate_eight_rows(s, [v[0], v[1], v[2], v[3]]);
    let [e, f, g, h] = rotate_eight_rows(s, [v[4], v[5], v[6], v[7]]);
    let ([a, e], [b, f]) = (butterfly(s, a, e), butterfly(s, b, f));
    let ([c, g], [d, h]) = (butterfly(s, c, g), butterfly(s, d, h));
    [a, b, c, d, e, f, g, h]
}

#[inline(always)]
fn rotate_eight_rows<S: Simd>(s: S, v: [S::F32; 4]) -> [S::F32; 4] {
    let [a, b] = butterfly(s, s.half_butterfly(v[0]), s.half_butterfly(v[1]));
    let [c, d] = butterfly(s, s.half_butterfly(v[2]), s.half_butterfly(v[3]));
    let ([a, c], [b, d]) = (butterfly(s, a, c), butterfly(s, b, d));
    [a, b, c, d]
}

#[inline(always)]
fn butterfly<S: Simd>(s: S, a: S::F32, b: S::F32) -> [S::F32; 2] {
    [s.add(a, b), s.sub(a, b)]
}

/// Codes 0 to 3 for the levels −3 to 3, from *negated* samples, so that a sign bit means positive.
#[inline(always)]
pub(super) fn quantize<S: Simd>(s: S, negated: &Vectors<S>, steps: &Vectors<S>) -> Codes {
    let mut nibbles = s.splat_i(0);
    for t in 0..2 {
        let (mut high, mut low) = ([s.splat_i(0); 4], [s.splat_i(0); 4]);
        for b in 0..4 {
            high[b] = s.bits(negated[4 * t + b]);
            // Subtracting the step's bits borrows from the sign just where the magnitude is less.
            low[b] = s.sub_i(high[b], s.bits(steps[4 * t + b]));
        }
        for (bit, signs) in [(2 * t as u32, low), (2 * t as u32 + 1, high)] {
            let moved = s.shr(s.sign_bytes(signs), 7 - bit);
            nibbles = s.or(nibbles, s.and(moved, s.splat_i(0x0101_0101 << bit)));
        }
    }
    s.pack_nibbles(nibbles)
}

/// The levels −3, −1, 1 and 3 that `codes` stand for.
#[inline(always)]
pub(super) fn levels<S: Simd>(s: S, codes: &Codes) -> [S::I32; VECTORS] {
    let nibbles = s.unpack_nibbles(codes);
    // Read as signed, a flipped code with a 1 below it is its level.
    let flipped = s.xor(nibbles, s.splat_i(0x0a0a_0a0a));
    let mut levels = [nibbles; VECTORS];
    for (k, level) in levels.iter_mut().enumerate() {
        let bit = (8 * (k % 4) + 2 * (k / 4)) as u32;
        *level = s.or(s.sar(s.shl(flipped, 30 - bit), 29), s.splat_i(1));
    }
    levels
}

/// Half the Hadamard transform of the levels. It works on bytes while they can hold the sums, and
/// its last two stages widen them.
#[inline(always)]
pub(super) fn rotated_levels<S: Simd>(s: S, codes: &Codes) -> [S::I32; VECTORS] {
    let (nibbles, mask) = (s.unpack_nibbles(codes), s.splat_i(0x0303_0303));
    let (first, second) = (s.and(nibbles, mask), s.and(s.shr(nibbles, 2), mask));
    // A sum of four codes exceeds half its levels' sum by 6. Giving the differences that bias too
    // makes every byte unsigned, which undoes any borrow between bytes.
    const BIAS: i32 = 0x0606_0606;
    let sum_bias = s.load_i(&bytemuck::cast([[0; COLUMNS], [BIAS; COLUMNS]]));
    let bytes = [
        s.add_i(s.half_butterfly_i(s.add_i(first, second)), sum_bias),
        s.add_i(s.half_butterfly_i(s.sub_i(first, second)), s.splat_i(BIAS)),
    ];
    let mut levels = [nibbles; VECTORS];
    for t in 0..2 {
        let [sums, differences] = s.byte_butterfly(bytes[t]);
        let ([zero, two], [one, three]) = (s.word_butterfly(sums), s.word_butterfly(differences));
        levels[4 * t..][..4].copy_from_slice(&[s.sub_i(zero, s.splat_i(24)), one, two, three]);
    }
    levels
}

/// Which of a group's blocks a sample is in, for blocks smaller than a group. Rotated blocks are
/// whole columns, so that rotation stays inside them.
pub(super) fn block_of(sample: usize, block: usize, rotated: bool) -> usize {
    if rotated { sample % (GROUP / block) } else { sample / block }
}

/// Gives each sample of a group one of two values, by the mode of its block.
pub(super) struct ByMode<S: Simd> {
    values: [S::F32; 2],
    /// For each sample, the bit of its block among the group's mode bits.
    bits: [S::I32; VECTORS],
}

impl<S: Simd> ByMode<S> {
    #[inline(always)]
    pub fn new(s: S, values: [f32; 2], block: usize, rotated: bool) -> Self {
        let mut bits = [1_i32; GROUP];
        if block < GROUP {
            for (sample, bit) in bits.iter_mut().enumerate() {
                *bit <<= block_of(sample, block, rotated);
            }
        }
        Self { values: [s.splat(values[0]), s.splat(values[1])], bits: bytemuck::cast(bits) }
    }

    /// `SPLIT` says that the group has several blocks.
    #[inline(always)]
    pub fn get<const SPLIT: bool>(&self, s: S, modes: u8) -> Vectors<S> {
        let mut values = [self.values[usize::from(modes & 1)]; VECTORS];
        if SPLIT {
            for (value, bit) in values.iter_mut().zip(self.bits) {
                let small = s.gt_i(s.and(s.splat_i(modes.into()), bit), s.splat_i(0));
                *value = s.select(small, self.values[1], self.values[0]);
            }
        }
        values
    }
}

/// The byte and bit of a sample's code.
fn place(sample: usize) -> (usize, usize) {
    let (row, column) = (sample / COLUMNS, sample % COLUMNS);
    (4 * column + row / 2 % 4, 4 * (row % 2) + 2 * (row / 8))
}

/// Puts the first `len` codes in sample order, as a last, partial group is stored.
pub(super) fn to_sample_order(codes: &Codes, len: usize) -> Codes {
    let mut ordered = Codes::default();
    for sample in 0..len {
        let (byte, bit) = place(sample);
        ordered[sample / 4] |= (codes[byte] >> bit & 3) << (2 * (sample % 4));
    }
    ordered
}

pub(super) fn from_sample_order(ordered: &[u8]) -> Codes {
    let mut codes = Codes::default();
    for sample in 0..4 * ordered.len() {
        let (byte, bit) = place(sample);
        codes[byte] |= (ordered[sample / 4] >> (2 * (sample % 4)) & 3) << bit;
    }
    codes
}
