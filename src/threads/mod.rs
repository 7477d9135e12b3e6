//! Running work on many threads, and watching it from another.

pub(crate) mod parallel;
mod progress;

pub use progress::Progress;
