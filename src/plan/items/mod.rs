//! The runs of values that are planned and coded, each of which becomes one stream.

mod duplicates;
mod profile;
mod view;

use std::sync::OnceLock;

pub(super) use profile::{FAINT, Profile, relative};
pub(crate) use view::View;

use crate::common::source::Source;
use crate::delta::{BaseTensor, Form, Matcher};
use crate::tensor::Layout;
use crate::tensor::manifest::{FileEntry, Part};
use crate::tensor::shape::matrix;
use crate::tensor::statistics::energy;
use crate::{Checkpoint, Codec, Progress, Result};

/// Planning and fitting take many small samples of a tensor. If it is in an archive, this many bytes
/// of its chunks are kept, or each sample would decode them again.
pub(crate) const KEPT_DECODED: usize = 64 << 20;

/// A whole part, as a rule. A tensor with more rows than its base is two items.
#[derive(Clone)]
pub(crate) struct Item<'a> {
    /// The identical parts that it stands for, in order. There is at least one.
    pub parts: Vec<(&'a FileEntry, &'a Part)>,
    /// In the part's own dtype.
    pub layout: Layout,
    /// Its first value's place in the part.
    pub start: u64,
    /// A tensor of the base with a matching name and shape.
    pub base: Option<BaseTensor<'a>>,
    /// Whether reading it, or its base, decodes an archive.
    pub is_decoded: bool,
    source: &'a dyn Source,
    /// [`Self::power`], of the values and of their difference.
    powers: [OnceLock<f64>; 2],
}

/// The items, and for each part the numbers of those that make it up.
pub(crate) fn collect<'a>(
    checkpoint: &'a Checkpoint<'_>,
    matcher: Option<&Matcher<'a>>,
    progress: &Progress,
) -> Result<(Vec<Item<'a>>, Vec<Vec<usize>>)> {
    let manifest = &checkpoint.manifest;
    let originals = duplicates::originals(checkpoint, progress)?;
    let mut copies = vec![Vec::new(); originals.len()];
    for file in &manifest.files {
        file.parts.clone().for_each(|id| copies[originals[id]].push((file, &manifest.parts[id])));
    }
    let (mut items, mut contents) = (Vec::new(), Vec::<Vec<usize>>::new());
    for (id, parts) in copies.into_iter().enumerate() {
        let Some(layout) = parts.first().and_then(|(_, part)| part.layout()) else {
            contents.push(contents.get(originals[id]).cloned().unwrap_or_default());
            continue;
        };
        // Each row of a stack's matrices can then have its own step.
        let columns =
            matrix(parts[0].1).filter(|_| layout.dtype.is_float()).map(|[_, columns]| columns);
        let layout = Layout { row_len: columns.unwrap_or(layout.row_len), ..layout };
        let mut tensors = parts.iter().filter(|(_, part)| part.is_tensor);
        let base =
            matcher.and_then(|matcher| tensors.find_map(|(file, part)| matcher.find(file, part)));
        let (source, powers) = (&*checkpoint.sources[id], Default::default());
        let is_decoded = source.keep_decoded(KEPT_DECODED)
            | base.is_some_and(|base| base.source.keep_decoded(KEPT_DECODED));
        let item = Item { parts, layout, start: 0, base, is_decoded, source, powers };
        let first = items.len();
        match base.map(|base| base.part.len()).filter(|&shared| shared < layout.len) {
            Some(shared) => {
                // A vector is a single row, whatever its length.
                let piece = |len| Layout { len, row_len: layout.row_len.min(len), ..layout };
                items.push(Item { layout: piece(shared), ..item.clone() });
                items.push(Item {
                    layout: piece(layout.len - shared),
                    start: shared,
                    base: None,
                    ..item
                });
            }
            None => items.push(item),
        }
        contents.push((first..items.len()).collect());
    }
    Ok((items, contents))
}

impl<'a> Item<'a> {
    pub fn part(&self) -> &'a Part {
        self.parts[0].1
    }

    /// Its rows, or those of each matrix if it is a stack.
    pub fn matrix_rows(&self) -> u64 {
        let rows = self.layout.len / self.layout.row_len;
        matrix(self.part()).map_or(rows, |[matrix_rows, _]| matrix_rows.min(rows))
    }

    /// The values, or their difference from the base, as `codec` sees them.
    pub fn view(&self, codec: Codec, delta: bool) -> View<'_> {
        View { item: self, form: Form::new(self.layout.dtype, codec, delta) }
    }

    /// The view of a lossy codec whose errors add to the values. The item must hold floats.
    pub fn floats(&self, delta: bool) -> View<'_> {
        self.view(Codec::STEPPED, delta)
    }

    /// The view of the exact codec.
    pub fn bits(&self, delta: bool) -> View<'_> {
        self.view(Codec::EXACT, delta)
    }

    /// The mean square of a float item's values, or of their difference from the base, on a sample.
    pub fn power(&self, delta: bool, progress: &Progress) -> Result<f64> {
        let known = &self.powers[usize::from(delta)];
        if let Some(&power) = known.get() {
            return Ok(power);
        }
        let sample = self.floats(delta).input(progress).sample(64, 64)?;
        Ok(*known.get_or_init(|| energy(&sample) / sample.len() as f64))
    }

    /// The energy of a float item's difference from its base, as a share of its own.
    pub fn change(&self, progress: &Progress) -> Result<f64> {
        let difference = self.power(true, progress)?;
        Ok(if difference == 0.0 { 0.0 } else { difference / self.power(false, progress)? })
    }
}
