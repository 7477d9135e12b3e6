//! Decoding a run of bytes.

use super::alphabet::{Alphabet, Buckets};
use crate::Result;
use crate::common::wire::Reader;
use crate::entropy::bits::BitReader;
use crate::entropy::lanes::unroll;
use crate::entropy::rans::reader::Stream;
use crate::entropy::rans::rounds::{LINES, LONGEST, PerRegister, Rounds, STEPS, each_register};
use crate::entropy::rans::search::{OneTable, Search};
use crate::entropy::rans::strays::Strays;
use crate::entropy::rans::table::{SYMBOLS, Table};
use crate::simd::{self, ByteKernel, ByteSimd};

/// Exponents have no more ranks than this, and a shorter table is faster to look up.
const FEW_RANKS: usize = 32;

/// Fills `out` from `reader`. That leaves memory idle, so meanwhile `needed` is brought into the cache.
pub(crate) fn decode_bytes(reader: &mut Reader<'_>, out: &mut [u8], needed: &[u8]) -> Result<()> {
    let mut bits = BitReader::new(reader.0);
    let buckets = &Alphabet::read(&mut bits)?.buckets();
    let table = &OneTable::new(&Table::read(&Table::CONSTANT, &mut bits)?);
    let rounds = Rounds::of(out.len());
    let strays = Strays::read(&mut bits, out.len(), i8::MIN.unsigned_abs().into())?;
    let mut stream = Stream::open(bits.rest(), rounds)?;
    simd::run_bytes(Decode {
        table,
        buckets,
        rounds,
        stream: &mut stream,
        len: out.len(),
        out,
        needed,
    });
    strays.0.into_iter().for_each(|(place, byte)| out[place] = byte as u8);
    reader.0 = stream.finish()?;
    Ok(())
}

struct Decode<'a, 'b> {
    table: &'a OneTable,
    buckets: &'a Buckets,
    rounds: Rounds,
    stream: &'a mut Stream<'b>,
    len: usize,
    out: &'a mut [u8],
    needed: &'a [u8],
}

impl ByteKernel for Decode<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<B: ByteSimd>(mut self, b: B) {
        let (out, rounds) = (std::mem::take(&mut self.out), self.rounds);
        let whole = if rounds == Rounds::FULL { out.len() / LONGEST * LONGEST } else { 0 };
        let (whole, rest) = out.split_at_mut(whole);
        self.fill::<B, true>(b, Rounds::FULL, whole);
        self.fill::<B, false>(b, rounds, rest);
    }
}

impl Decode<'_, '_> {
    /// `WHOLE` says that every lane of every round has a value.
    #[inline(always)]
    fn fill<B: ByteSimd, const WHOLE: bool>(&mut self, b: B, rounds: Rounds, out: &mut [u8]) {
        let Self { table, buckets, needed, .. } = *self;
        if out.is_empty() {
            return;
        }
        let (mut states, mut read, zero) =
            (self.stream.load(b, rounds), self.stream.at, b.splat(0));
        let (has_raw, few_ranks) = (buckets.bits != [0; SYMBOLS], buckets.ranks() <= FEW_RANKS);
        let first_ranks: &[u8; FEW_RANKS] = buckets.by_rank.first_chunk().expect("there are more");
        let search = Search::new(b);
        let stride = needed.len() / self.len.div_ceil(rounds.coders());
        let (mut symbols, mut bytes): (PerRegister<_>, _) =
            ([[(zero, b.eq(zero, zero)); _]; _], [0; LONGEST]);
        for (number, out) in out.chunks_mut(rounds.coders()).enumerate() {
            let mut window = self.stream.window(read);
            for register in 0..rounds.registers::<B>() {
                let before = states[register];
                let found = search.pop(b, [table; STEPS], &mut states[register]);
                unroll!(step < STEPS => {
                    let left = out.len().saturating_sub(rounds.place::<B>(step, register));
                    let in_use = b.eq(if WHOLE { zero } else { rounds.idle(b, left) }, zero);
                    if !WHOLE {
                        let state = &mut states[register][step];
                        state.low = b.select(in_use, state.low, before[step].low);
                        state.high = b.select(in_use, state.high, before[step].high);
                    }
                    symbols[register][step] = (found[step], in_use);
                });
            }
            each_register!(forwards: step, register in rounds => {
                window.top_up(b, &mut states[register][step]);
            });
            let round = if WHOLE { &mut out[..LONGEST] } else { &mut bytes };
            each_register!(forwards: step, register in rounds => {
                let (symbol, in_use) = symbols[register][step];
                let mut rank = b.swizzle(&buckets.first, symbol);
                if has_raw {
                    let bits = b.swizzle(&buckets.bits, symbol);
                    let bits = if WHOLE { bits } else { b.keep(in_use, bits) };
                    rank = b.add(rank, window.take(b, &mut states[register][step], bits));
                }
                let found = if few_ranks { b.lookup(first_ranks, rank) } else { b.lookup(&buckets.by_rank, rank) };
                b.write(found, round, rounds.place::<B>(step, register));
            });
            if !WHOLE {
                out.copy_from_slice(&bytes[..out.len()]);
            }
            read += window.used;
            simd::prefetch_range::<LINES>(needed, number * stride, stride);
        }
        self.stream.store(b, rounds, &states);
        self.stream.at = read;
    }
}
