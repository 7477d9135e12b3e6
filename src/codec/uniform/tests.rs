//! What the public interface cannot reach: step factors, the estimator, and damage behind the
//! checksums.

#[path = "../../../tests/reference/mod.rs"]
mod reference;

use rand::prelude::*;

use super::*;
use crate::cli::measure::laplacian;
use crate::codec::{Decoder, Distortion, Encoder, Input, Output};
use crate::common::source::Memory;
use crate::simd::same_on_every_back_end;
use crate::tensor::Layout;
use crate::{Dtype, Progress, Result};

/// A tensor of one chunk.
#[derive(Clone, PartialEq)]
struct Coded {
    layout: Layout,
    head: Vec<u8>,
    chunk: Vec<u8>,
    distortion: Distortion,
}

fn with_input<T>(values: &[f32], columns: usize, work: impl FnOnce(&Input<'_>) -> T) -> T {
    let layout = Layout { dtype: Dtype::F32, len: values.len() as u64, row_len: columns as u64 };
    let source = &Memory(bytemuck::cast_slice::<_, u8>(values));
    work(&Input { layout, source, progress: &Progress::default() })
}

impl Coded {
    fn new(values: &[f32], columns: usize, settings: &Settings) -> Self {
        with_input(values, columns, |input| {
            let (encoder, mut chunk) = (fit(input, settings).unwrap(), Vec::new());
            let distortion = encoder.encode(0, bytemuck::cast_slice(values), &mut chunk).unwrap();
            Self { layout: input.layout, head: encoder.head(), chunk, distortion }
        })
    }

    /// Decodes, and checks any success against the reference decoder.
    fn decode(&self) -> Result<Vec<f32>> {
        let (len, row_len) = (self.layout.len as usize, self.layout.row_len as usize);
        let mut out = vec![f32::NAN; len];
        let bytes = Output::cached(bytemuck::cast_slice_mut(&mut out));
        UniformDecoder::new(&self.head, self.layout)?.decode(0, &self.chunk, bytes)?;
        let (head, bytes, rows) = (&self.head[..], &self.chunk[..], len / row_len);
        let chunk =
            reference::Chunk { head, bytes, dtype: 0, size: 4, rows, row_len, start: 0, len };
        let expected = reference::uniform::decode(chunk).into_iter();
        assert!(expected.map(|value| value.clamp(f32::MIN, f32::MAX)).eq(out.iter().copied()));
        Ok(out)
    }
}

/// Weights with scales by row and column, column means, smooth kernels, a zero and an outlier.
fn weights(rows: usize, columns: usize) -> Vec<f32> {
    let (noise, shared) = (laplacian(rows * columns, 1.0, 1), laplacian(rows * columns, 2.0, 2));
    let weight = |i: usize| {
        let scale = (1 + i / columns % 4) * (1 + i % columns / 9 % 3);
        (noise[i] + shared[i / 9]) * scale as f32 + 2.0 * shared[i % columns]
    };
    let mut values: Vec<_> = (0..rows * columns).map(weight).collect();
    (values[5], values[rows * columns - 20]) = (0.0, 500.0);
    values
}

fn with_factors(rows: usize, columns: usize, settings: Settings) -> Settings {
    let factors = |len| Some((0..len).map(|i| 2_f32.powi(i as i32 % 5 - 3)).collect());
    Settings { row_factors: factors(rows), column_factors: factors(columns), ..settings }
}

fn squared_error(values: &[f32], restored: &[f32]) -> f64 {
    values.iter().zip(restored).map(|(a, b)| f64::from(a - b).powi(2)).sum()
}

#[test]
fn each_weight_gets_the_step_of_its_row_and_column() {
    for (rows, columns) in [(100, 9), (3, 1000), (70, 70), (300, 1)] {
        let values = laplacian(rows * columns, 20.0, 3);
        let settings =
            with_factors(rows, columns, Settings { trellis: false, ..Settings::new(0.5) });
        let coded = same_on_every_back_end(|| Coded::new(&values, columns, &settings));
        let restored = same_on_every_back_end(|| coded.decode().unwrap());
        for (i, (value, restored)) in values.iter().zip(restored).enumerate() {
            let step = 0.5 * 2_f32.powi((i / columns % 5 + i % columns % 5) as i32 - 6);
            assert_eq!(restored, (value / step).round_ties_even() * step);
        }
    }
}

#[test]
fn bad_settings_are_refused() {
    let wrong_count = Settings { row_factors: Some([1.0; 3].into()), ..Settings::new(1.0) };
    let negative = Settings { column_factors: Some([-1.0; 4].into()), ..Settings::new(1.0) };
    for settings in [Settings::new(0.0), Settings::new(f64::NAN), wrong_count, negative] {
        assert!(with_input(&[1.0; 8], 4, |input| fit(input, &settings).is_err()));
    }
}

#[test]
fn size_and_error_are_predicted_and_reported() {
    let (rows, columns) = (400, 288);
    // Without the trellis the means would stay in, and no one bell would fit all columns.
    for (trellis, values) in
        [(true, weights(rows, columns)), (false, laplacian(rows * columns, 5.0, 3))]
    {
        let plain = Settings { trellis, ..Settings::new(1.0) };
        for settings in [plain.clone(), with_factors(rows, columns, plain)] {
            let estimator =
                with_input(&values, columns, |input| Estimator::new(input, &settings)).unwrap();
            for step in [0.02, 0.1, 0.4] {
                let coded = same_on_every_back_end(|| {
                    Coded::new(&values, columns, &Settings { step, ..settings.clone() })
                });
                let noise = squared_error(&values, &coded.decode().unwrap());
                let bits =
                    8.0 * (coded.head.len() + coded.chunk.len()) as f64 / values.len() as f64;
                let estimate = estimator.at(step);
                assert!((estimate.bits - bits).abs() < 0.1, "{estimate:?} {bits}");
                let ratios =
                    [estimate.mse * values.len() as f64 / noise, coded.distortion.noise / noise];
                assert!(ratios.iter().all(|ratio| (0.85..1.15).contains(ratio)), "{ratios:?}");
            }
        }
    }
}

#[test]
fn damage_gives_an_error_or_what_the_reference_decoder_gives() {
    let mut rng = StdRng::seed_from_u64(4);
    for (rows, columns, trellis, entropy) in [
        (40, 27, true, Coder::Rans),
        (40, 27, true, Coder::Cabac),
        (9, 18, false, Coder::Rans),
        (300, 63, true, Coder::Rans),
    ] {
        let settings =
            with_factors(rows, columns, Settings { trellis, entropy, ..Settings::new(4.0) });
        let coded = Coded::new(&weights(rows, columns), columns, &settings);
        let (mut refused, mut accepted) = (0, 0);
        for round in 0..400_000 / (rows * columns).max(500) {
            let mut damaged = coded.clone();
            let bytes = if round % 3 == 0 { &mut damaged.head } else { &mut damaged.chunk };
            // Half of the damage goes to the start, where the tables are.
            let at =
                rng.random_range(0..bytes.len().min(if round % 2 == 0 { 80 } else { usize::MAX }));
            match round % 7 {
                0 => bytes.truncate(at),
                1 => rng.fill(&mut bytes[at..]),
                2 => bytes[at..].fill(0),
                _ => bytes[at] ^= 1 << rng.random_range(0..8),
            }
            match same_on_every_back_end(|| damaged.decode().ok()) {
                Some(_) => accepted += 1,
                None => refused += 1,
            }
        }
        assert!(refused > 0 && accepted > 0, "{refused} {accepted}");
    }
}
