//! Choosing the buckets for a run of bytes.
//!
//! The bytes are sorted by frequency, and start as one bucket. Then the bucket whose halving saves
//! most bits is halved, until there are 16.

use std::cmp::Reverse;

use super::alphabet::{Alphabet, NO_SYMBOL};
use crate::entropy::math::scattered;
use crate::entropy::rans::table::{SYMBOLS, Table, symbol_bits};

/// A long run is judged on about this many bytes, in pieces of [`PIECE`].
const SAMPLE: usize = 1 << 14;
const PIECE: usize = 32;

/// 2 to the power `bits` ranks, from `first` on.
#[derive(Clone, Copy)]
struct Bucket {
    first: usize,
    bits: u32,
}

/// For each rank, how often the bytes before it occur.
struct Running([f32; 257]);

impl Running {
    fn count(&self, bucket: Bucket) -> f32 {
        self.0[bucket.first + (1 << bucket.bits)] - self.0[bucket.first]
    }

    fn bits(&self, bucket: Bucket) -> f32 {
        let count = self.count(bucket);
        symbol_bits(count, self.0[256]) + count * bucket.bits as f32
    }

    /// The two halves of `bucket`, and the bits that they save.
    fn halves(&self, bucket: Bucket) -> Option<([Bucket; 2], f32)> {
        let bits = bucket.bits.checked_sub(1)?;
        let halves = [0, 1 << bits].map(|offset| Bucket { first: bucket.first + offset, bits });
        Some((halves, self.bits(bucket) - self.bits(halves[0]) - self.bits(halves[1])))
    }
}

/// Also returns about the bits that a byte will take.
pub(super) fn fit(bytes: &[u8]) -> (Alphabet, Table, f32) {
    let counts = count(bytes);
    let mut sorted: Vec<u8> = (0..=u8::MAX).filter(|&byte| counts[usize::from(byte)] > 0).collect();
    sorted.sort_unstable_by_key(|&byte| (Reverse(counts[usize::from(byte)]), byte));
    let mut running = Running([0.0; 257]);
    for rank in 0..256 {
        let count = sorted.get(rank).map_or(0, |&byte| counts[usize::from(byte)]);
        running.0[rank + 1] = running.0[rank] + count as f32;
    }

    // Each bucket, with its halves if it has any. An upper half is cut down to the bytes that occur.
    let entry = |Bucket { first, bits }: Bucket| {
        let bucket =
            Bucket { first, bits: bits.min((sorted.len() - first).next_power_of_two().ilog2()) };
        (bucket, running.halves(bucket))
    };
    let mut buckets = vec![entry(Bucket { first: 0, bits: u8::BITS })];
    while buckets.len() < SYMBOLS {
        let halved = buckets.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.1?)));
        let Some((at, (halves, _))) =
            halved.max_by(|a, b| a.1.1.total_cmp(&b.1.1)).filter(|best| best.1.1 > 0.0)
        else {
            break;
        };
        buckets.splice(at..=at, halves.map(entry));
    }

    let table = Table::fit(&std::array::from_fn(|symbol| {
        buckets.get(symbol).map_or(0.0, |entry| running.count(entry.0))
    }));
    let mut alphabet = Alphabet([NO_SYMBOL; 256]);
    for (symbol, (bucket, _)) in
        buckets.iter().enumerate().filter(|(symbol, _)| table.0[*symbol] > 0)
    {
        let members = sorted[bucket.first..].iter().take(1 << bucket.bits);
        members.for_each(|&byte| alphabet.0[usize::from(byte)] = symbol as u8);
    }
    let bits: f32 = buckets.iter().map(|entry| running.bits(entry.0)).sum();
    (alphabet, table, bits / running.0[256])
}

fn count(bytes: &[u8]) -> [u32; 256] {
    // Several tables, so that a run of one byte does not wait on one counter.
    let mut tables = [[0; 256]; 4];
    let (pieces, rest) = bytes.as_chunks::<PIECE>();
    for piece in scattered(pieces.len(), (bytes.len() / SAMPLE).max(1)).map(|at| &pieces[at]) {
        for (at, &byte) in piece.iter().enumerate() {
            tables[at % 4][usize::from(byte)] += 1;
        }
    }
    rest.iter().for_each(|&byte| tables[0][usize::from(byte)] += 1);
    std::array::from_fn(|byte| tables.iter().map(|table| table[byte]).sum())
}
