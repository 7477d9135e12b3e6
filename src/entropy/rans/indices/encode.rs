//! Encoding indices: one pass takes them apart into bytes, and a second, backwards, codes those.

use super::fit::fit;
use super::histogram::Histogram;
use super::layout::{NEGATIVE, NO_SYMBOL};
use super::model::{Model, UNCODED};
use crate::common::scratch::Scratch;
use crate::entropy::bits::BitWriter;
use crate::entropy::lanes::{Lanes, MOST_LANES};
use crate::entropy::rans::reader::{LOW_BITS, TAKE_BITS};
use crate::entropy::rans::rounds::{LONGEST, PerRegister, Rounds, each_register};
use crate::entropy::rans::search::MOST_TABLES;
use crate::entropy::rans::strays::{self, Strays};
use crate::entropy::rans::table::{SLOTS, SYMBOLS};
use crate::entropy::rans::writer::{self, Slots, Written};
use crate::entropy::{Contexts, trellis};
use crate::simd::{self, ByteKernel, ByteSimd, Kernel, LANES, ROW, Simd, WIDEST};

/// The most bytes that a value writes: for its symbol, and for two lots of raw bits.
pub(super) const MOST_BYTES: usize = 3;
/// The high byte of the distance of zero, which is −1 in 15 bits.
const OF_ZERO: u8 = 0x7f;
/// Larger distances are cut down to this one, which is beyond every bucket too.
const FARTHEST: i32 = 0x7e00;
/// For each count of bits, the high byte of the mask that keeps them.
const HIGH_BITS: [u8; ROW] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 3, 7, 15, 31, 63, 127];

/// Writes the model and the strays to `bits`, and returns the stream, which lies in `room`.
pub(super) fn encode<'a>(
    indices: &[i32],
    classes: &[u8],
    len: usize,
    contexts: Contexts,
    bits: &mut BitWriter<'_>,
    room: &'a mut [u8],
) -> Written<'a> {
    let mut planes = [(); 3].map(|()| Scratch::new(indices.len() + LONGEST + WIDEST));
    let [low, high, context] = &mut planes;
    let (low, high, context) = (&mut low[..], &mut high[..], &mut context[..]);
    simd::run(TakeApart {
        indices,
        classes,
        len,
        trellis: contexts.trellis,
        planes: [low, high, context],
    });
    let model = fit(&Histogram::all(indices, context, len, 2 * contexts.classes), contexts);
    low[len..].fill(u8::MAX);
    high[len..].fill(OF_ZERO);
    context[len..].fill(2 * UNCODED);

    let mut entries = Entries([[[0; SYMBOLS]; MOST_TABLES]; 4]);
    for (number, table) in model.tables.iter().enumerate() {
        entries.0.iter_mut().zip(writer::entries(table)).for_each(|(all, own)| all[number] = own);
    }
    let (planes, mut places) = ([&*low, &*high, &*context], Vec::new());
    let stream = simd::run_bytes(Encode {
        planes,
        len,
        model: &model,
        entries: &entries,
        strays: &mut places,
        room,
    });
    let point = |place: usize| match contexts.trellis {
        true => trellis::point(context[place].into(), indices[place]),
        false => indices[place],
    };
    model.write(contexts, bits);
    Strays::at(&places, point).write(bits);
    stream
}

/// Writes each index as three bytes: the low byte of its distance, the rest of that with the sign
/// on top, and twice its class plus 1 if its quantizer is odd.
struct TakeApart<'a> {
    indices: &'a [i32],
    classes: &'a [u8],
    len: usize,
    trellis: bool,
    planes: [&'a mut [u8]; 3],
}

impl Kernel for TakeApart<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { indices, classes, len, trellis, planes: [low, high, contexts] } = self;
        let (lanes, mut states) = (Lanes::of(len), [0; MOST_LANES]);
        for at in (0..len).step_by(if trellis { lanes.width() } else { LANES }) {
            let index = s.read(indices, at);
            let mut context = s.shl(s.widen_u8(s.read(classes, at)), 1);
            if trellis {
                let state = s.read(&states, lanes.first_lane(at));
                context = s.or(context, s.low_bits(state, 1));
                s.write(trellis::advance(s, state, index), &mut states, lanes.first_lane(at));
            }
            let distance = s.sub_i(s.negate_where(index, index), s.splat_i(1));
            let distance = s.min_i(distance, s.splat_i(FARTHEST));
            let signed = s.or(s.shr(s.shl(distance, 17), 1), s.and(index, s.splat_i(i32::MIN)));
            s.write(s.upper_u8(s.shl(distance, 24)), low, at);
            s.write(s.upper_u8(signed), high, at);
            s.write(s.upper_u8(s.shl(context, 24)), contexts, at);
        }
    }
}

/// [`writer::entries`], with a row for each table.
#[repr(align(64))]
struct Entries([[[u8; SYMBOLS]; MOST_TABLES]; 4]);

struct Encode<'a, 'b> {
    planes: [&'a [u8]; 3],
    len: usize,
    model: &'a Model,
    entries: &'a Entries,
    strays: &'a mut Vec<usize>,
    room: &'b mut [u8],
}

/// A register of values, ready to be written.
#[derive(Clone, Copy)]
struct Coded<B: ByteSimd> {
    slots: Slots<B>,
    bits: B::V,
    /// The low and the high byte of the raw bits.
    raw: [B::V; 2],
}

impl<'b> ByteKernel for Encode<'_, 'b> {
    type Output = Written<'b>;

    #[inline(always)]
    fn run<B: ByteSimd>(mut self, b: B) -> Written<'b> {
        let (rounds, zero) = (Rounds::of(self.len), b.splat(0));
        let (mut states, mut writers) =
            (writer::first_states(b), writer::writers(std::mem::take(&mut self.room)));
        let slots = Slots { start: zero, others: zero, inverse: [zero; 2] };
        let mut all: PerRegister<_> = [[Coded::<B> { slots, bits: zero, raw: [zero; 2] }; _]; _];
        let idle = rounds.idle(b, MOST_LANES);
        for at in (0..self.len).step_by(rounds.coders()).rev() {
            let mut most_bits = zero;
            each_register!(backwards: step, register in rounds => {
                all[register][step] = self.look_up(b, at + rounds.place::<B>(step, register), idle);
                most_bits = b.max(most_bits, all[register][step].bits);
            });
            if b.mask_bits(b.gt(most_bits, b.splat(TAKE_BITS))) != 0 {
                each_register!(backwards: step, register in rounds => {
                    let Coded { bits, raw, .. } = all[register][step];
                    writers[step].put(b, &mut states[register][step], raw[1], b.excess(bits, b.splat(TAKE_BITS)));
                });
            }
            each_register!(backwards: step, register in rounds => {
                let Coded { bits, raw, .. } = all[register][step];
                writers[step].put(b, &mut states[register][step], raw[0], b.min(bits, b.splat(TAKE_BITS)));
            });
            each_register!(backwards: step, register in rounds => {
                writers[step].push(b, &mut states[register][step], all[register][step].slots);
            });
        }
        Written::new(b, rounds, &states, writers)
    }
}

impl Encode<'_, '_> {
    /// The values from number `at` on. Strays among them are noted, and they and the `idle` lanes
    /// become a constant table's zeros.
    #[inline(always)]
    fn look_up<B: ByteSimd>(&mut self, b: B, at: usize, idle: B::V) -> Coded<B> {
        let (model, layout, zero) = (self.model, self.model.layout(), b.splat(0));
        let (low, signed, context) =
            (b.read(self.planes[0], at), b.read(self.planes[1], at), b.read(self.planes[2], at));
        let (high, sign) = (b.and(signed, b.splat(!NEGATIVE)), b.and(signed, b.splat(NEGATIVE)));
        let class = b.halve(context);
        let shift = b.swizzle(&model.shifts, class);
        let (unshifted, above) = b.shift_right(low, high, shift);
        let unshifted =
            b.select(b.eq(above, zero), b.min(unshifted, b.splat(!NEGATIVE)), b.splat(!NEGATIVE));
        let symbol = b.select(
            b.eq(high, b.splat(OF_ZERO)),
            zero,
            b.lookup(&layout.symbols, b.or(unshifted, sign)),
        );
        let (is_beyond, symbol) =
            (b.eq(symbol, b.splat(NO_SYMBOL)), b.and(symbol, b.splat(SYMBOLS as u8 - 1)));

        let table = model.table(b, class, b.has(context, 1));
        let [start, others, inverse @ ..] =
            b.cells(&self.entries.0, model.tables.len(), (table, symbol));
        let has_slot = b.select(is_beyond, zero, b.or(inverse[0], inverse[1]));
        strays::note(self.strays, at, b.mask_bits(b.eq(b.or(has_slot, idle), zero)));
        let is_coded = b.above(has_slot, idle);
        let [constant_low, constant_high] = writer::inverse(SLOTS).to_le_bytes();
        let slots = Slots {
            start: b.keep(is_coded, start),
            others: b.keep(is_coded, others),
            inverse: [
                b.select(is_coded, inverse[0], b.splat(constant_low)),
                b.select(is_coded, inverse[1], b.splat(constant_high)),
            ],
        };

        let symbol = b.keep(is_coded, symbol);
        let bits = b.add(b.swizzle(&layout.bits, symbol), b.keep(b.gt(symbol, zero), shift));
        let mut raw = [low, high];
        if layout.has_sign_bits {
            // Both bytes move up a bit, and the sign comes in below.
            let carries = [b.gt(zero, signed), b.gt(zero, low)];
            for (byte, carry) in raw.iter_mut().zip(carries) {
                *byte = b.add_where(carry, b.add(*byte, *byte), b.splat(1));
            }
        }
        let masks = [b.swizzle(&LOW_BITS, bits), b.swizzle(&HIGH_BITS, bits)];
        Coded { slots, bits, raw: [b.and(raw[0], masks[0]), b.and(raw[1], masks[1])] }
    }
}
