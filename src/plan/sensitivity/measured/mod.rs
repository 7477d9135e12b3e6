//! Sensitivities that were measured by running the model.

mod file;

use std::sync::Arc;

use self::file::{Calibration, Entry, fault};
use super::Sensitivity;
use crate::codec::{Correlations, Importance};
use crate::delta::Matcher;
use crate::plan::items::{Item, Profile};
use crate::plan::kind::Kind;
use crate::tensor::convert::widen;
use crate::tensor::manifest::Part;
use crate::tensor::statistics::{energy, median};
use crate::threads::parallel;
use crate::{Checkpoint, Dtype, Progress, Result};

/// Values whose cosine with the measured ones is less than this are those of another model.
const RELATED: f64 = 0.5;
/// How far a row or column may lie below and above the median one: 5 and 16 bits. Feedback moves
/// errors into the columns that matter least, so a figure near zero would let them grow without end.
const DEEPEST: f32 = 10.0;
const HIGHEST: f32 = 32.0;

pub(super) struct Measured<'a> {
    weights: Vec<Option<Weight<'a>>>,
    /// The mean of their `sensitivity`, over all values.
    centre: f64,
}

struct Weight<'a> {
    item: &'a Item<'a>,
    entry: Entry<'a>,
    magnitude: f64,
    /// Of the whole tensor, without feedback.
    sensitivity: f64,
}

impl<'a> Measured<'a> {
    /// Refuses the calibration of another model.
    pub fn new(
        items: &'a [Item<'a>],
        kinds: &[Kind],
        calibration: &'a Checkpoint<'a>,
        progress: &Progress,
    ) -> Result<Self> {
        let (matcher, calibration) = (Matcher::new(calibration), Calibration::new(calibration)?);
        let weights = parallel::map(items.iter().collect(), |item| {
            for (file, part) in item.parts.iter().filter(|(_, part)| part.dtype.is_float()) {
                let columns = Part::tensor(format!("{}/columns", part.name), Dtype::F32, vec![1]);
                if let Some(found) = matcher.find(file, &columns)
                    && let entry = calibration.entry(&found.part.name)?
                    && describes(entry, item, progress)?
                {
                    return Weight::new(item, entry, progress);
                }
            }
            Ok(None)
        })?;

        let used = || weights.iter().zip(kinds).filter(|(_, kind)| **kind == Kind::Weight);
        let found = weights.iter().flatten().count();
        if 2 * found < calibration.len().min(used().count()).max(1) {
            return Err(fault(format!(
                "it was made for another model, {:?}. Of the {} weights that it lists, {found} are \
                 here with the same name and shape and with similar values",
                calibration.model(),
                calibration.len(),
            )));
        }
        let (mut sum, mut count) = (0.0, 0.0);
        for weight in used().filter_map(|(weight, _)| weight.as_ref()) {
            sum += weight.sensitivity * weight.item.layout.len as f64;
            count += weight.item.layout.len as f64;
        }
        Ok(Self { weights, centre: sum / count.max(1.0) })
    }

    pub fn has(&self, id: usize) -> bool {
        self.weights[id].is_some()
    }

    /// For steps. Where there is feedback, a column counts for what it cannot pass on.
    pub fn sensitivity(&self, id: usize) -> Result<Option<Sensitivity>> {
        let Some(weight) = &self.weights[id] else { return Ok(None) };
        let [rows, mut columns] = weight.lines()?.map(|lines| lines.relative);
        let deviations = columns.iter().map(|column| libm::exp2f(0.5 * column)).collect();
        let factor = weight.entry.correlations.map(|factor| factor.values()).transpose()?;
        let (shape, layout) = (&weight.item.part().shape, weight.item.layout);
        let correlations =
            factor.and_then(|factor| Correlations::new(shape, layout, deviations, factor));
        let mut uncancelled = 0.0;
        if let Some(correlations) = &correlations {
            let remaining = Lines::new(&correlations.remaining());
            columns.iter_mut().zip(remaining.relative).for_each(|(sum, term)| *sum += term);
            uncancelled = remaining.mean;
        }
        Ok(Some(Sensitivity {
            magnitude: weight.magnitude,
            tensor: weight.sensitivity - self.centre + uncancelled,
            uncancelled,
            rows,
            columns,
            correlations: correlations.map(Arc::new),
            ..Sensitivity::default()
        }))
    }

    /// For a codec without feedback.
    pub fn importance(&self, id: usize) -> Result<Option<Importance>> {
        let Some(weight) = &self.weights[id] else { return Ok(None) };
        let [rows, columns] =
            weight.lines()?.map(|lines| lines.relative.into_iter().map(libm::exp2f).collect());
        Ok(Some(Importance { rows, columns }))
    }
}

/// Whether `entry` was measured on this item, or on one from which it was trained.
fn describes(entry: Entry<'_>, item: &Item<'_>, progress: &Progress) -> Result<bool> {
    let row_len = item.layout.row_len;
    if entry.columns.part.len() != row_len {
        return Ok(false);
    }
    let Some(sample) = entry.sample else { return Ok(true) };
    // Rows that were added to a vocabulary are an item of their own, with no sample.
    let Some(start) = (entry.rows.part.len() / 2 * row_len).checked_sub(item.start) else {
        return Ok(true);
    };
    if start >= item.layout.len {
        return Ok(false);
    }
    let view = item.floats(false);
    let input = view.input(progress);
    let own = widen(input.layout.dtype, &input.read(start..start + sample.part.len())?);
    let sample = sample.values()?;
    let product: f64 = own.iter().zip(&sample).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
    Ok(product >= RELATED * (energy(&own) * energy(&sample)).sqrt())
}

impl<'a> Weight<'a> {
    /// `None` if no input reached it, or its values are all zeros or not finite.
    fn new(item: &'a Item<'a>, entry: Entry<'a>, progress: &Progress) -> Result<Option<Self>> {
        let magnitude = Profile::glance(&item.floats(false).input(progress))?.magnitude;
        let weight = Self { item, entry, magnitude, sensitivity: 0.0 };
        let [rows, columns] = weight.lines()?;
        let sensitivity = rows.mean + columns.mean + 2.0 * libm::log2(magnitude);
        Ok(sensitivity.is_finite().then_some(Self { sensitivity, ..weight }))
    }

    /// The rows and the columns. Rows that the measured model did not have count as usual ones.
    fn lines(&self) -> Result<[Lines; 2]> {
        let (layout, start) = (self.item.layout, self.item.start);
        let mut rows = Lines::new(&self.entry.rows.sensitivities()?);
        rows.relative.resize(((start + layout.len) / layout.row_len) as usize, 0.0);
        rows.relative.drain(..(start / layout.row_len) as usize);
        Ok([rows, Lines::new(&self.entry.columns.sensitivities()?)])
    }
}

/// The base-2 logarithms of some sensitivities.
struct Lines {
    mean: f64,
    /// Less the mean. A line that no input reached may matter to other inputs, and so has 0.
    relative: Vec<f32>,
}

impl Lines {
    fn new(sensitivities: &[f32]) -> Self {
        let logarithms: Vec<_> = sensitivities.iter().copied().map(libm::log2f).collect();
        let mut reached: Vec<_> = logarithms.iter().copied().filter(|it| it.is_finite()).collect();
        let middle = median(&mut reached, f32::total_cmp).unwrap_or_default();
        let bounded = |line: f32| line.clamp(middle - DEEPEST, middle + HIGHEST);
        let sum: f64 = reached.iter().map(|&line| f64::from(bounded(line))).sum();
        let mean = sum / reached.len() as f64;
        let relative = |line: f32| if line.is_finite() { bounded(line) - mean as f32 } else { 0.0 };
        Self { mean, relative: logarithms.into_iter().map(relative).collect() }
    }
}
