//! Weights to the indices of their nearest centres.

use super::Settings;
use super::fit::{Grid, Located, Overview, blocks};
use super::head::{Head, narrow};
use crate::Dtype;
use crate::codec::{Distortion, EncodeError, Encoder, Importance, Input};
use crate::common::scratch::Scratch;
use crate::tensor::convert::widen;
use crate::tensor::statistics::energy;

/// Marks a bin in which the nearest centre changes.
const SHARED: u16 = 1 << 15;

pub(crate) struct CodebookEncoder {
    head: Head,
    dtype: Dtype,
    grid: Grid,
    centres: Vec<f32>,
    /// The largest weight that goes to each centre but the last.
    tops: Vec<f32>,
    /// For each bin, the centre of its lowest weights, and whether it is [`SHARED`].
    by_bin: Vec<u16>,
    /// The error is estimated from one weight in this many.
    error_stride: usize,
    is_exact: bool,
}

pub(crate) fn fit(
    input: &Input<'_>,
    settings: &Settings,
    importance: Option<&Importance>,
) -> Result<CodebookEncoder, EncodeError> {
    settings.check()?;
    let dtype = input.layout.dtype;
    let overview = Overview::new(input, settings)?;
    let (grid, is_exact) = (overview.grid, overview.distinct.is_some());
    let centres = match overview.distinct {
        Some(distinct) => distinct,
        None => overview.centres(input, settings, importance)?,
    };
    // Weights must go to the nearest of the centres as they will be restored.
    let mut centres = widen(dtype, &narrow(&centres, dtype));
    centres.dedup();

    let tops: Vec<f32> = centres.windows(2).map(|pair| halfway(pair[0], pair[1])).collect();
    let mut by_bin = Vec::with_capacity(grid.bins());
    for (centre, &top) in (0..).zip(&tops) {
        let bin = grid.bin(grid.key(top)) as usize;
        by_bin.resize(bin + 1, centre);
        by_bin[bin] |= SHARED;
    }
    by_bin.resize(grid.bins(), tops.len() as u16);
    let origin = tops.partition_point(|&top| f64::from(top) < grid.middle());
    let head = Head { coder: settings.entropy, origin, centres: narrow(&centres, dtype) };
    let error_stride = (input.layout.len >> 12).min(31) as usize | 1;
    Ok(CodebookEncoder { head, dtype, grid, centres, tops, by_bin, error_stride, is_exact })
}

/// The largest f32 that is no nearer to `above` than to `below`.
fn halfway(below: f32, above: f32) -> f32 {
    let exact = f64::from(below).midpoint(above.into());
    let rounded = exact as f32;
    if f64::from(rounded) > exact { rounded.next_down() } else { rounded }
}

impl CodebookEncoder {
    fn assign(&self, values: &[f32], bins: &[u32], indices: &mut [i32]) {
        let (by_bin, origin) = (&self.by_bin[..], self.head.origin as i32);
        for ((index, &bin), value) in indices.iter_mut().zip(bins).zip(values) {
            let mut centre = by_bin[bin as usize];
            if centre >= SHARED {
                centre = self.nearest_from(centre - SHARED, *value);
            }
            *index = i32::from(centre) - origin;
        }
    }

    #[cold]
    fn nearest_from(&self, first: u16, value: f32) -> u16 {
        let tops = &self.tops[usize::from(first)..];
        first
            + match *tops {
                [top, next, ..] if value <= next => u16::from(value > top),
                _ => tops.partition_point(|&top| value > top) as u16,
            }
    }

    fn distortion(&self, values: &[f32], indices: &[i32]) -> Distortion {
        let error = |(&value, &index): (&f32, &i32)| {
            f64::from(value) - f64::from(self.centres[(index + self.head.origin as i32) as usize])
        };
        let errors = values.iter().zip(indices).step_by(self.error_stride).map(error);
        let weight = values.len() as f64 / errors.len() as f64;
        let noise = weight * errors.map(|error| error * error).sum::<f64>();
        // One outlier can be most of the signal, so that is summed in full.
        Distortion { signal: energy(values), noise }
    }
}

impl Encoder for CodebookEncoder {
    fn head(&self) -> Vec<u8> {
        self.head.write()
    }

    fn is_exact(&self) -> bool {
        self.is_exact
    }

    fn encode(&self, _: u64, values: &[u8], out: &mut Vec<u8>) -> Result<Distortion, EncodeError> {
        let mut indices = Scratch::<i32>::new(values.len() / self.dtype.size());
        let (mut done, mut located, mut distortion) = (0, Located::EMPTY, Distortion::default());
        blocks(self.dtype, values, |values| {
            let indices = &mut indices[done..][..values.len()];
            self.grid.locate(values, &mut located);
            self.assign(values, &located.bins, indices);
            distortion += self.distortion(values, indices);
            done += values.len();
        });
        self.head.coder.encode(&indices, out);
        Ok(distortion)
    }
}
