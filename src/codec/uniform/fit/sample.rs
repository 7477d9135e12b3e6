//! The rows that a head is fitted on, and whether a transform pays on them.

use std::ops::Range;

use crate::Result;
use crate::codec::Input;
use crate::codec::input::pick;
use crate::codec::uniform::head::Head;
use crate::codec::uniform::kernels::{self, KERNEL};
use crate::codec::uniform::transform::Transform;
use crate::codec::uniform::zeros::{RUN_BITS, Zeros};
use crate::common::scratch::Scratch;
use crate::common::source::Bytes;
use crate::entropy::math::log2;
use crate::simd::LANES;
use crate::tensor::{CHUNK_LEN, Layout};

/// The rows are taken in this many runs, each at most a chunk long.
const SAMPLE_RUNS: u64 = 16;
/// Values that are staged at a time, unless a row is longer.
const BATCH: usize = 1 << 12;
/// A transform has to save this many bits a weight to be worth its time.
const WORTHWHILE: f64 = 0.004;
/// The kernels' transform is tried on this many batches.
const KERNEL_BATCHES: usize = 4;
/// It has to save this many bits a weight more, as so few batches are noisy, and as the scales of
/// the nine places must then be stored.
const KERNEL_MARGIN: f64 = 0.02;
/// Below this many steps, a smaller mean magnitude saves few bits.
const FAINT: f64 = 0.5;

/// `most` of `count` things, or all, as up to `runs` runs that are spread evenly.
pub fn spread(count: u64, most: u64, runs: u64) -> impl Iterator<Item = Range<u64>> {
    let (runs, len) =
        if count <= most { (1, count) } else { (runs.min(most), most / runs.min(most)) };
    (0..runs).map(move |run| {
        let start = pick(run as usize, runs as usize, count / len) * len;
        start..start + len
    })
}

/// Runs of whole rows.
pub(super) struct Sample<'a> {
    pub layout: Layout,
    pub rows: u64,
    /// Each run's first value and bytes.
    runs: Vec<(u64, Bytes<'a>)>,
}

impl<'a> Sample<'a> {
    pub fn read(input: &Input<'a>, most_rows: u64) -> Result<Self> {
        let Layout { len, row_len, .. } = input.layout;
        let most_rows = most_rows.min(SAMPLE_RUNS * CHUNK_LEN as u64 / row_len);
        let mut sample = Self { layout: input.layout, rows: 0, runs: Vec::new() };
        for rows in spread(len / row_len, most_rows, SAMPLE_RUNS) {
            let values = rows.start * row_len..rows.end * row_len;
            sample.runs.push((values.start, input.read(values)?));
            sample.rows += rows.end - rows.start;
        }
        Ok(sample)
    }

    /// Batches of whole rows, each with the number of its first value.
    pub fn batches(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let len = self.batch_len();
        self.runs.iter().flat_map(move |(start, bytes)| {
            (*start..).step_by(len).zip(bytes.chunks(len * self.layout.dtype.size()))
        })
    }

    pub fn batch_len(&self) -> usize {
        BATCH.next_multiple_of(self.layout.row_len as usize)
    }

    /// The weights that are not exactly zero.
    pub fn nonzeros(&self) -> u64 {
        let runs = self.batches().flat_map(|(_, bytes)| Zeros::find(self.layout.dtype, bytes).0);
        self.rows * self.layout.row_len - runs.map(|run| run.len() as u64).sum::<u64>()
    }

    /// Whether a transform that saves `bits` a weight also covers the cost of listing the zeros.
    pub fn pays(&self, bits: f64) -> bool {
        let zero_runs = |(_, bytes)| Zeros::find(self.layout.dtype, bytes).0.len() as f64;
        let budget = (bits - WORTHWHILE) * (self.rows * self.layout.row_len) as f64 / RUN_BITS;
        budget > 0.0
            && self
                .batches()
                .try_fold(budget, |left, batch| {
                    Some(left - zero_runs(batch)).filter(|left| *left > 0.0)
                })
                .is_some()
    }

    /// Tries the kernels' transform on a few batches, whatever the tensor's shape.
    pub fn kernels_pay(&self, head: &Head) -> bool {
        if !self.layout.row_len.is_multiple_of(KERNEL as u64) {
            return false;
        }
        let transform = Transform::new(head, self.layout);
        let mut values = Scratch::new(self.batch_len() + LANES);
        let (mut sums, mut count) = ([[0.0; KERNEL]; 2], 0);
        for (start, bytes) in
            self.batches().step_by(self.batches().count().div_ceil(KERNEL_BATCHES))
        {
            transform.forward(start, bytes, &mut values);
            let values =
                &mut values[..BATCH.min(bytes.len() / self.layout.dtype.size()) / KERNEL * KERNEL];
            count += values.len() / KERNEL;
            add_places(values, &mut sums[0]);
            kernels::transform(values, false);
            add_places(values, &mut sums[1]);
        }
        let bits = |sum: f32| log2(f64::from(sum) / count as f64 + FAINT) / KERNEL as f64;
        let [before, after] = sums.map(|sums| sums.map(bits).iter().sum::<f64>());
        self.pays(before - after - KERNEL_MARGIN)
    }
}

/// Adds each magnitude to the sum for its place in the kernel.
fn add_places(values: &[f32], sums: &mut [f32; KERNEL]) {
    for kernel in values.as_chunks::<KERNEL>().0 {
        *sums = std::array::from_fn(|place| sums[place] + kernel[place].abs());
    }
}
