//! What each tensor gets: a codec, its precision, and whether it is a difference from the base.
//!
//! The plan answers three questions, each in its own folder: what a tensor is (`kind`), how much
//! an error in it matters (`sensitivity`), and which `steps` follow from that at a given level.
//! `size` predicts what any level costs. The plan writes nothing.
//!
//! A [`Plan`] holds little for each tensor. Steps for rows and columns are worked out when the
//! driver asks for a tensor's [`Choice`], just before it is encoded.

mod delta;
pub(crate) mod items;
mod kind;
mod moments;
mod requests;
mod sensitivity;
mod size;
mod steps;

pub(crate) use kind::Kind;
#[cfg(feature = "cli")]
pub(crate) use kind::in_model as kinds;
pub(crate) use size::{Forecast, Sizes, solve};

use self::items::Item;
use self::sensitivity::Sensitivities;
use self::size::Trial;
use self::steps::{Steps, bias, sqnr};
use crate::codec::{Method, Stepping};
use crate::options::{Checked, Coding, Goal, Request};
use crate::{Checkpoint, Progress, Result};

/// A *level* sets all steps at once. It is the bits a weight that a Gaussian tensor of average
/// sensitivity gets.
pub(crate) const DEFAULT_LEVEL: f64 = 6.75;
/// At this level every weight becomes zero.
pub(crate) const COARSEST_LEVEL: f64 = -24.0;
/// At this level every tensor is exact.
pub(crate) const FINEST_LEVEL: f64 = 40.0;

/// What the plan gives an item.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub method: Method,
    /// Whether its difference from the base is coded. Only an item with a base may say so.
    pub delta: bool,
}

pub(crate) struct Plan<'a> {
    items: &'a [Item<'a>],
    kinds: Vec<Kind>,
    entries: Vec<Entry<'a>>,
    sensitivities: Sensitivities<'a>,
    progress: &'a Progress,
}

struct Entry<'a> {
    request: Request,
    trial: Trial<'a>,
}

impl<'a> Plan<'a> {
    /// `base` is the base's name, if there is one.
    pub fn new(
        items: &'a [Item<'a>],
        options: &Checked<'a>,
        base: Option<&str>,
        calibration: Option<&'a Checkpoint<'a>>,
    ) -> Result<Self> {
        let progress = &options.given.progress;
        let kinds = kind::classify(items, options)?;
        let mut requests = requests::assign(items, &kinds, options)?;
        let deltas = delta::decide(items, &kinds, (options, base), &mut requests)?;

        // A fixed method has no use for sensitivities, except to choose a delta's gain.
        let is_planned = requests.iter().any(|request| matches!(request, Request::Planned(..)));
        let in_network = !kind::is_lone(items) && (is_planned || deltas.contains(&true));
        let sensitivities = Sensitivities::new(items, &kinds, in_network, calibration, progress)?;
        let entries = items.iter().zip(requests).zip(deltas).map(|((item, request), delta)| {
            Entry { request, trial: Trial::new(item, delta, progress) }
        });
        Ok(Self { items, kinds, entries: entries.collect(), sensitivities, progress })
    }

    /// What item `id` gets. `level` is for those that share a size.
    pub fn choice(&self, id: usize, level: f64) -> Result<Choice> {
        let Entry { ref request, trial: ref trial @ Trial { item, delta, .. } } = self.entries[id];
        if self.is_settled(id)? {
            return Ok(self.exact_choice(id));
        }
        if let (Kind::Moment(moment), &Request::Planned(goal, coding)) = (self.kinds[id], request) {
            return Ok(Choice { method: moments::method(trial, moment, goal, coding)?, delta });
        }
        if delta
            && (request.is_coarse() || request.is_default())
            && let Some(stepping) = steps::frozen(item, self.progress)?
            // The default promises its own precision, which a coarser base does not have.
            && (request.is_coarse() || self.own_steps(id)?.allow(item.power(true, self.progress)?))
        {
            return Ok(Choice { method: stepping.into(), delta });
        }
        let method = match *request {
            Request::Fixed(ref method) if trial.exact_beats(method)? => Method::EXACT,
            Request::Fixed(ref method) if delta && method.is_coarse() => {
                method.clone().with_gain(bias::coarse_gain(self.sensitivities.is_delicate(id)))
            }
            Request::Fixed(ref method) => {
                method.clone().weighted(|| self.sensitivities.importance(id))?
            }
            Request::Planned(goal, coding) => {
                self.stepping(id, goal, coding, level)?.map_or(Method::EXACT, Method::from)
            }
        };
        Ok(Choice { method, delta })
    }

    /// Whether item `id` is an optimizer's moment, whose error says nothing of the model's.
    pub fn is_moment(&self, id: usize) -> bool {
        matches!(self.kinds[id], Kind::Moment(_))
    }

    /// What item `id` gets if its codec finds the values unfit.
    pub fn exact_choice(&self, id: usize) -> Choice {
        Choice { method: Method::EXACT, delta: self.entries[id].trial.delta }
    }

    /// Whether the item is exact at any level: as asked, as constant or unchanged and so free, or
    /// as quantized already.
    fn is_settled(&self, id: usize) -> Result<bool> {
        let Entry { request, trial } = &self.entries[id];
        Ok(request.is_exact()
            || trial.bits().input(self.progress).is_constant()?
            || request.is_default() && trial.on_grid()?.is_some())
    }

    /// The steps that meet `goal`, or `None` where exact storage is no larger or is the only way.
    fn stepping(
        &self,
        id: usize,
        goal: Goal,
        coding: Coding,
        level: f64,
    ) -> Result<Option<Stepping>> {
        let trial = &self.entries[id].trial;
        let level = match goal {
            Goal::Sqnr(floor) => return sqnr::stepping(trial, coding, floor),
            Goal::Default => DEFAULT_LEVEL,
            Goal::ShareOfSize => level,
            Goal::Bits(bits) => self.level_for_bits(id, coding, bits)?,
        };
        let Some(steps) = self.steps(id)? else { return Ok(None) };
        let Some(bits) = steps.rough_bits(level) else { return Ok(None) };
        let mut stepping = steps.at(coding, level);
        // Outside a network, the least error is all that can be aimed at.
        if self.sensitivities.is_in_network(id) {
            let is_measured = self.sensitivities.is_measured(id);
            stepping.gain = steps.gain(trial, &stepping, bits, is_measured)?;
        }
        Ok((!trial.exact_is_smaller(&stepping, bits)?).then_some(stepping))
    }

    /// The steps that item `id` would have without a base.
    fn own_steps(&self, id: usize) -> Result<Steps> {
        self.sensitivities.of(id).map(Steps::new)
    }

    /// `None` if the values are not finite, or no steps would keep them as asked.
    fn steps(&self, id: usize) -> Result<Option<Steps>> {
        let Entry { ref request, trial: Trial { item, delta, .. } } = self.entries[id];
        let mut steps = self.own_steps(id)?;
        if delta {
            steps = steps.for_difference(item, self.progress)?;
        }
        match *request {
            _ if !steps.is_usable() => Ok(None),
            // The floor guards against wrong guesses.
            Request::Planned(Goal::Default, coding) if !self.sensitivities.is_measured(id) => {
                steps.floored(item, coding, self.progress)
            }
            _ => Ok(Some(steps)),
        }
    }
}
