//! Reading the calibration file, which `docs/calibration.md` specifies.

use std::collections::{BTreeMap, HashMap};

use crate::common::source::Source;
use crate::formats::File;
use crate::tensor::convert::widen;
use crate::tensor::manifest::Part;
use crate::{Checkpoint, Error, Result};

const FORMAT: &str = "dusq-calibration-1";
/// Feedback takes time in proportion to the rank.
const LARGEST_RANK: u64 = 512;

pub(super) struct Calibration<'a> {
    checkpoint: &'a Checkpoint<'a>,
    notes: BTreeMap<String, String>,
    ids: HashMap<&'a str, usize>,
}

/// One weight's tensors, whose dtypes and shapes have been checked.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub rows: Stored<'a>,
    pub columns: Stored<'a>,
    pub correlations: Option<Stored<'a>>,
    pub sample: Option<Stored<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub part: &'a Part,
    source: &'a dyn Source,
}

impl<'a> Calibration<'a> {
    pub fn new(checkpoint: &'a Checkpoint<'a>) -> Result<Self> {
        let notes = checkpoint.files().first().map(File::notes).transpose()?.flatten();
        let notes = notes.unwrap_or_default();
        match notes.get("format") {
            Some(format) if format == FORMAT => {}
            Some(format) if format.starts_with("dusq-calibration") => {
                return Err(fault(format!("its format, {format:?}, needs a newer dusq")));
            }
            _ => return Err(fault("it is no calibration file; `dusq calibrate` makes one".into())),
        }
        let ids = checkpoint.manifest.tensors().map(|(id, _, part)| (&*part.name, id)).collect();
        Ok(Self { checkpoint, notes, ids })
    }

    /// The model that was measured.
    pub fn model(&self) -> &str {
        self.notes.get("model").map_or("", String::as_str)
    }

    /// The number of weights that it lists.
    pub fn len(&self) -> usize {
        self.ids.keys().filter(|name| name.ends_with("/columns")).count()
    }

    /// The entry that has the tensor named `columns`.
    pub fn entry(&self, columns: &str) -> Result<Entry<'a>> {
        let weight = columns.strip_suffix("/columns").unwrap_or(columns);
        let vector = |what| self.stored(weight, what, |shape| matches!(*shape, [len] if len > 0));
        let required =
            |what| vector(what)?.ok_or_else(|| fault(format!("it has no {what} for {weight:?}")));
        let (rows, columns) = (required("rows")?, required("columns")?);
        let fits = |shape: &[u64]| match *shape {
            [len, rank] => len == columns.part.len() && rank <= LARGEST_RANK,
            _ => false,
        };
        let correlations = self.stored(weight, "correlations", fits)?;
        let sample = self.stored(
            weight,
            "sample",
            |shape| matches!(*shape, [len] if len <= columns.part.len()),
        )?;
        Ok(Entry { rows, columns, correlations, sample })
    }

    fn stored(
        &self,
        weight: &str,
        what: &str,
        fits: impl Fn(&[u64]) -> bool,
    ) -> Result<Option<Stored<'a>>> {
        let name = format!("{weight}/{what}");
        // Weights with the same inputs share a tensor, to which the metadata points.
        let name = self.notes.get(&name).unwrap_or(&name);
        let Some(&id) = self.ids.get(&**name) else { return Ok(None) };
        let part = &self.checkpoint.manifest.parts[id];
        if !part.dtype.is_float() || !fits(&part.shape) {
            return Err(fault(format!("{name:?} cannot be {} {:?}", part.dtype, part.shape)));
        }
        Ok(Some(Stored { part, source: &*self.checkpoint.sources[id] }))
    }
}

impl Stored<'_> {
    pub fn values(&self) -> Result<Vec<f32>> {
        self.values_that(f32::is_finite, "are not finite")
    }

    pub fn sensitivities(&self) -> Result<Vec<f32>> {
        self.values_that(|value| value.is_finite() && value >= 0.0, "are negative or not finite")
    }

    fn values_that(&self, is_sound: impl Fn(f32) -> bool, otherwise: &str) -> Result<Vec<f32>> {
        let values = widen(self.part.dtype, &self.source.read(0..self.source.len())?);
        if !values.iter().fold(true, |all, &value| all & is_sound(value)) {
            return Err(fault(format!("{:?} has values that {otherwise}", self.part.name)));
        }
        Ok(values)
    }
}

pub(super) fn fault(reason: String) -> Error {
    Error::InvalidArgument(format!("the file given as `calibration` cannot be used: {reason}"))
}
