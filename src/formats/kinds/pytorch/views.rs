//! A view's values in row-major order.

use std::ops::Range;
use std::sync::Arc;

use super::saved::Saved;
use super::tensor::View;
use super::walk::Named;
use crate::common::source::Source;
use crate::formats::pieces::{slice, windows};
use crate::formats::read::{Input, Parsed};
use crate::formats::write::strided::{Strided, extent};
use crate::tensor::manifest::{Hint, Part};
use crate::threads::parallel;
use crate::{Dtype, Result};

/// A view of no more bytes than this is gathered whenever it is read, and any other only once.
const GATHERED_ON_DEMAND: u64 = 4096;
const WINDOW_BYTES: u64 = 4 << 20;
/// Views can repeat a storage, so a tiny file can claim any size. They are believed up to so many
/// times the file's size, or up to so many bytes.
const MOST_REPEATS: u64 = 256;
const ALWAYS_BELIEVED: u64 = 256 << 20;

/// A tensor, with the bytes of the file from its first value to its last.
pub(super) struct Located<'a> {
    pub part: Part,
    pub view: View<'a>,
    pub place: Range<u64>,
}

pub(super) fn believable_bytes(input: &Input<'_>) -> u64 {
    input.source.len().saturating_mul(MOST_REPEATS).max(ALWAYS_BELIEVED)
}

impl<'a> Located<'a> {
    pub fn new(input: &Input<'_>, saved: &Saved, named: Named<'a>) -> Parsed<Self> {
        let Named { name, view, usage } = named;
        let part =
            input.tensor(name, view.dtype, view.axes.iter().map(|&(size, _)| size).collect())?;
        let part = Part { hint: Hint { usage, ..Hint::default() }, ..part };
        if part.len() == 0 {
            return Ok(Self { part, view, place: 0..0 });
        }
        let place = saved.storages.get(view.storage).and_then(|stored| {
            let at = |element: u64| {
                element.checked_mul(view.dtype.size() as u64)?.checked_add(stored.place.start)
            };
            let place = at(view.offset)?..at(view.offset.checked_add(extent(&view.axes))?)?;
            (place.end <= stored.place.end).then_some(place)
        });
        let outside = || input.damaged(format!("tensor {:?} lies outside its storage", part.name));
        Ok(Self { place: place.ok_or_else(outside)?, part, view })
    }

    pub fn is_row_major(&self) -> bool {
        self.place.is_empty() || self.view.order().is_some_and(|order| order.is_sorted())
    }

    pub fn values(&self, input: &Input<'_>) -> Result<Arc<dyn Source>> {
        let source = slice(&input.source, self.place.clone());
        if self.is_row_major() {
            return Ok(source);
        }
        let mut axes: Vec<_> =
            self.view.axes.iter().copied().filter(|&(size, _)| size > 1).collect();
        axes.resize(axes.len().max(1), (1, 0));
        let is_cheap = source.len() <= GATHERED_ON_DEMAND && self.view.flips == [false; 2];
        let strided = Strided { source, width: self.part.dtype.size() as u64, axes };
        if is_cheap {
            return Ok(Arc::new(strided));
        }
        let room = input.session.spill.reserve(strided.len())?;
        parallel::for_each(windows(strided.len(), WINDOW_BYTES), |window| {
            input.progress().check()?;
            let values = strided.read(window.clone())?;
            match self.view.flips {
                [false, false] => room.write(window.start, &values),
                flips => room.write(window.start, &flipped(&values, self.part.dtype, flips)),
            }
        })?;
        Ok(Arc::new(room))
    }
}

fn flipped(values: &[u8], dtype: Dtype, [negated, conjugated]: [bool; 2]) -> Vec<u8> {
    const SIGN: u8 = 0x80;
    let (mut values, size) = (values.to_vec(), dtype.size());
    for value in values.chunks_exact_mut(size) {
        if matches!(dtype, Dtype::C64 | Dtype::C128) {
            value[size / 2 - 1] ^= SIGN * u8::from(negated);
            value[size - 1] ^= SIGN * u8::from(negated != conjugated);
        } else if negated && (dtype.is_float() || dtype.name().starts_with("F8")) {
            value[size - 1] ^= SIGN;
        } else if negated {
            let negative = crate::common::wire::little_endian(value).wrapping_neg();
            value.copy_from_slice(&negative.to_le_bytes()[..size]);
        }
    }
    values
}
