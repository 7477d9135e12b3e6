//! Fitting the head to a tensor: its columns' scales, and the transforms that pay for themselves.

use std::ops::Range;

use super::Settings;
use super::classes::{NEGLIGIBLE, activity};
use super::encode::UniformEncoder;
use super::head::{Head, MEAN_UNIT_RANGE, Means, has_columns};
use super::kernels::{self, KERNEL};
use super::levels::Levels;
use super::rows::{self, Segments};
use super::transform::Transform;
use super::zeros::{RUN_BITS, Zeros};
use crate::codec::input::pick;
use crate::codec::{EncodeError, Input};
use crate::common::scratch::Scratch;
use crate::common::source::Bytes;
use crate::entropy::INDEX_LIMIT;
use crate::entropy::bits::list_len;
use crate::entropy::math::{exp2_eighths, log2, nearest};
use crate::simd::{self, Kernel, LANES, Simd};
use crate::tensor::{CHUNK_LEN, Layout};
use crate::{Coder, Error, Result};

/// Columns are judged on at most this many rows, in this many runs.
const SAMPLE_ROWS: u64 = 512;
const SAMPLE_RUNS: u64 = 16;
/// Values that are staged at a time, unless a row is longer.
const BATCH: usize = 1 << 12;
/// A transform has to save this many bits a weight to be worth its time.
const WORTHWHILE: f64 = 0.004;

pub(crate) fn fit(input: &Input<'_>, settings: &Settings) -> Result<UniformEncoder, EncodeError> {
    fit_on(input, settings, SAMPLE_ROWS)
}

pub(super) fn fit_on(
    input: &Input<'_>,
    settings: &Settings,
    most_rows: u64,
) -> Result<UniformEncoder, EncodeError> {
    let layout = input.layout;
    let mut head = plain_head(layout, settings)?;
    let rows = layout.len / layout.row_len;
    if has_columns(layout) {
        let sample = Sample::read(input, most_rows)?;
        head.kernels = head.trellis && sample.kernels_pay(&head);
        let mut survey = sample.survey(&head)?;
        if head.trellis
            && let Some(means) = sample.means(&head, &survey)
        {
            head.means = Some(means);
            survey = sample.survey(&head)?;
        }
        let level = |sum: &f32| 8.0 * log2(f64::from(*sum) / sample.rows as f64 + NEGLIGIBLE);
        // The variance of a level, in eighths of an octave, is about 90 over its number of values.
        let active = (survey.active + 1.0) * rows as f64 / sample.rows as f64;
        let noise = 90.0 * (1.0 / (survey.active + 1.0) - 1.0 / active);
        let levels = survey.magnitudes.iter().map(level).collect();
        // An adaptive coder gets part of the gain by itself.
        let weights = if head.coder == Coder::Cabac { active / 2.0 } else { active };
        head.column_scales = Levels::scales(levels, weights as u64, noise).1;
    }
    let mut encoder = UniformEncoder::new(head, layout);
    // The transform keeps the step that it was made with.
    encoder.head.step = (encoder.head.step * settings.gain as f32).min(f32::MAX);
    Ok(encoder)
}

/// The head that `settings` alone call for.
fn plain_head(layout: Layout, settings: &Settings) -> Result<Head> {
    let Settings { step, trellis, entropy: coder, .. } = *settings;
    if !(step > 0.0 && step.is_finite()) {
        return Err(Error::InvalidArgument(format!(
            "the step must be positive and finite, not {step}"
        )));
    }
    let levels = |factors: Option<&[f32]>, count: u64| match factors {
        None => Ok(None),
        Some(all) if all.len() as u64 == count && all.iter().all(|f| *f > 0.0 && f.is_finite()) => {
            let eighths: Vec<_> = all.iter().map(|&factor| 8.0 * log2(factor.into())).collect();
            Ok(Some(Levels::factors(&eighths, layout.len / count)))
        }
        Some(_) => {
            Err(Error::InvalidArgument(format!("{count} positive, finite step factors are needed")))
        }
    };
    Ok(Head {
        step: (step as f32).clamp(f32::from_bits(1), f32::MAX),
        coder,
        trellis,
        kernels: false,
        row_factors: levels(settings.row_factors.as_deref(), layout.len / layout.row_len)?,
        column_factors: levels(settings.column_factors.as_deref(), layout.row_len)?,
        column_scales: None,
        means: None,
    })
}

/// `most` of `count` things, or all, as up to `runs` runs that are spread evenly.
pub(super) fn spread(count: u64, most: u64, runs: u64) -> impl Iterator<Item = Range<u64>> {
    let (runs, len) =
        if count <= most { (1, count) } else { (runs.min(most), most / runs.min(most)) };
    (0..runs).map(move |run| {
        let start = pick(run as usize, runs as usize, count / len) * len;
        start..start + len
    })
}

/// Runs of whole rows.
struct Sample<'a> {
    layout: Layout,
    rows: u64,
    /// Each run's first value and bytes.
    runs: Vec<(u64, Bytes<'a>)>,
}

/// Sums over a sample's rows for each column. Each row is divided by its mean magnitude.
struct Survey {
    magnitudes: Vec<f32>,
    /// Of values over their row's magnitude once more, which weighs rows by their precision.
    values: Vec<f32>,
    /// The sum of those weights.
    precision: f64,
    /// The [`activity`] of all values, times the rows.
    active: f64,
    /// The rows that are not all zeros.
    live: usize,
}

impl<'a> Sample<'a> {
    fn read(input: &Input<'a>, most_rows: u64) -> Result<Self> {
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
    fn batches(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let len = self.batch_len();
        self.runs.iter().flat_map(move |(start, bytes)| {
            (*start..).step_by(len).zip(bytes.chunks(len * self.layout.dtype.size()))
        })
    }

    fn batch_len(&self) -> usize {
        BATCH.next_multiple_of(self.layout.row_len as usize)
    }

    /// Whether a transform that saves `bits` a weight also covers the cost of listing the zeros.
    fn pays(&self, bits: f64) -> bool {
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
    fn kernels_pay(&self, head: &Head) -> bool {
        if !self.layout.row_len.is_multiple_of(KERNEL as u64) {
            return false;
        }
        let transform = Transform::new(head, self.layout);
        let mut values = Scratch::new(self.batch_len() + LANES);
        let (mut sums, mut count) = ([[0.0; KERNEL]; 2], 0);
        for (start, bytes) in self.batches().step_by(self.batches().count().div_ceil(4)) {
            transform.forward(start, bytes, &mut values);
            let values =
                &mut values[..BATCH.min(bytes.len() / self.layout.dtype.size()) / KERNEL * KERNEL];
            count += values.len() / KERNEL;
            add_places(values, &mut sums[0]);
            kernels::transform(values, false);
            add_places(values, &mut sums[1]);
        }
        // Below half a step, a smaller magnitude saves few bits.
        let bits = |sum: f32| log2(f64::from(sum) / count as f64 + 0.5) / KERNEL as f64;
        let [before, after] = sums.map(|sums| sums.map(bits).iter().sum::<f64>());
        // The places' scales must be stored too, and so small a sample is noisy.
        self.pays(before - after - 0.02)
    }

    fn survey(&self, head: &Head) -> Result<Survey, EncodeError> {
        let (transform, columns) =
            (Transform::new(head, self.layout), self.layout.row_len as usize);
        let zeros = vec![0.0; columns + LANES];
        let mut survey = Survey {
            magnitudes: zeros.clone(),
            values: zeros,
            precision: 0.0,
            active: 0.0,
            live: 0,
        };
        let mut values = Scratch::new(self.batch_len() + LANES);
        for (start, bytes) in self.batches() {
            transform.forward(start, bytes, &mut values);
            let segments =
                Segments::new(self.layout.row_len, start, bytes.len() / self.layout.dtype.size());
            let sums = rows::sums(segments, &values, None);
            if !sums.iter().all(|sum| *sum < INDEX_LIMIT as f32 * columns as f32) {
                return Err(EncodeError::Unfit);
            }
            survey.live += sums.iter().filter(|&&sum| sum > 0.0).count();
            survey.active += sums.len() as f64 * activity(&values[..sums.len() * columns], 32);
            simd::run(Add { survey: &mut survey, values: &values, sums: &sums, columns });
        }
        survey.magnitudes.truncate(columns);
        survey.values.truncate(columns);
        Ok(survey)
    }

    /// The columns' means, if taking them off pays.
    fn means(&self, head: &Head, survey: &Survey) -> Option<Means> {
        // Rows of zeros are no evidence of a mean, and gain nothing from one.
        let sampled = Some(survey.live as f64).filter(|&live| live > 0.0)?;
        let rows = (self.layout.len / self.layout.row_len) as f64 * sampled / self.rows as f64;
        let mut means: Vec<f32> =
            survey.values.iter().map(|sum| sum / survey.precision as f32).collect();
        // A column's deviation in a typical row is about 1.3 times its mean magnitude.
        let per_magnitude = 1.3 / (sampled * survey.precision).sqrt();
        let precision = |(&sum, &mean): (&f32, &f32)| {
            let deviation = f64::from(sum) * per_magnitude + 0.3;
            let square = deviation * deviation;
            1.0 / (square - f64::from(mean * mean)).max(square / 16.0)
        };
        let precisions: Vec<_> = survey.magnitudes.iter().zip(&means).map(precision).collect();
        let precision = precisions.iter().sum::<f64>() / means.len() as f64;
        // At this unit, a finer one would cost as many bits as it saved.
        let unit =
            nearest(4.0 * log2(12.0 / (rows * precision))).clamp(-MEAN_UNIT_RANGE, MEAN_UNIT_RANGE);
        let (step, limit) = (exp2_eighths(unit), f64::from(INDEX_LIMIT));
        let overfit = 2.0 * (1.0 / sampled - 1.0 / rows) + step * step * precision / 12.0;
        let share = |(&mean, precision): (&f32, &f64)| f64::from(mean * mean) * precision - overfit;
        // A share of the variance saves 0.72 bits for each unit of it, and more as it grows.
        let saved = 0.72 * rows * means.iter().zip(&precisions).map(share).sum::<f64>();
        if head.kernels {
            kernels::transform(&mut means, true);
        }
        let multiple = |&mean: &f32| nearest((f64::from(mean) / step).clamp(-limit, limit));
        let multiples: Vec<_> = means.iter().map(multiple).collect();
        let net = (saved - list_len(&multiples) as f64) / self.layout.len as f64;
        self.pays(net).then_some(Means { unit, multiples })
    }
}

fn add_places(values: &[f32], sums: &mut [f32; KERNEL]) {
    for kernel in values.as_chunks::<KERNEL>().0 {
        *sums = std::array::from_fn(|place| sums[place] + kernel[place].abs());
    }
}

/// Adds rows to a survey. `sums` holds each one's sum of magnitudes.
struct Add<'a> {
    survey: &'a mut Survey,
    values: &'a [f32],
    sums: &'a [f32],
    columns: usize,
}

impl Kernel for Add<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { survey, values, sums, columns } = self;
        for (row, sum) in sums.iter().enumerate() {
            // Rows that round to zero say nothing about the others.
            let magnitude = sum / columns as f32;
            let weight = magnitude / (magnitude * magnitude + 0.25);
            survey.precision += f64::from(weight * weight);
            for at in (0..columns).step_by(LANES) {
                let value = s.mul(s.read(values, row * columns + at), s.splat(weight));
                let magnitudes = s.add(s.read(&survey.magnitudes, at), s.abs(value));
                s.write(magnitudes, &mut survey.magnitudes, at);
                let sum = s.add(s.read(&survey.values, at), s.mul(value, s.splat(weight)));
                s.write(sum, &mut survey.values, at);
            }
        }
    }
}
