//! Naming a pickle's tensors by the way to them, as in `optimizer.state.0.exp_avg`.

use std::borrow::Cow;

use super::pickle::{Compound, Id, Object, Pickle};
use super::tensor::View;
use crate::formats::LONE_ARRAY;
use crate::formats::read::{Parsed, unreadable};
use crate::tensor::manifest::Usage;

pub(super) const DEEPEST: usize = 100;
/// Containers may hold each other many times over, so a walk may take only so many steps for each
/// object. A step is a child, or a byte of a name.
const STEPS_AN_OBJECT: usize = 64;
const FREE_STEPS: usize = 1 << 20;

/// The attributes in which an `nn.Module` keeps what its `state_dict` names directly.
const MODULE_TABLES: [&str; 3] = ["_modules", "_parameters", "_buffers"];
/// The entry that marks an optimizer's state, whatever its own name is.
pub(super) const OPTIMIZER_MARK: &str = "param_groups";
/// Parts of names, and whole words, under which trainers keep their own state.
const TRAINER_PARTS: [&str; 5] =
    ["optimizer", "exp_avg", "momentum_buffer", "square_avg", "scheduler"];
const TRAINER_WORDS: [&str; 5] = ["optim", "optim_state", "callbacks", "loops", "rng_state"];

pub(super) struct Named<'a> {
    pub name: String,
    pub view: View<'a>,
    pub usage: Usage,
}

pub(super) struct Budget(usize);

impl Budget {
    pub fn new(pickle: &Pickle) -> Self {
        Self(FREE_STEPS + STEPS_AN_OBJECT * pickle.objects.len())
    }

    pub fn spend(&mut self, steps: usize) -> Parsed<()> {
        let exhausted = || unreadable("its containers repeat each other too often");
        self.0 = self.0.checked_sub(steps).ok_or_else(exhausted)?;
        Ok(())
    }
}

struct Walk<'a> {
    pickle: &'a Pickle,
    found: Vec<Named<'a>>,
    /// The objects that are on the way here, or that need no second visit.
    closed: Vec<bool>,
    budget: Budget,
}

/// In the order of the file. A tensor that is reached twice has two names.
pub(super) fn tensors(pickle: &Pickle) -> Parsed<Vec<Named<'_>>> {
    let closed = vec![false; pickle.objects.len()];
    let mut walk = Walk { pickle, found: Vec::new(), closed, budget: Budget::new(pickle) };
    walk.visit(pickle.root, "", Usage::Any, 0)?;
    Ok(walk.found)
}

pub(super) fn usage_by_name(name: &str) -> Usage {
    let is_state = TRAINER_PARTS.iter().any(|part| name.contains(part))
        || name.split('.').any(|word| TRAINER_WORDS.contains(&word));
    if is_state { Usage::TrainerState } else { Usage::Any }
}

/// The name of a child.
pub(super) fn extended(name: &str, key: &str) -> String {
    match (name, key) {
        (name, key) if key.is_empty() || MODULE_TABLES.contains(&key) => name.into(),
        ("", key) => key.into(),
        _ => format!("{name}.{key}"),
    }
}

impl Walk<'_> {
    fn visit(&mut self, id: Id, name: &str, mut usage: Usage, depth: usize) -> Parsed<()> {
        let pickle = self.pickle;
        self.budget.spend(1 + name.len())?;
        if let Some(view) = pickle.view(id) {
            let name = if name.is_empty() { LONE_ARRAY } else { name };
            self.found.push(Named {
                name: name.into(),
                view,
                usage: usage.max(usage_by_name(name)),
            });
            return Ok(());
        }
        let Some(compound) = pickle.compound(id).filter(|_| !self.closed[id] && depth < DEEPEST)
        else {
            return Ok(());
        };
        self.closed[id] = true;
        let before = self.found.len();
        if pickle.get(id, OPTIMIZER_MARK).is_some() {
            usage = usage.max(Usage::TrainerState);
        }
        for (key, child) in pickle.children(compound) {
            self.budget.spend(1)?;
            if pickle.compound(child).is_some() {
                self.visit(child, &extended(name, &key.text(pickle)), usage, depth + 1)?;
            }
        }
        if let Some(state) = compound.state {
            self.visit(state, name, usage, depth + 1)?;
        }
        // What an unknown call makes of a tensor cannot be told. It may be a sparse one's values.
        if let Some([_, arguments]) = compound.call {
            self.visit(arguments, name, Usage::Exact, depth + 1)?;
        }
        // Objects often refer to each other, so only a plain container is worth another name.
        let is_container = compound.entries.is_some() || !compound.items.is_empty();
        self.closed[id] = !is_container || self.found.len() == before;
        Ok(())
    }
}

/// A child's position, and its key if it is in a dictionary.
pub(super) struct Key(usize, Option<Id>);

impl Key {
    pub fn text<'a>(&self, pickle: &'a Pickle) -> Cow<'a, str> {
        match self.1.map(|key| &pickle.objects[key]) {
            Some(Object::Text(text)) => Cow::Borrowed(text),
            Some(Object::Int(number)) => number.to_string().into(),
            _ => self.0.to_string().into(),
        }
    }
}

impl Pickle {
    pub fn children<'a>(
        &self,
        compound: &'a Compound,
    ) -> impl Iterator<Item = (Key, Id)> + use<'a> {
        let entries = compound.entries.iter().flatten().map(|&[key, value]| (Some(key), value));
        let children = entries.chain(compound.items.iter().map(|&item| (None, item)));
        children.enumerate().map(|(position, (key, child))| (Key(position, key), child))
    }
}
