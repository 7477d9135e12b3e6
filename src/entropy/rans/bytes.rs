//! A run of bytes under one table.

use super::stream::{self, FIRST_STATES, States, Words, Writer};
use crate::common::wire::Reader;
use crate::entropy::bits::{BitReader, BitWriter};
use crate::entropy::lanes::Lanes;
use crate::entropy::model::{Listed, entropy, share_out};
use crate::simd::{self, Kernel, LANES, Simd};
use crate::{Error, Result};

const PRECISION: u32 = 12;

const STORED: u8 = 0;
const CONSTANT: u8 = 1;
const CODED: u8 = 2;

/// Appends `symbols` to `out`, coded if that saves anything. Their number is not stored.
pub(crate) fn encode_bytes(symbols: &[u8], out: &mut Vec<u8>) {
    let counts = count(symbols);
    if let Some(&first) = symbols.first()
        && counts[usize::from(first)] as usize == symbols.len()
    {
        return out.extend([CONSTANT, first]);
    }
    // Storing is far faster both ways, so coding has to save a two-hundredth.
    let (before, worthwhile) = (out.len(), symbols.len() - symbols.len() / 200);
    if entropy(&counts) < 8.0 * worthwhile as f64 {
        code(symbols, &Listed::fit(&counts), out);
        if out.len() - before <= worthwhile {
            return;
        }
        out.truncate(before);
    }
    out.push(STORED);
    out.extend_from_slice(symbols);
}

fn code(symbols: &[u8], model: &Listed, out: &mut Vec<u8>) {
    let lanes = Lanes::of(symbols.len());
    out.push(CODED);
    model.write(&mut BitWriter::new(out));
    let mut start = 0;
    let table = frequencies(model).map(|frequency| {
        start += i32::from(frequency);
        (start - i32::from(frequency)) << 16 | i32::from(frequency)
    });
    let (coded, tail) = symbols.split_at(symbols.len() / lanes.count * lanes.count);
    out.extend_from_slice(tail);
    simd::run(Encode { symbols: coded, table: &table, lanes, out });
}

/// Fills `out` from `reader`. That leaves memory idle, so meanwhile `needed` is brought into the
/// cache.
pub(crate) fn decode_bytes(reader: &mut Reader<'_>, out: &mut [u8], needed: &[u8]) -> Result<()> {
    match reader.fixed()? {
        STORED => out.copy_from_slice(reader.take(out.len())?),
        CONSTANT => out.fill(reader.fixed()?),
        CODED => {
            let mut bits = BitReader::new(reader.0);
            let frequencies = frequencies(&Listed::read(&mut bits, 0..256)?);
            *reader = bits.rest();
            let lanes = Lanes::of(out.len());
            let (out, tail) = out.split_at_mut(out.len() / lanes.count * lanes.count);
            tail.copy_from_slice(reader.take(tail.len())?);
            let (mut states, words) = Words::open(Reader(reader.0), lanes)?;
            let words =
                simd::run(Decode { frequencies, states: &mut states, words, lanes, out, needed });
            reader.0 = words.finish(&states, lanes)?;
        }
        _ => return Err(Error::Damaged("a run of bytes has an unknown form")),
    }
    Ok(())
}

fn frequencies(model: &Listed) -> [u16; 256] {
    let mut frequencies = [0; 256];
    share_out(&model.weights::<256>(), PRECISION, &mut frequencies);
    frequencies
}

fn count(symbols: &[u8]) -> [u32; 256] {
    // Several tables, so that a run of one symbol does not wait on one counter.
    let mut tables = [[0; 256 + 16]; 8];
    let (groups, rest) = symbols.as_chunks::<8>();
    for group in groups {
        for (table, &symbol) in tables.iter_mut().zip(group) {
            table[usize::from(symbol)] += 1;
        }
    }
    rest.iter().for_each(|&symbol| tables[0][usize::from(symbol)] += 1);
    std::array::from_fn(|symbol| tables.iter().map(|table| table[symbol]).sum())
}

struct Encode<'a> {
    symbols: &'a [u8],
    /// `start << 16 | frequency`.
    table: &'a [i32; 256],
    lanes: Lanes,
    out: &'a mut Vec<u8>,
}

impl Kernel for Encode<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { symbols, table, lanes, out } = self;
        let (mut states, mut room) = (FIRST_STATES, stream::room(symbols.len()));
        let mut writer = Writer::new(s, lanes, &mut room);
        for (number, group) in symbols.chunks_exact(lanes.width()).enumerate().rev() {
            let group: [u8; LANES] = group
                .try_into()
                .unwrap_or_else(|_| std::array::from_fn(|lane| group[lane % group.len()]));
            let lane = lanes.first_lane(number * LANES);
            let entry = s.gather(table, s.widen_u8(bytemuck::cast(group)));
            let frequency = s.low_bits(entry, 16);
            let state =
                writer.make_room(s, s.read(&states, lane), s.shl(frequency, 16 - PRECISION));
            let state = stream::push(s, state, (s.shr(entry, 16), frequency), PRECISION);
            s.write(state, &mut states, lane);
        }
        writer.finish(&states[..lanes.count], out);
    }
}

struct Decode<'a, 'b> {
    frequencies: [u16; 256],
    states: &'a mut States,
    words: Words<'b>,
    lanes: Lanes,
    out: &'a mut [u8],
    needed: &'a [u8],
}

impl<'b> Kernel for Decode<'_, 'b> {
    type Output = Words<'b>;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Words<'b> {
        let Self { frequencies, states, mut words, lanes, out, needed } = self;
        // `symbol << 24 | (frequency − 1) << 12 | offset`
        let mut slots = [0; (1 << PRECISION) + LANES];
        let mut start = 0;
        for (symbol, frequency) in (0..).zip(frequencies) {
            let entry = symbol << 24 | (i32::from(frequency) - 1) << PRECISION;
            stream::fill_slots(s, &mut slots[start..], frequency.into(), entry);
            start += usize::from(frequency);
        }
        let in_use = s.load_i(&lanes.in_use());
        let stride = needed.len() * LANES / out.len().max(1);
        for (number, out) in out.chunks_exact_mut(lanes.width()).enumerate() {
            simd::prefetch(needed, number * stride);
            simd::prefetch(needed, number * stride + stride / 2);
            let lane = lanes.first_lane(number * LANES);
            let state = s.read(states, lane);
            let entry = s.gather(&slots[..1 << PRECISION], s.low_bits(state, PRECISION));
            let offset = s.add_i(s.low_bits(entry, PRECISION), s.shr(state, PRECISION));
            let fewer = s.low_bits(s.shr(entry, PRECISION), PRECISION);
            let state = stream::pop(s, state, (offset, fewer), PRECISION);
            s.write(words.refill(s, state, in_use), states, lane);
            match <&mut [u8; LANES]>::try_from(&mut *out) {
                Ok(out) => *out = s.upper_u8(entry),
                Err(_) => out.copy_from_slice(&s.upper_u8(entry)[..out.len()]),
            }
        }
        words
    }
}
