//! What each tensor gets: a codec, its precision, and whether it is a difference from the base.
//!
//! A [`Plan`] holds little for each tensor. Steps for rows and columns are worked out when the
//! driver asks for a tensor's [`Choice`], just before it is encoded.

mod bias;
mod delta;
mod exact;
mod forecast;
mod network;
mod norms;
mod profile;
mod request;
mod role;
mod rules;
mod schedule;
mod size;
mod sqnr;
mod steps;
mod trial;

#[cfg(feature = "cli")]
pub(crate) use exact::is_weight;
pub(crate) use forecast::Forecast;
pub use rules::Rule;
pub(crate) use schedule::Schedule;
pub(crate) use size::limit;

use self::network::Place;
use self::request::{Coding, Goal, Request};
use self::steps::Steps;
use self::trial::Trial;
use crate::codec::{Method, uniform};
use crate::driver::Item;
use crate::threads::parallel;
use crate::{Codec, Options, Progress, Result};

/// A *level* sets all steps at once. It is the bits a weight that a Gaussian tensor of average
/// sensitivity gets.
const DEFAULT_LEVEL: f64 = 6.75;

/// What the plan gives an item.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choice {
    pub method: Method,
    /// Whether its difference from the base is coded. Only an item with a base may say so.
    pub delta: bool,
}

pub(crate) struct Plan<'a> {
    items: &'a [Item<'a>],
    entries: Vec<Entry<'a>>,
    progress: &'a Progress,
}

struct Entry<'a> {
    request: Request,
    trial: Trial<'a>,
    /// `None` unless it is a weight of a model, which has planned steps or a base.
    place: Option<Place>,
}

/// Refuses options that are out of range or contradict each other, before any file is opened.
pub(crate) fn check(options: &Options) -> Result<()> {
    Request::of(options).map(drop)
}

impl<'a> Plan<'a> {
    pub fn new(items: &'a [Item<'a>], options: &'a Options) -> Result<Self> {
        let (request, progress) = (Request::of(options)?, &options.progress);
        let tensors = items.iter().filter(|item| item.part().is_tensor && item.start == 0);
        let lone = tensors.map(|item| item.parts.len()).sum::<usize>() == 1;
        let asked =
            options.codec.is_some() || !matches!(request, Request::Planned(Goal::Default, _));
        let unused = request.is_lossless() && options.rule.is_empty() && options.base.is_empty();
        let is_weight = parallel::map(items.iter().collect(), |item| match (lone, asked) {
            _ if unused => Ok(false),
            (true, true) => Ok(item.layout.dtype.is_float()),
            (true, false) => exact::is_centred(item, progress),
            (false, _) => exact::is_weight(item, progress),
        })?;

        let lossless = Request::Fixed(Method::Lossless);
        let mut requests: Vec<_> =
            is_weight.iter().map(|&yes| if yes { &request } else { &lossless }.clone()).collect();
        rules::apply(items, &is_weight, options, &mut requests)?;
        let deltas = delta::decide(items, &is_weight, options, &mut requests)?;
        items.iter().zip(&requests).try_for_each(|(item, request)| exact::allows(item, request))?;
        let planned = requests.iter().any(|one| matches!(one, Request::Planned(..)));
        let mut places = (!lone && (planned || deltas.contains(&true)))
            .then(|| network::places(items, &is_weight).into_iter());

        let entries =
            items.iter().zip(requests).zip(deltas).map(|((item, request), delta)| Entry {
                request,
                trial: Trial::new(item, delta, progress),
                place: places.as_mut().and_then(Iterator::next).flatten(),
            });
        Ok(Self { items, entries: entries.collect(), progress })
    }

    /// What item `id` gets. `level` is for those that share a size.
    pub fn choice(&self, id: usize, level: f64) -> Result<Choice> {
        let Entry { ref request, trial: Trial { delta, .. }, place } = self.entries[id];
        if self.is_settled(id)? {
            return Ok(self.exact_choice(id));
        }
        if delta
            && matches!(
                request,
                Request::Fixed(Method::Dual(_)) | Request::Planned(Goal::Default, _)
            )
            && let Some(settings) =
                delta::frozen(&self.items[id], || self.own_steps(id), self.progress)?
        {
            return Ok(Choice { method: Method::Uniform(settings), delta });
        }
        let method = match *request {
            Request::Fixed(Method::Dual(mut settings)) if delta => {
                settings.gain = place.map_or(1.0, bias::dual_gain);
                Method::Dual(settings)
            }
            Request::Fixed(ref method) => method.clone(),
            Request::Planned(goal, coding) => {
                self.settings(id, goal, coding, level)?.map_or(Method::Lossless, Method::Uniform)
            }
        };
        Ok(Choice { method, delta })
    }

    /// What item `id` gets if its codec finds the values unfit.
    pub fn exact_choice(&self, id: usize) -> Choice {
        Choice { method: Method::Lossless, delta: self.entries[id].trial.delta }
    }

    /// Whether the item is exact at any level: as asked, or as constant or unchanged, and so free.
    fn is_settled(&self, id: usize) -> Result<bool> {
        let Entry { request, trial, .. } = &self.entries[id];
        Ok(request.is_lossless()
            || trial.view(Codec::Lossless).input(self.progress).is_constant()?)
    }

    /// The settings that meet `goal`, or `None` where exact storage is no larger or is the only way.
    fn settings(
        &self,
        id: usize,
        goal: Goal,
        coding: Coding,
        level: f64,
    ) -> Result<Option<uniform::Settings>> {
        let Entry { trial, place, .. } = &self.entries[id];
        let level = match goal {
            Goal::Sqnr(floor) => return sqnr::settings(trial, coding, floor),
            Goal::Default => DEFAULT_LEVEL,
            Goal::ShareOfSize => level,
            Goal::Bits(bits) => self.level_for_bits(id, coding, bits)?,
        };
        let Some(steps) = self.steps(id)? else { return Ok(None) };
        let Some(bits) = steps.rough_bits(level) else { return Ok(None) };
        let mut settings = steps.settings(coding, level);
        // Outside a network, the least error is all that can be aimed at.
        if place.is_some() {
            settings.gain = bias::uniform_gain(trial, &settings, bits)?;
        }
        Ok((!trial.lossless_is_smaller(&settings, bits)?).then_some(settings))
    }

    /// The steps that item `id` would have without a base.
    fn own_steps(&self, id: usize) -> Result<Steps> {
        match self.entries[id].place {
            Some(place) => Steps::in_network(self.items, id, place, self.progress),
            None => Steps::alone(&self.items[id], self.progress),
        }
    }

    /// `None` if the values are not finite.
    fn steps(&self, id: usize) -> Result<Option<Steps>> {
        let mut steps = self.own_steps(id)?;
        if self.entries[id].trial.delta {
            steps = delta::refine(steps, &self.items[id], self.progress)?;
        }
        Ok(steps.is_usable().then_some(steps))
    }
}
