//! Which tensors are analyzed.

use globset::Glob;

use crate::cli::text;
use crate::codec::Input;
use crate::plan::items::{Item, View};
use crate::plan::{Kind, kinds};
use crate::{Progress, Result};

pub struct Selected<'a> {
    pub name: String,
    view: View<'a>,
    progress: &'a Progress,
}

impl Selected<'_> {
    pub fn input(&self) -> Input<'_> {
        self.view.input(self.progress)
    }
}

/// The float tensors that match a pattern, or without patterns those that `compress` quantizes.
pub fn select<'a>(
    items: &'a [Item<'a>],
    patterns: &[Glob],
    progress: &'a Progress,
) -> Result<Vec<Selected<'a>>> {
    let matchers: Vec<_> = patterns.iter().map(Glob::compile_matcher).collect();
    let all = items.iter().zip(kinds(items, progress)?);
    let (tensors, kinds): (Vec<_>, Vec<_>) = all.filter(|(item, _)| item.part().is_tensor).unzip();
    let files: Vec<_> =
        tensors.iter().map(|item| String::from_utf8_lossy(&item.parts[0].0.path)).collect();
    let names = files.iter().zip(&tensors).map(|(file, item)| (&**file, &*item.part().name));

    let mut selected = Vec::new();
    for ((name, item), kind) in text::labels(names).into_iter().zip(&tensors).zip(kinds) {
        let wanted = if patterns.is_empty() {
            tensors.len() == 1 || kind == Kind::Weight
        } else {
            item.parts.iter().any(|(_, part)| matchers.iter().any(|glob| glob.is_match(&part.name)))
        };
        if wanted && item.layout.dtype.is_float() {
            selected.push(Selected { name, view: item.floats(false), progress });
        }
    }
    Ok(selected)
}
