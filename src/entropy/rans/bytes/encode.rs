//! Encoding a run of bytes.

use super::alphabet::{Alphabet, Buckets, NO_SYMBOL};
use super::fit::fit;
use crate::entropy::bits::BitWriter;
use crate::entropy::rans::rounds::{LONGEST, PerRegister, Rounds, each_register};
use crate::entropy::rans::strays::{self, Strays};
use crate::entropy::rans::table::{SLOTS, SYMBOLS, Table};
use crate::entropy::rans::writer::{self, Slots, Written};
use crate::simd::{self, ByteKernel, ByteSimd};

/// The most bytes that a value writes: for its symbol, and for its raw bits.
const MOST_BYTES: usize = 2;
/// Exponents lie within this many bytes, and a shorter table is faster to look up.
const NEAR: usize = 32;

/// Appends `bytes`, which are not empty, to `out`, if that takes fewer than `most` bytes. Their number
/// is not stored.
pub(crate) fn encode_bytes(bytes: &[u8], most: usize, out: &mut Vec<u8>) -> Option<()> {
    let (alphabet, table, bits_each) = fit(bytes);
    if bits_each * bytes.len() as f32 >= u8::BITS as f32 * most as f32 {
        return None;
    }
    let rounds = Rounds::of(bytes.len());
    let (mut room, mut places) = (writer::room(bytes.len(), MOST_BYTES), Vec::new());
    let stream = simd::run_bytes(Encode {
        bytes,
        rounds,
        alphabet: &alphabet,
        buckets: &alphabet.buckets(),
        entries: writer::entries(&table),
        strays: &mut places,
        room: &mut room,
    });
    let (before, mut bits) = (out.len(), BitWriter::new(out));
    alphabet.write(&mut bits);
    table.write(&Table::CONSTANT, &mut bits);
    Strays::at(&places, |place| bytes[place].cast_signed().into()).write(&mut bits);
    if out.len() - before + stream.len() >= most {
        out.truncate(before);
        return None;
    }
    stream.append_to(out);
    Some(())
}

struct Encode<'a, 'b> {
    bytes: &'a [u8],
    rounds: Rounds,
    alphabet: &'a Alphabet,
    buckets: &'a Buckets,
    entries: [[u8; SYMBOLS]; 4],
    strays: &'a mut Vec<usize>,
    room: &'b mut [u8],
}

impl<'b> ByteKernel for Encode<'_, 'b> {
    type Output = Written<'b>;

    #[inline(always)]
    fn run<B: ByteSimd>(self, b: B) -> Written<'b> {
        let Self { bytes, rounds, alphabet, buckets, entries, strays, room } = self;
        let (mut states, mut writers) = (writer::first_states(b), writer::writers(room));
        let (zero, has_raw) = (b.splat(0), buckets.bits != [0; SYMBOLS]);
        let constant = writer::inverse(SLOTS).to_le_bytes();
        let near = alphabet
            .0
            .iter()
            .position(|&symbol| symbol != NO_SYMBOL)
            .map(|first| first.min(256 - NEAR));
        // The last place of a short table stands for all other bytes.
        let near = near.filter(|first| {
            alphabet.0[first + NEAR - 1..].iter().all(|&symbol| symbol == NO_SYMBOL)
        });
        macro_rules! look_up {
            ($table:expr, $bytes:expr) => {
                match near {
                    Some(first) => {
                        let index =
                            b.min(b.sub($bytes, b.splat(first as u8)), b.splat(NEAR as u8 - 1));
                        b.lookup::<NEAR>(
                            $table[first..].first_chunk().expect("it was moved to fit"),
                            index,
                        )
                    }
                    None => b.lookup(&$table, $bytes),
                }
            };
        }
        let (mut symbols, mut padded): (PerRegister<_>, _) =
            ([[(zero, b.eq(zero, zero)); _]; _], [0; LONGEST]);
        for (number, own) in bytes.chunks(rounds.coders()).enumerate().rev() {
            let round: &[u8; LONGEST] = own.try_into().unwrap_or_else(|_| {
                padded[..own.len()].copy_from_slice(own);
                &padded
            });
            each_register!(backwards: step, register in rounds => {
                let place = rounds.place::<B>(step, register);
                let (bytes, in_use) = (b.read(round, place), b.eq(rounds.idle(b, own.len().saturating_sub(place)), zero));
                let symbol = b.keep(in_use, look_up!(alphabet.0, bytes));
                strays::note(strays, number * rounds.coders() + place, b.mask_bits(b.eq(symbol, b.splat(NO_SYMBOL))));
                // The first member of symbol 0 stands in for a stray.
                let symbol = b.and(symbol, b.splat(SYMBOLS as u8 - 1));
                symbols[register][step] = (symbol, in_use);
                if has_raw {
                    let (raw, bits) = (look_up!(buckets.raw, bytes), b.swizzle(&buckets.bits, symbol));
                    writers[step].put(b, &mut states[register][step], b.keep(in_use, raw), b.keep(in_use, bits));
                }
            });
            each_register!(backwards: step, register in rounds => {
                let (symbol, in_use) = symbols[register][step];
                let slots = Slots {
                    start: b.swizzle(&entries[0], symbol),
                    others: b.keep(in_use, b.swizzle(&entries[1], symbol)),
                    inverse: [
                        b.select(in_use, b.swizzle(&entries[2], symbol), b.splat(constant[0])),
                        b.select(in_use, b.swizzle(&entries[3], symbol), b.splat(constant[1])),
                    ],
                };
                writers[step].push(b, &mut states[register][step], slots);
            });
        }
        Written::new(b, rounds, &states, writers)
    }
}
