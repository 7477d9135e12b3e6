//! Fitting the head to a tensor: its columns' scales, and the transforms that pay for themselves.

mod means;
mod sample;
mod sums;

use sample::Sample;
pub(super) use sample::spread;
use sums::ColumnSums;

use super::Settings;
use super::classes::NEGLIGIBLE;
use super::encode::UniformEncoder;
use super::feedback::Feedback;
use super::head::{Head, has_columns};
use super::logarithms::Logarithms;
use crate::codec::{EncodeError, Input};
use crate::entropy::math::{EIGHTHS, log2};
use crate::tensor::Layout;
use crate::{Coder, Error, Result};

/// Columns are judged on at most this many rows.
const SAMPLE_ROWS: u64 = 512;
/// The variance of a scale that is measured on one value, in squared eighths of an octave. On more
/// values it falls in proportion.
const SCALE_VARIANCE: f64 = 90.0;
/// An adaptive coder finds the rest of what the columns' scales save by itself.
const ADAPTIVE_GAIN: f64 = 0.5;

pub(crate) fn fit(input: &Input<'_>, settings: &Settings) -> Result<UniformEncoder, EncodeError> {
    let mut encoder = fit_on(input, settings, SAMPLE_ROWS)?;
    let feedback = |of| Feedback::new(of, input.layout, &encoder.transform);
    encoder.feedback = settings.correlations.as_deref().map(feedback);
    Ok(encoder)
}

pub(super) fn fit_on(
    input: &Input<'_>,
    settings: &Settings,
    most_rows: u64,
) -> Result<UniformEncoder, EncodeError> {
    let layout = input.layout;
    let mut head = plain_head(layout, settings)?;
    if has_columns(layout) {
        let sample = Sample::read(input, most_rows)?;
        let may_transform = settings.correlations.as_ref().is_none_or(|known| known.of_kernels);
        head.kernels = head.trellis && may_transform && sample.kernels_pay(&head);
        let mut sums = ColumnSums::new(&sample, &head)?;
        if head.trellis
            && let Some(means) = means::fit(&sample, &head, &sums)
        {
            head.means = Some(means);
            sums = ColumnSums::new(&sample, &head)?;
        }
        head.column_scales = column_scales(&sample, &sums, head.coder);
    }
    let mut encoder = UniformEncoder::new(head, layout);
    // The transform keeps the step that it was made with.
    encoder.head.step = (encoder.head.step * settings.gain as f32).min(f32::MAX);
    Ok(encoder)
}

/// The columns' scales, if they save more bits than they cost.
fn column_scales(sample: &Sample<'_>, sums: &ColumnSums, coder: Coder) -> Option<Logarithms> {
    let scale = |sum: &f32| EIGHTHS * log2(f64::from(*sum) / sample.rows as f64 + NEGLIGIBLE);
    let rows = sample.layout.len / sample.layout.row_len;
    // A column's weights whose cost depends on its scale: in the sample, and in the tensor.
    let sampled = sums.active_rows + 1.0;
    let active = sampled * rows as f64 / sample.rows as f64;
    let noise = SCALE_VARIANCE * (1.0 / sampled - 1.0 / active);
    let served = if coder == Coder::Cabac { active * ADAPTIVE_GAIN } else { active };
    Logarithms::scales(sums.magnitudes.iter().map(scale).collect(), served as u64, noise).1
}

/// The head that `settings` alone call for.
fn plain_head(layout: Layout, settings: &Settings) -> Result<Head> {
    let Settings { step, trellis, entropy: coder, .. } = *settings;
    if !(step > 0.0 && step.is_finite()) {
        return Err(Error::InvalidArgument(format!(
            "the step must be positive and finite, not {step}"
        )));
    }
    let logarithms = |factors: Option<&[f32]>, count: u64| match factors {
        None => Ok(None),
        Some(all) if all.len() as u64 == count && all.iter().all(|f| *f > 0.0 && f.is_finite()) => {
            let eighths: Vec<_> = all.iter().map(|&factor| EIGHTHS * log2(factor.into())).collect();
            Ok(Some(Logarithms::factors(&eighths, layout.len / count)))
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
        row_factors: logarithms(settings.row_factors.as_deref(), layout.len / layout.row_len)?,
        column_factors: logarithms(settings.column_factors.as_deref(), layout.row_len)?,
        column_scales: None,
        means: None,
    })
}
