//! What each branch of the trellis costs, and which index it stands for.
//!
//! A branch has a quantizer, even or odd, and the parity of its index. Those leave it every fourth
//! point of the grid, which is called a *quarter*. It takes the point of its quarter that is nearest
//! to the value's *aim*, and costs the square of that distance.

use crate::simd::Simd;

/// The cost of an error of one step.
pub const UNIT: f32 = 128.0;
/// Aims are fixed-point numbers with this many bits after the point.
pub const FRACTION_BITS: u32 = 9;
/// The cost of a path that must not be taken. Sums saturate, so it stays that.
pub const BARRED: i16 = i16::MAX;

// The search weighs bits against error, at about half a squared step for each nat. These
// constants stand in for the bits. `experiments/trellis.py` tunes them.

/// A magnitude `m` is pulled towards zero by `PULL × m / (4^SPREAD × scale² + m²)`, up to a limit.
pub const PULL: f32 = 1.75;
pub const SPREAD: f32 = 1.66;
pub const LARGEST_PULL: f32 = 0.3;
/// The odd quantizer has zero too. That crowds its middle, whose points are rarer and so dearer.
pub const ZERO_COST: f32 = 0.55;
pub const ONE_COST: f32 = 0.06;

/// The odd quantizer's zero is cheaper than its point at 3 for aims below this.
const ZERO_REACH: f32 = 1.5 - ZERO_COST / 6.0;
/// Its cost is capped at this many squared steps, which no quarter reaches.
const DEAREST_ZERO: f32 = 8.0;
/// [`ZERO_COST`] fades in at this slope from a value of zero.
const ZERO_COST_SLOPE: f32 = 8.0;

const WORD_BITS: u32 = 16;
const F32_MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
const F32_BIAS: f32 = 127.0;

/// The expected magnitude of each class's values in steps, as a base-2 logarithm.
#[derive(Clone, Copy, Debug)]
pub struct Scales {
    pub first: f32,
    /// From one class to the next.
    pub growth: f32,
}

/// What the trellis needs to know about a vector of values.
#[derive(Clone, Copy)]
pub struct Aim<S: Simd> {
    /// In fixed point.
    pub magnitude: S::I32,
    /// The cost of the odd quantizer's zero.
    pub zero: S::I32,
    /// What each quantizer's odd indices cost on top of their error.
    pub extras: [S::I32; 2],
}

impl<S: Simd> Aim<S> {
    /// Larger indices take more bits. Where the bits grow about linearly, weighing them is the same
    /// as pulling the value towards zero, so the aim is the value's magnitude less that pull.
    #[inline(always)]
    pub fn new(s: S, values: S::F32, classes: S::I32, scales: Scales) -> Self {
        // A float's bits are close to its logarithm, so this is 4^SPREAD × scale².
        let per_octave = (2 << F32_MANTISSA_BITS) as f32;
        let growth = s.mul(s.to_f32(classes), s.splat(scales.growth * per_octave));
        let first = (scales.first + SPREAD + F32_BIAS / 2.0) * per_octave;
        let spread = s.with_bits(s.round(s.add(growth, s.splat(first))));
        // The pull is the slope of the bits under Student's distribution, whose heavy tails spare
        // an outlier.
        let value = s.abs(values);
        let pull = s.div(s.mul(value, s.splat(PULL)), s.add(spread, s.mul(value, value)));
        let aim = s.max(s.sub(value, s.min(pull, s.splat(LARGEST_PULL))), s.splat(0.0));
        let magnitude = s.round(s.mul(aim, s.splat((1 << FRACTION_BITS) as f32)));

        // If exact zeros paid ZERO_COST, every path through pruned weights would end in state 0.
        let charge = s.min(s.splat(ZERO_COST), s.mul(value, s.splat(ZERO_COST_SLOPE)));
        let zero = s.min(s.add(s.mul(aim, aim), charge), s.splat(DEAREST_ZERO));
        // An exact zero must stay one, so odd indices are barred to it.
        let is_zero = s.sar(s.sub_i(s.bits(value), s.splat_i(1)), 31);
        let barred = s.and(is_zero, s.splat_i(BARRED.into()));
        let is_one = s.sar(s.sub_i(magnitude, s.splat_i(3 << FRACTION_BITS)), 31);
        let one = s.and(is_one, s.splat_i((ONE_COST * UNIT) as i32));
        Self {
            magnitude,
            zero: s.round(s.mul(zero, s.splat(UNIT))),
            extras: [barred, s.or(barred, one)],
        }
    }
}

/// The cost of each quarter, at place `2 × quantizer + parity`. Each lane holds two 16-bit words:
/// the cost for `low`, and that for `high`.
#[inline(always)]
pub fn quarters<S: Simd>(s: S, low: Aim<S>, high: Aim<S>) -> [S::I32; 4] {
    // Aims are scaled so that four steps fill a word's range. Overflow then takes the aim modulo
    // four, and the signed word is its distance from the nearest multiple of four.
    const STEP_BITS: u32 = WORD_BITS - 2;
    const SCALE: u32 = STEP_BITS - FRACTION_BITS;
    let low_word = s.low_bits(s.shl(low.magnitude, SCALE), WORD_BITS);
    let from_0 = s.or(low_word, s.shl(high.magnitude, SCALE + WORD_BITS));
    // The low word's carry is far below the precision of the high word.
    let from_3 = s.add_i(from_0, both_words(s, 1 << STEP_BITS));
    let two_steps = both_words(s, 2 << STEP_BITS);
    let mut costs = [from_0, s.xor(from_0, two_steps), from_3, s.xor(from_3, two_steps)];
    // Each of the two products drops 16 bits.
    let per_square = both_words(s, (UNIT as u16) << (2 * (WORD_BITS - STEP_BITS)));
    for cost in &mut costs {
        *cost = s.mul_high_words(s.mul_high_words(*cost, *cost), per_square);
    }
    costs[2] = s.min_words(costs[2], s.or(low.zero, s.shl(high.zero, WORD_BITS)));
    for odd in 0..2 {
        let extra = s.or(low.extras[odd], s.shl(high.extras[odd], WORD_BITS));
        costs[2 * odd + 1] = s.add_words(costs[2 * odd + 1], extra);
    }
    costs
}

#[inline(always)]
fn both_words<S: Simd>(s: S, word: u16) -> S::I32 {
    s.splat_i(bytemuck::cast([word; 2]))
}

/// The magnitudes of the index and of the point that a branch takes for [`Aim::magnitude`]. `odd`
/// and `parity` are 0 or 1.
#[inline(always)]
pub fn nearest<S: Simd>(s: S, aim: S::I32, odd: S::I32, parity: S::I32) -> (S::I32, S::I32) {
    let first_point = s.shl(s.sub_i(s.shl(parity, 1), odd), FRACTION_BITS);
    let rounded = s.sub_i(s.add_i(aim, s.splat_i(2 << FRACTION_BITS)), first_point);
    let fours = s.shr(rounded, FRACTION_BITS + 2);
    let near_zero = s.gt_i(s.splat_i((ZERO_REACH * (1 << FRACTION_BITS) as f32) as i32), aim);
    let index = s.select_i(near_zero, parity, s.or(s.shl(fours, 1), parity));
    (index, s.max_i(s.sub_i(s.shl(index, 1), odd), s.splat_i(0)))
}
