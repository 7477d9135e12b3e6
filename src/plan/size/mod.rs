//! What the streams will cost at any level, and the level at which they have a given size.

mod forecast;
mod solve;
mod trial;

pub(crate) use forecast::{Forecast, Sizes};
pub(crate) use solve::solve;
pub(super) use trial::Trial;
