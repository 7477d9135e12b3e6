//! Counting, in each row and column, the values that are too close together for their steps.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Steps;
use crate::codec::Input;
use crate::common::scratch::Scratch;
use crate::tensor::CHUNK_LEN;
use crate::tensor::convert::to_f32;
use crate::threads::parallel;
use crate::{Result, simd};

/// A line with fewer nonzero values has no bulk to speak of.
const FEWEST_VALUES: u64 = 8;
/// In deviations of a Gaussian: a quarter of its values are this near to zero, and half of them are
/// this near to their neighbour. Large values fool the first count least, and an offset the second.
const NEAR_ZERO: f32 = 0.3186;
const NEAR_NEIGHBOUR: f32 = 0.9539;
/// As the deviation halves, the first share doubles, and the second rises by this.
const NEIGHBOURS_PER_OCTAVE: f32 = 0.3;
/// Three counts share a word, so they are summed over fewer than 2¹⁰ values at a time.
const COUNT_BITS: u32 = 10;
const SPAN: usize = 1008;
/// A longer row is cut into tiles of this width.
const WIDEST_TILE: u64 = 1 << 14;
/// Tiles that are counted at a time.
const WAVE: usize = 64;

/// A line whose spread is too small.
pub(super) struct Tally {
    pub number: usize,
    /// By how many octaves. Above about 1, it may be any number more.
    pub short: f32,
}

pub(super) struct Tallies {
    pub rows: Vec<Tally>,
    /// In a stack, each column's figure is that of the matrix where it is worst.
    pub columns: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    all: u64,
    near_zero: u64,
    near_neighbour: u64,
}

impl Counts {
    /// The counts of one value, packed. Zeros come back exactly, and so do the values of a line that
    /// is exempt, for all that the floor cares. A repeated value says nothing about the spread.
    #[inline(always)]
    fn of(value: f32, neighbour: f32, limit: f32) -> u32 {
        let counts = (value != 0.0) & (value != neighbour) & (limit > 0.0);
        let near_zero = u32::from(value.abs() < NEAR_ZERO * limit) << COUNT_BITS;
        let near_neighbour =
            u32::from((value - neighbour).abs() < NEAR_NEIGHBOUR * limit) << (2 * COUNT_BITS);
        if counts { 1 | near_zero | near_neighbour } else { 0 }
    }

    #[inline(always)]
    fn add(&mut self, packed: u32) {
        let field = |number| u64::from(packed >> (number * COUNT_BITS)) % (1 << COUNT_BITS);
        self.merge(Self { all: field(0), near_zero: field(1), near_neighbour: field(2) });
    }

    #[inline(always)]
    fn merge(&mut self, other: Self) {
        self.all += other.all;
        self.near_zero += other.near_zero;
        self.near_neighbour += other.near_neighbour;
    }

    /// The octaves by which the spread falls short, if it does.
    fn shortfall(self) -> Option<f32> {
        let is_short = 4 * self.near_zero > self.all || 2 * self.near_neighbour > self.all;
        (is_short && self.all >= FEWEST_VALUES).then(|| {
            let [zero, neighbour] =
                [self.near_zero, self.near_neighbour].map(|count| count as f32 / self.all as f32);
            libm::log2f(4.0 * zero).max((neighbour - 0.5) / NEIGHBOURS_PER_OCTAVE)
        })
    }
}

/// A window of one matrix.
struct Tile {
    rows: Range<u64>,
    columns: Range<u64>,
}

/// Finds the lines whose spread is under their factors times `limits`, which has one figure for rows
/// and one for columns.
pub(super) fn count(
    input: &Input<'_>,
    matrix_rows: u64,
    steps: &Steps,
    limits: [f32; 2],
) -> Result<Tallies> {
    let (row_len, all_rows) = (input.layout.row_len, input.layout.len / input.layout.row_len);
    let width = row_len.min(WIDEST_TILE);
    let height = (CHUNK_LEN as u64 / width).min(SPAN as u64);
    let cut = |whole: Range<u64>, len: u64| {
        whole.clone().step_by(len as usize).map(move |start| start..whole.end.min(start + len))
    };
    let bands = cut(0..all_rows, matrix_rows).flat_map(|matrix| cut(matrix, height));
    let mut tiles = bands
        .flat_map(|rows| {
            cut(0..row_len, width).map(move |columns| Tile { rows: rows.clone(), columns })
        })
        .peekable();

    let judged_columns = if matrix_rows > FEWEST_VALUES { row_len } else { 0 };
    let mut columns = vec![Counts::default(); judged_columns as usize];
    let mut band = vec![Counts::default(); height.min(all_rows) as usize];
    let (mut rows, mut worst_columns) = (Vec::new(), BTreeMap::new());
    while tiles.peek().is_some() {
        input.progress.check()?;
        let wave = tiles.by_ref().take(WAVE).collect();
        let counted =
            parallel::map(wave, |tile: Tile| Ok((tile.count(input, steps, limits)?, tile)))?;
        for ((in_rows, in_columns), tile) in counted {
            band.iter_mut().zip(in_rows).for_each(|(total, counts)| total.merge(counts));
            let totals = columns.iter_mut().skip(tile.columns.start as usize);
            totals.zip(&*in_columns).for_each(|(total, &packed)| total.add(packed));
            if tile.columns.end < row_len {
                continue;
            }
            rows.extend(take_shortfalls(tile.rows.start as usize, &mut band));
            if tile.rows.end.is_multiple_of(matrix_rows) || tile.rows.end == all_rows {
                for Tally { number, short } in take_shortfalls(0, &mut columns) {
                    let worst = worst_columns.entry(number).or_insert(short);
                    *worst = short.max(*worst);
                }
            }
        }
    }
    let columns = worst_columns.into_iter().map(|(number, short)| Tally { number, short });
    Ok(Tallies { rows, columns: columns.collect() })
}

/// Clears the counts of the lines from number `first` on, and gives those that fall short.
fn take_shortfalls(first: usize, lines: &mut [Counts]) -> impl Iterator<Item = Tally> {
    let shortfalls = lines.iter_mut().map(|counts| std::mem::take(counts).shortfall());
    (first..).zip(shortfalls).filter_map(|(number, short)| Some(Tally { number, short: short? }))
}

impl Tile {
    /// The counts of its rows, and the packed counts of its columns.
    fn count(
        &self,
        input: &Input<'_>,
        steps: &Steps,
        [row_limit, column_limit]: [f32; 2],
    ) -> Result<(Vec<Counts>, Vec<u32>)> {
        let (dtype, row_len) = (input.layout.dtype, input.layout.row_len);
        let [row_factors, column_factors] = steps.judged_factors([&self.rows, &self.columns]);
        let width = column_factors.len();
        let mut values = Scratch::<f32>::new(width * row_factors.len());
        let rows_at_once = if width as u64 == row_len { row_factors.len() } else { 1 };
        let starts =
            self.rows.clone().step_by(rows_at_once).map(|row| row * row_len + self.columns.start);
        for (start, out) in starts.zip(values.chunks_mut(rows_at_once * width)) {
            to_f32(dtype, &input.read(start..start + out.len() as u64)?, out);
        }
        let (mut rows, mut columns) = (Vec::with_capacity(row_factors.len()), vec![0; width]);
        simd::vectorized(
            #[inline(always)]
            || {
                for (number, &factor) in row_factors.iter().enumerate() {
                    let row = &values[number * width..][..width];
                    // The first row is its own neighbour, and so does not count for the columns.
                    let above = &values[number.saturating_sub(1) * width..][..width];
                    // The value before a row's first is the last of the row above, which is as good.
                    let before = &values[(number * width).saturating_sub(1)..][..width];
                    let before = if number == 0 { &row[1..] } else { before };
                    rows.push(count_row(row, before, &column_factors, factor * row_limit));
                    let limit = factor * column_limit;
                    for (((count, &value), &above), &factor) in
                        columns.iter_mut().zip(row).zip(above).zip(&column_factors)
                    {
                        *count += Counts::of(value, above, limit * factor);
                    }
                }
            },
        );
        Ok((rows, columns))
    }
}

#[inline(always)]
fn count_row(values: &[f32], neighbours: &[f32], factors: &[f32], limit: f32) -> Counts {
    let mut counts = Counts::default();
    for ((values, neighbours), factors) in
        values.chunks(SPAN).zip(neighbours.chunks(SPAN)).zip(factors.chunks(SPAN))
    {
        let mut packed = 0_u32;
        for ((&value, &neighbour), &factor) in values.iter().zip(neighbours).zip(factors) {
            packed = packed.wrapping_add(Counts::of(value, neighbour, limit * factor));
        }
        counts.add(packed);
    }
    counts
}
