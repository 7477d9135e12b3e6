//! Decoding a run of bytes.

use super::alphabet::{Alphabet, Buckets};
use crate::Result;
use crate::common::wire::Reader;
use crate::entropy::BLOCK;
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
        has_raw: buckets.bits != [0; SYMBOLS],
        few_ranks: buckets.ranks() <= FEW_RANKS,
        rounds,
        stream: &mut stream,
        stride: needed.len() / out.len().div_ceil(rounds.coders()).max(1),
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
    has_raw: bool,
    few_ranks: bool,
    rounds: Rounds,
    stream: &'a mut Stream<'b>,
    /// The bytes of `needed` for each round.
    stride: usize,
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
        for (number, block) in whole.chunks_mut(BLOCK).enumerate() {
            self.fill::<B, true>(b, Rounds::FULL, number * (BLOCK / LONGEST), block);
        }
        for block in rest.chunks_mut(BLOCK) {
            self.fill::<B, false>(b, rounds, 0, block);
        }
    }
}

impl Decode<'_, '_> {
    /// Decodes a block, from round number `first` on. `WHOLE` says that every lane of every round
    /// has a value.
    #[inline(always)]
    fn fill<B: ByteSimd, const WHOLE: bool>(
        &mut self,
        b: B,
        rounds: Rounds,
        first: usize,
        out: &mut [u8],
    ) {
        let Self { table, buckets, needed, stride, has_raw, few_ranks, .. } = *self;
        let (mut states, mut windows, zero) =
            (self.stream.load(b, rounds), self.stream.windows(), b.splat(0));
        let first_ranks: &[u8; FEW_RANKS] = buckets.by_rank.first_chunk().expect("there are more");
        let search = Search::new(b);
        let (mut symbols, mut bytes): (PerRegister<_>, _) =
            ([[(zero, b.eq(zero, zero)); _]; _], [0; LONGEST]);
        for (number, out) in out.chunks_mut(rounds.coders()).enumerate() {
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
                windows[step].top_up(b, &mut states[register][step]);
            });
            let round = if WHOLE { &mut out[..LONGEST] } else { &mut bytes };
            each_register!(forwards: step, register in rounds => {
                let (symbol, in_use) = symbols[register][step];
                let mut rank = b.swizzle(&buckets.first, symbol);
                if has_raw {
                    let bits = b.swizzle(&buckets.bits, symbol);
                    let bits = if WHOLE { bits } else { b.keep(in_use, bits) };
                    rank = b.add(rank, windows[step].take(b, &mut states[register][step], bits));
                }
                let found = if few_ranks { b.lookup(first_ranks, rank) } else { b.lookup(&buckets.by_rank, rank) };
                b.write(found, round, rounds.place::<B>(step, register));
            });
            if !WHOLE {
                out.copy_from_slice(&bytes[..out.len()]);
            }
            if WHOLE {
                simd::prefetch_range::<LINES>(needed, (first + number) * stride, stride);
            }
        }
        let used = windows.map(|window| window.used);
        self.stream.store(b, rounds, &states, used);
    }
}
