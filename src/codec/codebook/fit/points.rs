//! A tensor reduced to sorted, weighted points, with prefix sums that give the mean and the
//! squared error of any run of them in constant time.

use std::ops::Sub;

/// The number, sum and sum of squares of some weights.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub count: f64,
    pub sum: f64,
    pub squares: f64,
}

impl Moments {
    fn plus(self, value: f64, count: f64) -> Self {
        Self {
            count: self.count + count,
            sum: self.sum + count * value,
            squares: self.squares + count * value * value,
        }
    }
}

impl Sub for Moments {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            count: self.count - other.count,
            sum: self.sum - other.sum,
            squares: self.squares - other.squares,
        }
    }
}

/// A cluster is a run of points, and a clustering is the rising list of `cuts` between its runs,
/// from 0 to the number of points.
#[derive(Clone, Debug)]
pub struct Points {
    /// Rising, and measured from the tensor's middle.
    pub values: Vec<f64>,
    /// Summed outwards from the middle, so that no outlier's square swamps the sums of the bulk.
    prefix: Vec<Moments>,
}

impl Points {
    pub fn new(values: Vec<f64>, counts: &[f64]) -> Self {
        let middle = values.partition_point(|&value| value < 0.0);
        let mut prefix = vec![Moments::default(); values.len() + 1];
        for at in middle..values.len() {
            prefix[at + 1] = prefix[at].plus(values[at], counts[at]);
        }
        for at in (0..middle).rev() {
            prefix[at] = prefix[at + 1].plus(values[at], -counts[at]);
        }
        Self { values, prefix }
    }

    #[inline]
    pub fn moments(&self, start: usize, end: usize) -> Moments {
        self.prefix[end] - self.prefix[start]
    }

    #[inline]
    pub fn mean(&self, start: usize, end: usize) -> f64 {
        let run = self.moments(start, end);
        (run.sum / run.count).max(self.values[start]).min(self.values[end - 1])
    }

    /// The squared error of a run about its mean.
    #[inline]
    pub fn error(&self, start: usize, end: usize) -> f64 {
        let run = self.moments(start, end);
        // For a lone outlier the formula's rounding would outweigh all the rest of the tensor.
        if end - start == 1 { 0.0 } else { (run.squares - run.sum * run.sum / run.count).max(0.0) }
    }

    pub fn means(&self, cuts: &[usize]) -> Vec<f64> {
        cuts.windows(2).map(|run| self.mean(run[0], run[1])).collect()
    }

    pub fn total_error(&self, cuts: &[usize]) -> f64 {
        cuts.windows(2).map(|run| self.error(run[0], run[1])).sum()
    }

    /// The cuts that give each point to the nearest of the rising `centres`. They repeat where a
    /// centre gets none.
    pub fn nearest(&self, centres: &[f64]) -> Vec<usize> {
        let cut = |pair: &[f64]| self.values.partition_point(|&v| v <= pair[0].midpoint(pair[1]));
        [0].into_iter().chain(centres.windows(2).map(cut)).chain([self.values.len()]).collect()
    }

    /// Makes `cuts` those of [`Self::nearest`] again, which is quicker if the centres moved little.
    pub fn follow(&self, centres: &[f64], cuts: &mut [usize]) {
        for (pair, cut) in centres.windows(2).zip(&mut cuts[1..]) {
            let (edge, (below, above)) = (pair[0].midpoint(pair[1]), self.values.split_at(*cut));
            *cut += above.iter().take_while(|&&value| value <= edge).count();
            *cut -= below.iter().rev().take_while(|&&value| value > edge).count();
        }
    }

    /// The squared error when each point goes to the nearest of `centres`.
    pub fn error_about(&self, centres: &[f64]) -> f64 {
        self.error_between(&self.nearest(centres), centres)
    }

    /// The squared error when each run goes to its one of `centres`.
    pub fn error_between(&self, cuts: &[usize], centres: &[f64]) -> f64 {
        let runs = cuts.windows(2).zip(centres).filter(|(run, _)| run[0] < run[1]);
        runs.map(|(run, centre)| {
            let offset = self.mean(run[0], run[1]) - centre;
            self.error(run[0], run[1]) + self.moments(run[0], run[1]).count * offset * offset
        })
        .sum()
    }
}
