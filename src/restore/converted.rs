//! Values in another float type.

use std::ops::Range;
use std::sync::Arc;

use crate::common::source::{Bytes, Source};
use crate::formats::Piece;
use crate::tensor::convert::convert;
use crate::tensor::manifest::Part;
use crate::{Dtype, Error, Result};

pub(super) fn converted<'a>((part, source): &Piece<'a>, dtype: Option<Dtype>) -> Piece<'a> {
    let Some(dtype) = dtype.filter(|&dtype| part.dtype.is_float() && dtype != part.dtype) else {
        return (part.clone(), source.clone());
    };
    let source =
        Converted { source: source.clone(), name: part.name.clone(), from: part.dtype, to: dtype };
    (Part { dtype, ..part.clone() }, Arc::new(source))
}

struct Converted<'a> {
    source: Arc<dyn Source + 'a>,
    name: String,
    from: Dtype,
    to: Dtype,
}

impl Source for Converted<'_> {
    fn len(&self) -> u64 {
        self.source.len() / self.from.size() as u64 * self.to.size() as u64
    }

    /// The range holds whole values.
    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let [start, end] =
            [range.start, range.end].map(|at| at / self.to.size() as u64 * self.from.size() as u64);
        let values = self.source.read(start..end)?;
        Bytes::compute(range.end - range.start, |out| {
            let fits = convert(self.from, &values, self.to, out);
            fits.then_some(())
                .ok_or_else(|| Error::Overflow { tensor: self.name.clone(), dtype: self.to })
        })
    }
}
