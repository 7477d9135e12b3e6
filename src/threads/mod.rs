//! Running work on many threads, and watching it from another.

pub(crate) mod parallel;
mod progress;

pub use parallel::on_this_thread;
pub use progress::Progress;
