//! How much an error in each weight matters.
//!
//! A *sensitivity* is the base-2 logarithm of the damage that a squared error does, where errors are
//! taken relative to the tensor's magnitude. Two more of it earn a weight one more bit.

mod guess;
mod measured;

use std::sync::Arc;

use self::guess::Place;
use self::measured::Measured;
use super::items::{Item, Profile};
use super::kind::Kind;
use crate::codec::{Correlations, Importance};
use crate::{Checkpoint, Progress, Result};

/// A weight's sensitivity is the sum of its tensor's, its row's and its column's.
#[derive(Default)]
pub(super) struct Sensitivity {
    /// The typical magnitude of the weights. It is not finite if one of them is not.
    pub magnitude: f64,
    /// Zero is the mean over the model's weights.
    pub tensor: f64,
    /// Empty if all rows are alike.
    pub rows: Vec<f32>,
    /// Likewise.
    pub columns: Vec<f32>,
    /// The rows, and the columns, that are channels which the model has stopped using. In order.
    pub dead: [Vec<usize>; 2],
    /// The columns' sensitivities hold only if errors are fed back along these.
    pub correlations: Option<Arc<Correlations>>,
    /// The base-2 logarithm of the share of the damage that this feedback leaves.
    pub uncancelled: f64,
}

/// Where each item's [`Sensitivity`] comes from.
pub(super) struct Sensitivities<'a> {
    items: &'a [Item<'a>],
    /// `None` for what is no weight of a network.
    places: Vec<Option<Place>>,
    /// It takes the place of the guess wherever it has a figure.
    measured: Option<Measured<'a>>,
    progress: &'a Progress,
}

impl<'a> Sensitivities<'a> {
    /// Unless the items are `in_network`, all their values matter alike.
    pub fn new(
        items: &'a [Item<'a>],
        kinds: &[Kind],
        in_network: bool,
        calibration: Option<&'a Checkpoint<'a>>,
        progress: &'a Progress,
    ) -> Result<Self> {
        let places = if in_network { guess::places(items, kinds) } else { vec![None; items.len()] };
        let measured = calibration.map(|file| Measured::new(items, kinds, file, progress));
        Ok(Self { items, places, measured: measured.transpose()?, progress })
    }

    /// Whether item `id` is a weight of a network.
    pub fn is_in_network(&self, id: usize) -> bool {
        self.places[id].is_some() || self.is_measured(id)
    }

    pub fn is_measured(&self, id: usize) -> bool {
        self.measured.as_ref().is_some_and(|measured| measured.has(id))
    }

    /// How much each of item `id`'s errors counts, if that was measured.
    pub fn importance(&self, id: usize) -> Result<Option<Importance>> {
        self.measured.as_ref().map_or(Ok(None), |measured| measured.importance(id))
    }

    /// Whether noise in item `id` does much more damage than usual, or may do so. It reads no values.
    pub fn is_delicate(&self, id: usize) -> bool {
        self.places[id].is_none_or(Place::is_delicate)
    }

    /// The sensitivity of item `id`. It may read all of the item.
    pub fn of(&self, id: usize) -> Result<Sensitivity> {
        if let Some(measured) = &self.measured
            && let Some(mut sensitivity) = measured.sensitivity(id)?
        {
            if let Some(place) = self.places[id] {
                let (rows, item) = (&mut sensitivity.rows, &self.items[id]);
                guess::guard_faint_rows(rows, item, place, self.progress)?;
            }
            return Ok(sensitivity);
        }
        if let Some(place) = self.places[id] {
            return guess::sensitivity(self.items, id, place, self.progress);
        }
        let profile = Profile::glance(&self.items[id].floats(false).input(self.progress))?;
        Ok(Sensitivity { magnitude: profile.magnitude, ..Sensitivity::default() })
    }
}
