//! Averaging gradients among ranks, in messages of a fixed size.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::block::{self, BLOCK, CODED, Coded, STRIP};
use crate::simd::{self, StandardFloats};
use crate::{Dtype, Error, Result, SimdLevel};

/// A message starts with its key.
const HEAD: usize = size_of::<u32>();
/// Padding may add one value to this many, which keeps a bucket under 2.1 bits a value.
const PADDING: usize = 80;

/// Tensors that lie end to end in memory, and that some ranks average at 2 bits a value, with no
/// bias. Each rank averages one shard, so none receives more as ranks are added.
///
/// A rank [encodes](Self::encode) its values as a message for each rank, and sends those. It
/// [averages](Self::average) the messages that it gets, and sends the result to all. Then it
/// [decodes](Self::decode) the results, and has the same values as every other rank. An infinity
/// or NaN on any rank comes back as NaN. Every call that takes a seed needs a new one, on each rank.
///
/// Work stays on the caller's thread. Messages have no checksum, and are no archives.
#[derive(Clone, Debug)]
pub struct Bucket {
    dtype: Dtype,
    ranks: usize,
    /// The bytes of all the values.
    size: usize,
    /// In each message.
    blocks: usize,
    runs: Vec<Run>,
}

/// Bytes of values that fill some blocks of one shard.
#[derive(Clone, Debug)]
struct Run {
    bytes: Range<usize>,
    shard: usize,
    blocks: Range<usize>,
}

impl Bucket {
    /// `lens` has each tensor's number of values.
    pub fn new(dtype: Dtype, lens: &[usize], ranks: usize) -> Result<Self> {
        SimdLevel::current()?;
        let size = |size: usize, len: &usize| size.checked_add(len.checked_mul(dtype.size())?);
        let size = lens.iter().try_fold(0, size).filter(|_| dtype.is_float() && ranks > 0);
        let size = size.ok_or_else(|| {
            Error::InvalidArgument("a bucket needs floats that fit in memory, and a rank".into())
        })?;
        let spans = spans(lens);
        let all: usize = spans.iter().map(|span| span.len().div_ceil(BLOCK)).sum();
        let (blocks, mut runs, mut done) = (all.div_ceil(ranks), Vec::new(), 0);
        for mut span in spans {
            while !span.is_empty() {
                let (shard, first) = (done / blocks, done % blocks);
                let count = span.len().div_ceil(BLOCK).min(blocks - first);
                let end = span.end.min(span.start + count * BLOCK);
                let bytes = span.start * dtype.size()..end * dtype.size();
                runs.push(Run { bytes, shard, blocks: first..first + count });
                (span.start, done) = (end, done + count);
            }
        }
        Ok(Self { dtype, ranks, size, blocks, runs })
    }

    /// The bytes of each message.
    pub fn message_len(&self) -> usize {
        HEAD + self.blocks * CODED
    }

    /// Fills `messages` with one for each rank, in their order.
    pub fn encode(&self, values: &[u8], seed: u64, messages: &mut [u8]) -> Result<()> {
        let _mode = StandardFloats::enter();
        expect("values", values, self.size)?;
        self.expect_all(messages)?;
        messages.fill(0);
        for Run { bytes, shard, blocks } in self.runs.iter().cloned() {
            let key = block::key(seed, shard);
            let coded = begin(&mut messages[shard * self.message_len()..], key);
            let key = block::skip(key, blocks.start);
            block::encode(key, self.dtype, &values[bytes], &mut coded[blocks]);
        }
        Ok(())
    }

    /// Makes one message, `mean`, of the `messages` that all the ranks made for this one.
    pub fn average(&self, messages: &[u8], seed: u64, mean: &mut [u8]) -> Result<()> {
        let _mode = StandardFloats::enter();
        self.expect_all(messages)?;
        expect("the mean", mean, self.message_len())?;
        let (key, share) = (block::key(seed, self.ranks), 1.0 / self.ranks as f32);
        let (mut sums, mut values) = ([0.0_f32; STRIP * BLOCK], [0.0_f32; STRIP * BLOCK]);
        for (strip, out) in begin(mean, key).chunks_mut(STRIP).enumerate() {
            let (first, len) = (strip * STRIP, out.len() * BLOCK);
            let (sums, values) = (&mut sums[..len], &mut values[..len]);
            sums.fill(0.0);
            for (key, coded) in messages.chunks(self.message_len()).map(open) {
                let (key, coded) = (block::skip(key, first), &coded[first..][..out.len()]);
                block::decode(key, coded, Dtype::F32, cast_slice_mut(values));
                simd::vectorized(
                    #[inline(always)]
                    || sums.iter_mut().zip(&*values).for_each(|(sum, value)| *sum += value * share),
                );
            }
            block::encode(block::skip(key, first), Dtype::F32, cast_slice(sums), out);
        }
        Ok(())
    }

    /// Overwrites `values` from the ranks' `means`, in their order.
    pub fn decode(&self, means: &[u8], values: &mut [u8]) -> Result<()> {
        let _mode = StandardFloats::enter();
        self.expect_all(means)?;
        expect("values", values, self.size)?;
        for Run { bytes, shard, blocks } in self.runs.iter().cloned() {
            let (key, coded) = open(&means[shard * self.message_len()..]);
            let key = block::skip(key, blocks.start);
            block::decode(key, &coded[blocks], self.dtype, &mut values[bytes]);
        }
        Ok(())
    }

    fn expect_all(&self, messages: &[u8]) -> Result<()> {
        expect("messages", messages, self.ranks.saturating_mul(self.message_len()))
    }
}

/// The ranges of values that each start a block. A block's error is spread over all of it, so each
/// tensor gets blocks of its own while the padding allows.
fn spans(lens: &[usize]) -> Vec<Range<usize>> {
    let mut room = lens.iter().sum::<usize>() / PADDING;
    let (mut spans, mut span) = (Vec::new(), 0..0);
    for len in lens {
        span.end += len;
        if let Some(left) = room.checked_sub(span.len().next_multiple_of(BLOCK) - span.len()) {
            spans.push(span.clone());
            (room, span.start) = (left, span.end);
        }
    }
    spans.push(span);
    spans
}

/// Writes a message's key, and returns the room for its blocks.
fn begin(message: &mut [u8], key: u32) -> &mut [Coded] {
    message[..HEAD].copy_from_slice(&key.to_le_bytes());
    message[HEAD..].as_chunks_mut().0
}

fn open(message: &[u8]) -> (u32, &[Coded]) {
    (bytemuck::pod_read_unaligned(&message[..HEAD]), message[HEAD..].as_chunks().0)
}

fn expect(what: &str, bytes: &[u8], len: usize) -> Result<()> {
    if bytes.len() == len {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!(
        "the bucket takes {len} bytes of {what}, not {}",
        bytes.len()
    )))
}
