//! The decoder's loop: from a block's classes and the stream to points of 16 bits.

use super::model::{Model, UNCODED};
use crate::entropy::lanes::{MOST_LANES, unroll};
use crate::entropy::rans::reader::{Stream, TAKE_BITS};
use crate::entropy::rans::rounds::{LINES, LONGEST, PerRegister, Rounds, STEPS, each_register};
use crate::entropy::rans::search::{ManyTables, Search};
use crate::entropy::trellis::{FEEDBACK, INPUT};
use crate::simd::{self, ByteKernel, ByteSimd, ROW, Words};

/// For each exponent, the low byte of 2 to its power.
const POWERS: [u8; ROW] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
/// Up to this many raw bits, the parts of a point fit bytes, and 2 to the shift fits a signed one.
const FEW_BITS: u8 = 7;
/// Twice an index has its parity in this bit. So do the bytes of [`Paths`].
const ODD: u8 = 2;

/// The trellises, in a form that needs no table. A step's quantizer is the exclusive or of the
/// quantizers 2 and 5 steps before it, and the parity of the index 3 steps before it.
pub(super) struct Paths {
    /// For the steps of the last round, their quantizers.
    quantizers: [[u8; MOST_LANES]; STEPS],
    /// For the steps of the next round, the two older terms.
    older: [[u8; MOST_LANES]; STEPS],
}

const _: () = assert!(FEEDBACK == 1 << (2 - 1) | 1 << (5 - 1) && INPUT == 1 << (STEPS - 1));

impl Paths {
    pub const FIRST: Self = Self { quantizers: [[0; _]; _], older: [[0; _]; _] };
}

pub(super) struct Block<'a, 'b> {
    pub model: &'a Model,
    pub trellis: bool,
    pub tables: &'a ManyTables,
    pub rounds: Rounds,
    pub stream: &'a mut Stream<'b>,
    pub paths: &'a mut Paths,
    /// [`UNCODED`] after the first `len`.
    pub classes: &'a [u8],
    pub len: usize,
    /// The bytes of 16-bit integers.
    pub points: &'a mut [u8],
    /// Otherwise the block is only passed over, and `points` is left as it is.
    pub is_wanted: bool,
    pub destination: &'a [u8],
}

/// What is known of a register of values once their symbols are.
#[derive(Clone, Copy)]
struct Values<B: ByteSimd> {
    symbol: B::V,
    /// The class's, but 0 for a zero.
    shift: B::V,
    bits: B::V,
    /// Twice the first distance of the symbol's bucket, before the shift.
    first: B::V,
    /// The low and the high byte of the raw bits, with the sign as the lowest.
    raw: [B::V; 2],
}

impl ByteKernel for Block<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<B: ByteSimd>(self, b: B) {
        let Self { model, trellis, tables, rounds, stream, paths, classes, len, points, .. } = self;
        let (layout, search, zero) = (model.layout(), Search::new(b), b.splat(0));
        let (doubled, size) = (layout.first.map(|first| 2 * first), self.destination.len() / len);
        let idle = b.and(rounds.idle(b, MOST_LANES), b.splat(UNCODED));
        let follows = b.splat(if trellis { ODD } else { 0 });
        // Without a sign bit in them, raw bits are doubled to make room for one.
        let few_bits = b.splat(FEW_BITS - u8::from(!layout.has_sign_bits));
        let (mut states, mut windows, ahead) =
            (stream.load(b, rounds), stream.windows(), stream.ahead());
        let (mut quantizers, mut older): (PerRegister<_>, PerRegister<_>) =
            ([[zero; _]; _], [[zero; _]; _]);
        each_register!(forwards: step, register in rounds => {
            quantizers[register][step] = b.read(&paths.quantizers[step], register * B::WIDTH);
            older[register][step] = b.read(&paths.older[step], register * B::WIDTH);
        });
        let blank =
            Values::<B> { symbol: zero, shift: zero, bits: zero, first: zero, raw: [zero; 2] };
        let mut all: PerRegister<_> = [[blank; _]; _];
        for at in (0..len).step_by(rounds.coders()) {
            let classes = &classes[at..][..LONGEST];
            let points = &mut points[2 * at..][..2 * LONGEST];
            let mut most_bits = zero;
            for register in 0..rounds.registers::<B>() {
                let (quantizers, older) = (&mut quantizers[register], &mut older[register]);
                let (mut class, mut bounds) = ([zero; STEPS], [(tables, zero); STEPS]);
                unroll!(step < STEPS => {
                    let two_before = quantizers[(step + 1) % STEPS];
                    quantizers[step] = b.and(b.xor(older[step], two_before), follows);
                    older[step] = two_before;
                    class[step] = b.max(b.read(classes, rounds.place::<B>(step, register)), idle);
                    bounds[step].1 = model.table(b, class[step], b.gt(quantizers[step], zero));
                });
                let symbols = search.pop(b, bounds, &mut states[register]);
                unroll!(step < STEPS => {
                    let (symbol, class) = (symbols[step], class[step]);
                    let shift = b.keep(b.gt(symbol, zero), b.swizzle(&model.shifts, class));
                    let bits = b.add(b.swizzle(&layout.bits, symbol), shift);
                    let values = Values { symbol, shift, bits, first: b.swizzle(&doubled, symbol), ..blank };
                    older[step] = b.xor(older[step], values.parity(b, class));
                    (all[register][step], most_bits) = (values, b.max(most_bits, bits));
                });
            }
            each_register!(forwards: step, register in rounds => {
                windows[step].top_up(b, &mut states[register][step]);
            });
            macro_rules! finish {
                ($points:ident) => {
                    each_register!(forwards: step, register in rounds => {
                        older[register][step] = b.xor(older[register][step], all[register][step].raw[0]);
                    });
                    if self.is_wanted {
                        each_register!(forwards: step, register in rounds => {
                            let words = all[register][step].$points(b, quantizers[register][step]);
                            let (words, place) = (b.in_order(words), rounds.place::<B>(step, register));
                            b.write(words[0], points, 2 * place);
                            b.write(words[1], points, 2 * place + B::WIDTH);
                        });
                        simd::prefetch_range::<{ LINES / 2 }>(self.destination, at * size, 2 * LONGEST);
                        if size > 2 {
                            simd::prefetch_range::<{ LINES / 2 }>(self.destination, at * size + 2 * LONGEST, 2 * LONGEST);
                        }
                        simd::prefetch_range::<STEPS>(ahead.0, ahead.1 + STEPS * windows[0].used, LONGEST);
                    }
                };
            }
            if b.mask_bits(b.gt(most_bits, few_bits)) == 0 {
                each_register!(forwards: step, register in rounds => {
                    let values = &mut all[register][step];
                    values.raw[0] = windows[step].take(b, &mut states[register][step], values.bits);
                });
                if !layout.has_sign_bits {
                    each_register!(forwards: step, register in rounds => {
                        let Values { symbol, raw: [low, _], .. } = &mut all[register][step];
                        *low = b.add(b.add(*low, *low), b.swizzle(&layout.negative, *symbol));
                    });
                }
                finish!(near_points);
            } else {
                each_register!(forwards: step, register in rounds => {
                    let values = &mut all[register][step];
                    let bits = b.min(values.bits, b.splat(TAKE_BITS));
                    values.raw[0] = windows[step].take(b, &mut states[register][step], bits);
                });
                each_register!(forwards: step, register in rounds => {
                    let Values { symbol, bits, raw: [low, high], .. } = &mut all[register][step];
                    let bits = b.excess(*bits, b.splat(TAKE_BITS));
                    *high = windows[step].take(b, &mut states[register][step], bits);
                    if !layout.has_sign_bits {
                        *high = b.add_where(b.gt(zero, *low), b.add(*high, *high), b.splat(1));
                        *low = b.add(b.add(*low, *low), b.swizzle(&layout.negative, *symbol));
                    }
                });
                finish!(any_points);
            }
        }
        each_register!(forwards: step, register in rounds => {
            b.write(quantizers[register][step], &mut paths.quantizers[step], register * B::WIDTH);
            b.write(older[register][step], &mut paths.older[step], register * B::WIDTH);
        });
        let used = windows.map(|window| window.used);
        stream.store(b, rounds, &states, used);
        // Without a trellis, each value was decoded as a point of the even quantizer.
        if !trellis && self.is_wanted {
            for point in &mut bytemuck::cast_slice_mut::<_, i16>(points)[..len] {
                *point >>= 1;
            }
        }
    }
}

// The magnitude of a point is twice the distance, plus 2, less 1 in the odd quantizer. Raw bits
// with the sign as their lowest are already twice their share of the distance.
impl<B: ByteSimd> Values<B> {
    /// The points, for [`FEW_BITS`] raw bits.
    #[inline(always)]
    fn near_points(&self, b: B, quantizer: B::V) -> Words<B> {
        let Self { symbol, shift, first, raw: [raw, _], .. } = *self;
        let (zero, one, power) = (b.splat(0), b.splat(1), b.swizzle(&POWERS, shift));
        let rest = b.add_where(b.eq(quantizer, zero), b.or(raw, one), one);
        let is_negative = b.has(raw, 1);
        let factors = [
            b.select(is_negative, b.sub(zero, power), power),
            b.select(is_negative, b.splat(u8::MAX), b.min(symbol, one)),
        ];
        b.dot([first, rest], factors)
    }

    /// The points, for any raw bits.
    #[inline(always)]
    fn any_points(&self, b: B, quantizer: B::V) -> Words<B> {
        let Self { symbol, shift, first, raw: [low, high], .. } = *self;
        let one = b.splat(1);
        let start = b.mul_words(b.widen(first), b.widen(b.swizzle(&POWERS, shift)));
        let even = b.widen(b.excess(one, quantizer));
        let magnitude = b.add_words(b.add_words(start, even), b.join(b.or(low, one), high));
        let sign = b.select(b.has(low, 1), b.splat(u8::MAX), b.min(symbol, one));
        b.mul_words(magnitude, b.widen_signed(sign))
    }

    /// In the bit [`ODD`], the parity that the index would have with raw bits of 0. A stray's class
    /// tells its parity.
    #[inline(always)]
    fn parity(&self, b: B, class: B::V) -> B::V {
        let own = b.add_where(b.eq(self.shift, b.splat(0)), b.splat(ODD), self.first);
        let of_stray = b.excess(class, b.splat(UNCODED + 1 - ODD));
        b.select(b.gt(self.symbol, b.splat(0)), own, of_stray)
    }
}
