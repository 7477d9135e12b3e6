//! The bulk of a tensor: its values without those that lie far outside the rest.
//!
//! A few large values can hold nearly all of a tensor's energy, and so hide any damage to the others
//! from its SQNR. They cannot hide it from the SQNR of the bulk.

use super::manifest::{FileEntry, Part};
use super::shape::matrix;
use super::statistics::{median, quantile};

/// The distance from the centre within which this share of the values lies sets the bulk's radius.
const INNER_SHARE: f64 = 0.4;
/// For a Gaussian, the radius comes to four deviations.
const RADIUS: f32 = 7.6;
/// An eighth of a tensor's values may be giants without moving this quantile of the magnitudes.
pub(crate) const ORDINARY_SHARE: f64 = 0.875;
/// In a convolution, values under this share of that quantile count as those of dead channels.
const DEAD: f32 = 1.0 / 256.0;

/// The tensor whose bulk has the lowest SQNR.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct WorstTensor {
    /// The path of its file within the checkpoint.
    pub file: String,
    /// Its name.
    pub name: String,
    /// The SQNR of its values about their median, without zeros and those that lie far outside.
    pub bulk_sqnr_db: f64,
}

impl WorstTensor {
    pub(crate) fn new((file, part): (&FileEntry, &Part), bulk_sqnr_db: f64) -> Self {
        let file = String::from_utf8_lossy(&file.path).into_owned();
        Self { file, name: part.name.clone(), bulk_sqnr_db }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Bulk {
    centre: f32,
    radius: f32,
    /// Magnitudes up to this are left out.
    negligible: f32,
}

impl Bulk {
    /// From a sample of the part's values. Zeros and dead channels are no part of it.
    pub fn of(part: &Part, sample: impl Iterator<Item = f32>) -> Self {
        let mut values: Vec<_> =
            sample.filter(|value| value.is_finite() && *value != 0.0).collect();
        let mut negligible = 0.0;
        if part.shape.len() > 2 && matrix(part).is_none() {
            let ordinary =
                quantile(&mut values, ORDINARY_SHARE, |a, b| a.abs().total_cmp(&b.abs()));
            negligible = DEAD * ordinary.unwrap_or_default().abs();
            values.retain(|value| value.abs() > negligible);
        }
        let centre = median(&mut values, f32::total_cmp).unwrap_or_default();
        values.iter_mut().for_each(|value| *value = (*value - centre).abs());
        match quantile(&mut values, INNER_SHARE, f32::total_cmp) {
            Some(inner) if inner > 0.0 => Self { centre, radius: RADIUS * inner, negligible },
            // Most values are the same, so the spread is that of the others.
            _ => Self { centre: 0.0, radius: f32::INFINITY, negligible },
        }
    }

    /// A value's distance from the centre, if it belongs to the bulk.
    #[inline(always)]
    pub fn distance(self, value: f64) -> Option<f64> {
        let distance = (value - f64::from(self.centre)).abs();
        ((value.abs() > f64::from(self.negligible)) & (distance <= f64::from(self.radius)))
            .then_some(distance)
    }
}
