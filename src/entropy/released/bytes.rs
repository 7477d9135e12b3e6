//! A run of bytes under one table.

use super::listed::Listed;
use super::model::share_out;
use super::stream::{self, States, Words};
use crate::common::wire::Reader;
use crate::entropy::bits::BitReader;
use crate::entropy::lanes::Lanes;
use crate::simd::{self, Kernel, LANES, Simd};
use crate::{Error, Result};

const PRECISION: u32 = 12;

const STORED: u8 = 0;
const CONSTANT: u8 = 1;
const CODED: u8 = 2;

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
