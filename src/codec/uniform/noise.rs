//! The error that a stream's steps imply.

use super::head::Head;
use super::logarithms::Logarithms;
use crate::Result;
use crate::common::source::Noise;
use crate::tensor::Layout;

/// The root of the mean squared error, in steps.
pub(crate) fn error_per_step(trellis: bool) -> f64 {
    if trellis { 0.5 } else { 12_f64.sqrt().recip() }
}

pub(crate) fn noise(head: &[u8], layout: Layout) -> Result<Noise> {
    let (head, _) = Head::read(head, layout)?;
    let factors = |logarithms: Option<Logarithms>| {
        logarithms.map_or_else(Vec::new, |all| all.powers(|power| power as f32).collect())
    };
    Ok(Noise {
        deviation: f64::from(head.step) * error_per_step(head.trellis),
        rows: factors(head.row_factors),
        columns: factors(head.column_factors),
    })
}
