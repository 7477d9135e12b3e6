//! How large a tensor's weights are: overall, by row and by column.

use std::marker::PhantomData;

use crate::Result;
use crate::codec::Input;
use crate::simd::{self, Float, Kernel, LANES, Simd, with_float};
use crate::tensor::bulk::ORDINARY_SHARE;
use crate::tensor::statistics::quantile;

/// Beyond these, a figure for each row or column would take too much memory.
const MOST_ROWS: u64 = 1 << 20;
const MOST_COLUMNS: u64 = 1 << 16;

/// A channel below this share of the mean magnitude counts as no smaller.
pub(in crate::plan) const FAINT: f32 = 0.125;
/// The sizes of rows and columns themselves are told apart much further down.
const DEEPEST: f32 = 1.0 / 65536.0;

/// The quantile at [`ORDINARY_SHARE`] over the mean magnitude, which is nearly the same from Gaussian to heavy tails.
const QUANTILE_OVER_MEAN: f64 = 2.0;
/// A mean is swollen by giants if it is this many times what the quantile suggests.
const SWOLLEN: f64 = 1.4;

/// Magnitudes are means of absolute values: outliers sway them little, and they cannot underflow.
#[derive(Default)]
pub(in crate::plan) struct Profile {
    /// The magnitude of the bulk of the nonzero weights. It is not finite if one of them is not.
    pub magnitude: f64,
    /// Each row's size, as in [`relative`]. Empty if they were not measured.
    pub rows: Vec<f32>,
    pub columns: Vec<f32>,
}

impl Profile {
    /// The magnitude alone, from a sample.
    pub fn glance(input: &Input<'_>) -> Result<Self> {
        let mean = Self::mean_magnitude(input)?;
        Ok(Self { magnitude: without_giants(input, mean)?.unwrap_or(mean), ..Self::default() })
    }

    /// The mean magnitude of the nonzero values, from a sample.
    pub fn mean_magnitude(input: &Input<'_>) -> Result<f64> {
        let sample = input.sample(16, 256)?;
        let mut total = sample.iter().map(|&value| f64::from(value.abs())).sum::<f64>();
        let mut nonzero = sample.iter().filter(|&&value| value != 0.0).count() as u64;
        if nonzero < 64 {
            (total, nonzero) = (0.0, 0);
            scan(input, MOST_COLUMNS, |_, sums| {
                total += sums.rows.iter().map(|&sum| f64::from(sum)).sum::<f64>();
                nonzero += sums.nonzero;
            })?;
        }
        Ok(total / nonzero.max(1) as f64)
    }

    /// From the plain means of the rows and columns, giants and all. It takes any number of them.
    pub fn of_means(input: &Input<'_>) -> Result<Self> {
        let (sums, mean) = line_sums(input)?;
        let [(rows, row_bulk), (columns, column_bulk)] = sums.map(|sums| relative(&sums, DEEPEST));
        Ok(Self { magnitude: mean * row_bulk * column_bulk, rows, columns })
    }

    /// Everything, in one pass.
    pub fn measure(input: &Input<'_>) -> Result<Self> {
        let (row_count, row_len) = (input.layout.len / input.layout.row_len, input.layout.row_len);
        if row_count > MOST_ROWS || row_len > MOST_COLUMNS {
            return Self::glance(input);
        }
        let ([rows, columns], mean) = line_sums(input)?;
        let [(row_sizes, row_bulk), (column_sizes, column_bulk)] =
            [&rows, &columns].map(|sums| relative(sums, DEEPEST));
        let magnitude = mean * row_bulk * column_bulk;
        let ordinary = without_giants(input, mean)?.filter(|&ordinary| ordinary < magnitude);
        let beside = [(&rows, row_bulk), (&columns, column_bulk)]
            .map(|(sums, bulk)| beside_giants(sums, bulk));
        if ordinary.is_none() && beside == [None, None] {
            return Ok(Self { magnitude, rows: row_sizes, columns: column_sizes });
        }
        // Giants that a line only crosses make up its sum, which then says nothing of its size.
        let [by_row, by_column] = beside;
        Ok(Self {
            magnitude: ordinary.unwrap_or(magnitude),
            rows: by_row.unwrap_or(vec![0.0; rows.len()]),
            columns: by_column.unwrap_or(vec![0.0; columns.len()]),
        })
    }
}

/// The sums of the magnitudes in each row and in each column, and the mean of those not zero.
fn line_sums(input: &Input<'_>) -> Result<([Vec<f64>; 2], f64)> {
    let (row_count, row_len) = (input.layout.len / input.layout.row_len, input.layout.row_len);
    let (mut rows, mut columns) = (vec![0.0; row_count as usize], vec![0.0; row_len as usize]);
    let mut nonzero = 0;
    scan(input, row_len, |first_row, sums| {
        for (totals, sums) in [(&mut rows[first_row..], sums.rows), (&mut columns, sums.columns)] {
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(sum));
        }
        nonzero += sums.nonzero;
    })?;
    let mean = rows.iter().sum::<f64>() / nonzero.max(1) as f64;
    Ok(([rows, columns], mean))
}

/// The magnitude of the ordinary values, if a few giants have made `magnitude` far too large for them.
fn without_giants(input: &Input<'_>, magnitude: f64) -> Result<Option<f64>> {
    // The small sample clears nearly all tensors, but may hit only the faint rows of some.
    let mut ordinary = None;
    for runs in [16, 1024] {
        let mut sample = input.sample(16, runs)?;
        sample.retain(|value| *value != 0.0);
        let found = quantile(&mut sample, ORDINARY_SHARE, |a, b| a.abs().total_cmp(&b.abs()));
        ordinary = found.map(|value| f64::from(value.abs()) / QUANTILE_OVER_MEAN);
        ordinary.take_if(|ordinary| magnitude <= SWOLLEN * *ordinary || !magnitude.is_finite());
        if ordinary.is_none() {
            break;
        }
    }
    Ok(ordinary)
}

/// If a few lines are giants, all lines' sizes against the ordinary ones. `bulk` is from [`relative`].
fn beside_giants(magnitudes: &[f64], bulk: f64) -> Option<Vec<f32>> {
    if bulk * SWOLLEN > 1.0 {
        return None;
    }
    let mut live: Vec<_> =
        magnitudes.iter().copied().filter(|&magnitude| magnitude > 0.0).collect();
    let mean = live.iter().sum::<f64>() / live.len() as f64;
    let ordinary = quantile(&mut live, ORDINARY_SHARE, f64::total_cmp)?;
    let size = |magnitude: &f64| 2.0 * libm::log2f(((magnitude / ordinary) as f32).max(DEEPEST));
    (mean > SWOLLEN * ordinary).then(|| magnitudes.iter().map(size).collect())
}

/// The log2 of each magnitude's square, less the mean of those, and the ratio of the magnitudes'
/// geometric mean to their mean. Dead channels must not drag the means down, so zeros are left out
/// of them and [`FAINT`] applies. No size is that of less than `floor` times the mean.
pub(in crate::plan) fn relative(magnitudes: &[f64], floor: f32) -> (Vec<f32>, f64) {
    let live = magnitudes.iter().filter(|&&magnitude| magnitude > 0.0).count().max(1) as f64;
    let mean = magnitudes.iter().sum::<f64>() / live;
    let log = |&magnitude: &f64| libm::log2f(((magnitude / mean) as f32).max(floor));
    let logs: Vec<_> = magnitudes.iter().map(log).collect();
    let dead = libm::log2f(FAINT);
    let live_logs = logs.iter().zip(magnitudes).filter(|&(_, &magnitude)| magnitude > 0.0);
    let centre = live_logs.map(|(&log, _)| f64::from(log.max(dead))).sum::<f64>() / live;
    (logs.iter().map(|log| 2.0 * (log - centre as f32)).collect(), libm::exp2(centre))
}

/// Hands each chunk's sums to `merge`, in order, with the number of its first row.
fn scan(input: &Input<'_>, row_len: u64, mut merge: impl FnMut(usize, Sums)) -> Result<()> {
    let add = |start: u64, values: &[u8]| {
        let (column, width) = ((start % row_len) as usize, row_len as usize);
        let sums = with_float!(input.layout.dtype, T => {
            simd::run(AddUp::<T> { values, column, width, float: PhantomData })
        });
        ((start / row_len) as usize, sums)
    };
    input.scan(add, |(first_row, sums)| merge(first_row, sums))
}

/// The sums of a chunk's absolute values.
struct Sums {
    rows: Vec<f32>,
    columns: Vec<f32>,
    nonzero: u64,
}

struct AddUp<'a, T> {
    values: &'a [u8],
    /// Of the first value.
    column: usize,
    width: usize,
    float: PhantomData<T>,
}

impl<T: Float> Kernel for AddUp<'_, T> {
    type Output = Sums;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> Sums {
        let Self { mut values, mut column, width, .. } = self;
        let (mut rows, mut columns) = (Vec::new(), vec![0.0; width + LANES]);
        let (zero, one) = (s.splat_i(0), s.splat_i(1));
        let mut nonzero = zero;
        while !values.is_empty() {
            let row;
            (row, values) = values.split_at(values.len().min((width - column) * T::SIZE));
            let mut sum = s.splat(0.0);
            for (bytes, totals) in row.chunks(T::VECTOR).zip(columns[column..].as_chunks_mut().0) {
                simd::prefetch(bytes, 2048);
                let whole = bytes.len() == T::VECTOR;
                let size =
                    s.abs(if whole { T::load(s, bytes, 0) } else { T::load_partial(s, bytes) });
                sum = s.add(sum, size);
                *totals = s.lanes(s.add(s.load(totals), size));
                nonzero = s.add_i(nonzero, s.select_i(s.gt_i(s.bits(size), zero), one, zero));
            }
            rows.push(s.sum(sum));
            column = 0;
        }
        Sums { rows, columns, nonzero: s.lanes_i(nonzero).iter().sum::<i32>() as u64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::common::source::Memory;
    use crate::tensor::Layout;
    use crate::{Dtype, Progress};

    fn profile(values: &[f32], row_len: u64, of: fn(&Input<'_>) -> Result<Profile>) -> Profile {
        let layout = Layout { dtype: Dtype::F32, len: values.len() as u64, row_len };
        let source = Memory(bytemuck::cast_slice::<_, u8>(values));
        of(&Input { layout, source: &source, progress: &Progress::default() }).unwrap()
    }

    #[test]
    fn rows_that_straddle_chunks_get_their_own_sizes() {
        let size = |index: usize| [1.0, 4.0][index % 2];
        let values: Vec<f32> = (0..1000 * 578).map(|at| -size(at / 578) * size(at % 578)).collect();
        let Profile { magnitude, rows, columns } = profile(&values, 578, Profile::measure);
        assert!((magnitude - 4.0).abs() < 1e-4, "{magnitude}");
        assert_eq!((rows.len(), columns.len()), (1000, 578));
        for (index, size) in rows.iter().chain(&columns).enumerate() {
            assert!((size - [-2.0, 2.0][index % 2]).abs() < 1e-4, "{index}: {size}");
        }
    }

    #[test]
    fn zeros_do_not_lower_the_magnitude() {
        let mut values = vec![0.0; 1 << 20];
        values[777_777] = 1e-30;
        for of in [Profile::measure, Profile::glance] {
            assert!((profile(&values, 1024, of).magnitude / 1e-30 - 1.0).abs() < 1e-6);
        }
    }
}
