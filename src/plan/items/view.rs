//! An item's values in the form that a codec sees.

use std::ops::Range;

use super::Item;
use crate::codec::{Distortion, EncodeError, Encoder, Input};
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

    /// Appends the chunk of these values, as the archive holds it.
    pub fn encode(
        &self,
        encoder: &dyn Encoder,
        values: Range<u64>,
        out: &mut Vec<u8>,
    ) -> Result<Distortion, EncodeError> {
        let (own, base) = self.operands(values.clone())?;
        self.form.encode(encoder, values.start, (&own, &base), out)
    }

    /// A range of the item's values, and of its base's if this is a delta.
    fn operands(&self, values: Range<u64>) -> Result<(Bytes<'a>, Bytes<'a>)> {
        let Item { layout, start, source, .. } = *self.item;
        let own = source.read(layout.bytes(start + values.start..start + values.end))?;
        let base = self.base().map(|base| base.read(values, layout.dtype)).transpose()?;
        Ok((own, base.unwrap_or(Bytes::Borrowed(&[]))))
    }
}

impl Source for View<'_> {
    fn len(&self) -> u64 {
        self.form.layout(self.item.layout).size()
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let size = self.form.coded().size() as u64;
        let (own, base) = self.operands(range.start / size..range.end / size)?;
        if self.form.is_identity() {
            return Ok(own);
        }
        Bytes::compute(range.end - range.start, |out| {
            self.form.prepare(&own, &base, out);
            Ok(())
        })
    }
}
