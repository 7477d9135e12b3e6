//! Encoding indices: one pass counts their symbols, and a second, backwards, codes them.

use super::index_decode::EARLY_BITS;
use super::stream::{self, FIRST_STATES, Writer};
use crate::common::scratch::Scratch;
use crate::common::wire::Put;
use crate::entropy::bits::BitWriter;
use crate::entropy::lanes::{Lanes, MOST_LANES, unroll};
use crate::entropy::model::buckets::{self, ESCAPE, RAW_BITS, SYMBOLS, ZERO};
use crate::entropy::model::{INDEX_PRECISION, IndexModel, IndexTable};
use crate::entropy::{Contexts, trellis};
use crate::simd::{self, Kernel, LANES, Simd};

/// Symbols from one context to the next in the tables of counts and entries.
const STRIDE: usize = 256;
/// An entry holds a frequency, then a first slot, a number of raw bits, and these two flags.
const ESCAPED: i32 = 1 << 30;
const UNUSUAL: i32 = 1 << 31;

/// `indices` and `classes` are [`padded`](crate::entropy::padded), and `indices` is overwritten.
pub(crate) fn encode(
    indices: &mut [i32],
    classes: &[u8],
    len: usize,
    contexts: Contexts,
    out: &mut Vec<u8>,
) {
    let lanes = Lanes::of(len);
    let len = lanes.padded(len);
    simd::run(Tokenize { indices, classes, len, lanes, trellis: contexts.trellis });

    // Two tables, so that a run of one symbol does not wait on one counter.
    let mut counts = Scratch::<[u32; 2]>::new(1 << (32 - RAW_BITS));
    let counts: &mut [_; 1 << (32 - RAW_BITS)] =
        counts.first_chunk_mut().expect("that is its size");
    counts[..contexts.count() * STRIDE].fill([0; 2]);
    let (pairs, rest) = indices[..len].as_chunks::<2>();
    let place = |token: i32| (token as u32 >> RAW_BITS) as usize;
    for pair in pairs {
        counts[place(pair[0])][0] += 1;
        counts[place(pair[1])][1] += 1;
    }
    rest.iter().for_each(|&token| counts[place(token)][0] += 1);

    // Lanes that are not in use look up anything, and must not divide by zero.
    let mut entries = vec![1; contexts.count().next_power_of_two() * STRIDE];
    let mut bits = BitWriter::new(out);
    for (context, entries) in entries.chunks_mut(STRIDE).take(contexts.count()).enumerate() {
        let counts = std::array::from_fn(|symbol| counts[context * STRIDE + symbol].iter().sum());
        let used = counts != [0; SYMBOLS];
        bits.flag(used);
        if used {
            let (model, table) = IndexModel::fit(&counts, contexts.is_odd(context));
            model.write(&mut bits);
            fill_entries(&table, entries);
        }
    }
    let tokens = Tokens { tokens: indices, len, entries: &entries, lanes, out };
    match lanes.count / LANES {
        4 => simd::run(Encode::<4>(tokens)),
        2 => simd::run(Encode::<2>(tokens)),
        _ => simd::run(Encode::<1>(tokens)),
    }
}

fn fill_entries(table: &IndexTable, entries: &mut [i32]) {
    let mut start = 0;
    for (symbol, (&frequency, entry)) in table.iter().zip(entries).enumerate() {
        let raw_bits = buckets::parts(symbol.abs_diff(ZERO)).1;
        let slots = match frequency {
            0 => i32::from(table[ESCAPE]) | ESCAPED | UNUSUAL,
            _ => i32::from(frequency) | start << INDEX_PRECISION,
        };
        let late = if raw_bits > EARLY_BITS { UNUSUAL } else { 0 };
        *entry = slots | (raw_bits as i32) << (2 * INDEX_PRECISION) | late;
        start += i32::from(frequency);
    }
}

/// Turns each index into a *token*: its context, symbol and raw bits, from the top down.
struct Tokenize<'a> {
    indices: &'a mut [i32],
    classes: &'a [u8],
    len: usize,
    lanes: Lanes,
    trellis: bool,
}

impl Kernel for Tokenize<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { indices, classes, len, lanes, trellis } = self;
        let mut states = [0; MOST_LANES];
        let in_use = s.gt_i(s.load_i(&lanes.in_use()), s.splat_i(0));
        for at in (0..len).step_by(lanes.width()) {
            let index = s.read(indices, at);
            let mut context = s.widen_u8(s.read(classes, at));
            if trellis {
                let state = s.read(&states, lanes.first_lane(at));
                context = s.or(s.shl(context, 1), s.low_bits(state, 1));
                s.write(trellis::advance(s, state, index), &mut states, lanes.first_lane(at));
            }
            let (symbol, raw) = buckets::split(s, index);
            let token = s.or(s.shl(s.or(s.shl(context, STRIDE.ilog2()), symbol), RAW_BITS), raw);
            s.write(s.select_i(in_use, token, index), indices, at);
        }
    }
}

struct Tokens<'a> {
    tokens: &'a [i32],
    len: usize,
    entries: &'a [i32],
    lanes: Lanes,
    out: &'a mut Vec<u8>,
}

/// The lanes fill `N` vectors, or part of one.
struct Encode<'a, const N: usize>(Tokens<'a>);

impl<const N: usize> Kernel for Encode<'_, N> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Tokens { tokens, len, entries: table, lanes, out } = self.0;
        let lanes = if N > 1 { Lanes { count: N * LANES } } else { lanes };
        let (mut room, mut escapes) = (stream::room(2 * len), Scratch::<u8>::new(len));
        let (mut writer, escapes, mut first_escape) =
            (Writer::new(s, lanes, &mut room), &mut escapes[..], len);
        let mut states = [s.splat_i(FIRST_STATES[0]); N];
        let in_use = (1 << lanes.width()) - 1;
        for at in (0..len).step_by(lanes.count).rev() {
            let tokens = &tokens[at..][..N * LANES];
            // All lookups start before any is needed, since each takes long.
            let (mut entries, mut flags) = (states, s.splat_i(0));
            unroll!(v < N => {
                entries[v] = s.gather(table, s.shr(s.read(tokens, v * LANES), RAW_BITS));
                flags = s.or(flags, entries[v]);
            });
            let unusual = s.mask_bits(s.gt_i(s.splat_i(0), flags)) & in_use != 0;
            unroll!(back < N => {
                let v = N - 1 - back;
                let (entry, mut state) = (entries[v], states[v]);
                let mut raw = s.low_bits(s.read(tokens, v * LANES), RAW_BITS);
                let mut raw_bits = s.low_bits(s.shr(entry, 2 * INDEX_PRECISION), 5);
                if unusual {
                    let mut escaped = s.mask_bits(s.gt_i(s.splat_i(0), s.shl(entry, 1))) & in_use;
                    while let Some(lane) = escaped.checked_ilog2() {
                        first_escape -= 1;
                        escapes[first_escape] = (tokens[v * LANES + lane as usize] >> RAW_BITS) as u8;
                        escaped ^= 1 << lane;
                    }
                    let early_bits = s.min_i(raw_bits, s.splat_i(EARLY_BITS as i32));
                    let late_bits = s.sub_i(raw_bits, early_bits);
                    state = writer.make_room(s, state, s.shr_each(s.splat_i(1 << 16), late_bits));
                    state = s.or(s.shl_each(state, late_bits), s.shr(raw, EARLY_BITS));
                    (raw, raw_bits) = (s.low_bits(raw, EARLY_BITS), early_bits);
                }
                let frequency = s.low_bits(entry, INDEX_PRECISION);
                let start = s.low_bits(s.shr(entry, INDEX_PRECISION), INDEX_PRECISION);
                let unused_bits = s.sub_i(s.splat_i(EARLY_BITS as i32), raw_bits);
                state = writer.make_room(s, state, s.shl_small(frequency, unused_bits));
                state = s.or(s.shl_each(state, raw_bits), raw);
                states[v] = stream::push(s, state, (start, frequency), INDEX_PRECISION);
            });
        }
        out.put_counted(&escapes[first_escape..]);
        let states = { states };
        writer.finish(&bytemuck::cast_slice(&states)[..lanes.count], out);
    }
}
