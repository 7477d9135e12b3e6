//! An item's values in the form that a codec sees.

use std::ops::Range;

use super::Item;
use crate::codec::Input;
use crate::common::source::{Bytes, Source};
use crate::delta::{BaseTensor, Form};
use crate::{Progress, Result};

pub(crate) struct View<'a> {
    pub(super) item: &'a Item<'a>,
    pub(super) form: Form,
}

impl<'a> View<'a> {
    pub fn input<'b>(&'b self, progress: &'b Progress) -> Input<'b> {
        Input { layout: self.form.layout(self.item.layout), source: self, progress }
    }

    pub fn base(&self) -> Option<BaseTensor<'a>> {
        self.item.base.filter(|_| self.form.delta)
    }

    /// A range of values. `inspect` is shown those of the base, if this is a delta.
    pub fn values(&self, values: Range<u64>, inspect: impl FnOnce(&[u8])) -> Result<Bytes<'a>> {
        let Item { layout, start, source, .. } = *self.item;
        let own = source.read(layout.bytes(start + values.start..start + values.end))?;
        if self.form.is_identity() {
            return Ok(own);
        }
        let base = self.base().map(|base| base.read(values.clone(), layout.dtype)).transpose()?;
        base.as_deref().map(inspect);
        Bytes::compute((values.end - values.start) * self.form.coded().size() as u64, |out| {
            self.form.prepare(&own, base.as_deref().unwrap_or_default(), out);
            Ok(())
        })
    }
}

impl Source for View<'_> {
    fn len(&self) -> u64 {
        self.form.layout(self.item.layout).size()
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let size = self.form.coded().size() as u64;
        self.values(range.start / size..range.end / size, |_| ())
    }
}
