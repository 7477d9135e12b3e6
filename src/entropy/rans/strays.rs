//! Values that have no slot in their table. They are listed by place, apart from the stream.

use crate::Result;
use crate::common::error::require;
use crate::entropy::bits::{BitReader, BitWriter};

/// Each stray's place and value, in rising order of place.
#[derive(Default)]
pub(super) struct Strays(pub Vec<(usize, i32)>);

/// Adds the set `lanes` of the register whose values start at `at` to `places`, last first.
#[inline(always)]
pub(super) fn note(places: &mut Vec<usize>, at: usize, lanes: u64) {
    #[cold]
    fn add(places: &mut Vec<usize>, at: usize, mut lanes: u64) {
        while let Some(lane) = lanes.checked_ilog2() {
            places.push(at + lane as usize);
            lanes ^= 1 << lane;
        }
    }
    if lanes != 0 {
        add(places, at, lanes);
    }
}

impl Strays {
    /// From the `places` that [`note`] gave, which fall.
    pub fn at(places: &[usize], value: impl Fn(usize) -> i32) -> Self {
        Self(places.iter().rev().map(|&place| (place, value(place))).collect())
    }

    pub fn write(&self, out: &mut BitWriter<'_>) {
        out.unsigned(self.0.len() as u32);
        if self.0.is_empty() {
            return;
        }
        let mut next = 0;
        let gap =
            |&(place, _): &(usize, i32)| (place - std::mem::replace(&mut next, place + 1)) as u32;
        let gaps: Vec<_> = self.0.iter().map(gap).collect();
        out.naturals(gaps.iter().copied());
        out.list(&self.0.iter().map(|&(_, value)| value).collect::<Vec<_>>());
    }

    /// For a run of `len` values, none of a magnitude above `limit`.
    pub fn read(bits: &mut BitReader<'_>, len: usize, limit: u32) -> Result<Self> {
        const OUTSIDE: &str = "a stray lies outside its run";
        let count = u64::from(bits.unsigned()?);
        if count == 0 {
            return Ok(Self::default());
        }
        require(count <= len as u64, OUTSIDE)?;
        let (gaps, values) = (bits.naturals(count, len as u32)?, bits.list(count, limit)?);
        let mut next = 0_u64;
        let place = |gap: u32| {
            next += u64::from(gap) + 1;
            (next - 1) as usize
        };
        let strays = gaps.into_iter().map(place).zip(values).collect();
        require(next <= len as u64, OUTSIDE).map(|()| Self(strays))
    }
}
