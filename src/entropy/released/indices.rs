//! Decoding indices, a block at a time.

use super::buckets::{self, ESCAPE, SYMBOLS, ZERO};
use super::model::{INDEX_PRECISION, IndexModel, IndexTable};
use super::stream::{self, States, Words};
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::entropy::bits::BitReader;
use crate::entropy::lanes::{Lanes, MOST_LANES, unroll};
use crate::entropy::{BLOCK, Contexts, Receiver, trellis};
use crate::simd::{self, Kernel, LANES, Simd};
use crate::{Error, Result};

const SLOTS: usize = 1 << INDEX_PRECISION;
/// This many raw bits come out of the state together with their symbol, as one word refills both.
const EARLY_BITS: u32 = 16 - INDEX_PRECISION;

/// A slot's entry holds its offset, its symbol's frequency, and from here up the symbol's meaning:
/// 5 bits for the number of raw bits, 3 leading bits, [`UNUSUAL`], and the sign.
const MEANING: u32 = 2 * INDEX_PRECISION;
/// The symbol has more than the early raw bits, or is an escape.
const UNUSUAL: i32 = 1 << 30;
const ESCAPED: i32 = -1 << MEANING;

fn meaning(symbol: usize) -> i32 {
    if symbol == ESCAPE {
        return ESCAPED;
    }
    let (leading, raw_bits) = buckets::parts(symbol.abs_diff(ZERO));
    let fields = raw_bits | leading << 5 | u32::from(symbol < ZERO) << 9;
    (fields << MEANING) as i32 | if raw_bits > EARLY_BITS { UNUSUAL } else { 0 }
}

pub(crate) fn decode(
    bytes: &[u8],
    len: usize,
    contexts: Contexts,
    receiver: &mut dyn Receiver,
) -> Result<()> {
    let table_len = contexts.count().next_power_of_two() * SLOTS;
    let mut slots = Scratch::<i32>::new(table_len + LANES);
    let mut bits = BitReader::new(bytes);
    for context in 0..contexts.count() {
        let slots = &mut slots[context * SLOTS..];
        if bits.flag()? {
            let table = IndexModel::read(&mut bits)?.table(contexts.is_odd(context));
            simd::run(Fill { table: &table, slots });
        } else {
            // A frequency of zero marks the escapes of a context that has no table.
            slots[..SLOTS].fill(ESCAPED);
        }
    }
    let (mut reader, lanes) = (bits.rest(), Lanes::of(len));
    let escapes = reader.counted()?;
    let (states, words) = Words::open(reader, lanes)?;
    let mut stream = Stream { states, trellis: [0; MOST_LANES], words, escapes };

    let (mut classes, mut points) = ([0; BLOCK + LANES], Scratch::new(LANES + BLOCK + LANES));
    for start in (0..len).step_by(BLOCK) {
        let count = BLOCK.min(len - start);
        receiver.classes(start, &mut classes[..count]);
        classes[count..].fill(0);
        let block = Block {
            stream: &mut stream,
            slots: &slots[..table_len],
            classes: &classes,
            len: lanes.padded(count),
            lanes,
            points: &mut points[LANES..],
            destination: receiver.destination(start),
        };
        match contexts.trellis {
            true => block.decode::<true>()?,
            false => block.decode::<false>()?,
        }
        receiver.points(start, &mut points, count)?;
    }
    let rest = stream.words.finish(&stream.states, lanes)?;
    require(rest.is_empty() && stream.escapes.is_empty(), "bytes are left over")
}

struct Fill<'a> {
    table: &'a IndexTable,
    slots: &'a mut [i32],
}

impl Kernel for Fill<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let mut start = 0;
        for (symbol, &frequency) in self.table.iter().enumerate() {
            if frequency > 0 {
                let entry = meaning(symbol) | i32::from(frequency) << INDEX_PRECISION;
                stream::fill_slots(s, &mut self.slots[start..], frequency.into(), entry);
                start += usize::from(frequency);
            }
        }
    }
}

/// What lasts from one block to the next.
#[repr(C, align(64))]
struct Stream<'a> {
    states: States,
    trellis: [i32; MOST_LANES],
    words: Words<'a>,
    escapes: &'a [u8],
}

struct Block<'a, 'b> {
    stream: &'a mut Stream<'b>,
    slots: &'a [i32],
    classes: &'a [u8],
    len: usize,
    lanes: Lanes,
    points: &'a mut [f32],
    destination: &'a [u8],
}

impl Block<'_, '_> {
    fn decode<const TRELLIS: bool>(self) -> Result<()> {
        match self.lanes.count / LANES {
            4 => simd::run(Decode::<TRELLIS, 4>(self)),
            2 => simd::run(Decode::<TRELLIS, 2>(self)),
            _ => simd::run(Decode::<TRELLIS, 1>(self)),
        }
    }
}

/// The lanes fill `N` vectors, or part of one.
struct Decode<'a, 'b, const TRELLIS: bool, const N: usize>(Block<'a, 'b>);

impl<const TRELLIS: bool, const N: usize> Kernel for Decode<'_, '_, TRELLIS, N> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Result<()> {
        let Block { stream, slots, classes, len, lanes, points, destination } = self.0;
        let size = destination.len().div_ceil(len);
        let lanes = if N > 1 { Lanes { count: N * LANES } } else { lanes };
        let (in_use, in_use_bits) = (s.load_i(&lanes.in_use()), (1 << lanes.width()) - 1);
        let mut words = stream.words;
        let (mut states, mut paths) =
            (load::<S, N>(s, &stream.states), load::<S, N>(s, &stream.trellis));
        for at in (0..len).step_by(lanes.count) {
            let (classes, points) = (&classes[at..][..N * LANES], &mut points[at..][..N * LANES]);
            // All lookups start before any is needed, since each takes long.
            let (mut entries, mut flags) = (states, s.splat_i(0));
            unroll!(v < N => {
                let class = s.widen_u8(s.read(classes, v * LANES));
                let context = if TRELLIS { s.or(s.shl(class, 1), s.low_bits(paths[v], 1)) } else { class };
                let slot = s.low_bits(states[v], INDEX_PRECISION);
                entries[v] = s.gather(slots, s.or(s.shl(context, INDEX_PRECISION), slot));
                flags = s.or(flags, entries[v]);
            });
            let usual = s.mask_bits(s.gt_i(s.splat_i(0), s.shl(flags, 1))) & in_use_bits == 0;
            unroll!(v < N => {
                let mut entry = entries[v];
                let offset = s.low_bits(entry, INDEX_PRECISION);
                let frequency = s.low_bits(s.shr(entry, INDEX_PRECISION), INDEX_PRECISION);
                let state = stream::pop(s, states[v], (offset, frequency), INDEX_PRECISION);
                let mut raw_bits = s.low_bits(s.shr(entry, MEANING), 5);
                let magnitude = if usual {
                    let (state, raw) = take_bits(s, state, raw_bits);
                    states[v] = words.refill(s, state, in_use);
                    s.or(s.shl_small(leading(s, entry), raw_bits), raw)
                } else {
                    let escaped = s.mask_bits(s.gt_i(raw_bits, s.splat_i(30))) & in_use_bits;
                    if escaped != 0 {
                        entry = s.load_i(&resolve(s.lanes_i(entry), escaped, &mut stream.escapes)?);
                        raw_bits = s.low_bits(s.shr(entry, MEANING), 5);
                    }
                    let early_bits = s.min_i(raw_bits, s.splat_i(EARLY_BITS as i32));
                    let (state, early) = take_bits(s, state, early_bits);
                    let state = words.refill(s, state, in_use);
                    let (state, late) = take_bits(s, state, s.sub_i(raw_bits, early_bits));
                    states[v] = words.refill(s, state, in_use);
                    s.or(s.shl_each(leading(s, entry), raw_bits), s.or(early, s.shl(late, EARLY_BITS)))
                };
                let point = if TRELLIS {
                    let point = s.sub_i(s.add_i(magnitude, magnitude), s.low_bits(paths[v], 1));
                    paths[v] = trellis::advance(s, paths[v], magnitude);
                    s.max(s.to_f32(point), s.splat(0.0))
                } else {
                    s.to_f32(magnitude)
                };
                let sign = s.and(entry, s.splat_i(i32::MIN));
                s.write(s.or(s.bits(point), sign), points, v * LANES);
                simd::prefetch(destination, (at + v * LANES) * size);
            });
        }
        unroll!(v < N => {
            s.write(states[v], &mut stream.states, v * LANES);
            s.write(paths[v], &mut stream.trellis, v * LANES);
        });
        stream.words = words;
        Ok(())
    }
}

#[inline(always)]
fn load<S: Simd, const N: usize>(s: S, lanes: &[i32; MOST_LANES]) -> [S::I32; N] {
    let mut vectors = [s.splat_i(0); N];
    unroll!(v < N => { vectors[v] = s.read(lanes, v * LANES) });
    vectors
}

#[inline(always)]
fn leading<S: Simd>(s: S, entry: S::I32) -> S::I32 {
    s.low_bits(s.shr(entry, MEANING + 5), 3)
}

/// Splits the low `count` bits, fewer than 16, off each state.
#[inline(always)]
fn take_bits<S: Simd>(s: S, state: S::I32, count: S::I32) -> (S::I32, S::I32) {
    let one = s.splat_i(1);
    (s.shr_each(state, count), s.and(state, s.sub_i(s.shl_small(one, count), one)))
}

/// Gives each of the `escaped` lanes the meaning of the next of `escapes`.
#[cold]
fn resolve(
    mut entries: [i32; LANES],
    mut escaped: u32,
    escapes: &mut &[u8],
) -> Result<[i32; LANES]> {
    while escaped != 0 {
        let entry = &mut entries[escaped.trailing_zeros() as usize];
        require(*entry != ESCAPED, "a value's context has no probability table")?;
        *entry = match escapes.split_off_first().copied().map(usize::from) {
            Some(symbol @ 1..SYMBOLS) => meaning(symbol),
            _ => return Err(Error::Damaged("an escaped symbol is missing or unknown")),
        };
        escaped &= escaped - 1;
    }
    Ok(entries)
}
