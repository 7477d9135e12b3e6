//! Many inputs in one call. One that fails does not stop the rest, and a call that is repeated
//! skips what is done. The call itself fails only on wrong options, or when it is cancelled.

mod compress;
mod journal;
mod names;
mod relatives;
mod restore;
mod schedule;
mod stamp;

use std::path::{Path, PathBuf};

pub use compress::compress;
pub use names::default_archive;
pub use restore::{decompress, verify};

use self::journal::Job;
use crate::{Error, Result};

/// What became of one input.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<R> {
    /// The input, as it was given.
    pub input: PathBuf,
    /// What it is written to, if that is known.
    pub output: Option<PathBuf>,
    /// Whether that was done.
    pub status: Status<R>,
}

/// How the work on one input ended.
#[derive(Debug)]
pub enum Status<R> {
    /// It was done now, with this report.
    Done(R),
    /// An earlier call made this output, from the same input and options.
    Skipped,
    /// Nothing was written.
    Failed(Error),
}

impl<R> From<Result<Option<R>>> for Status<R> {
    fn from(result: Result<Option<R>>) -> Self {
        result.map_or_else(Self::Failed, |report| report.map_or(Self::Skipped, Self::Done))
    }
}

impl<R> Outcome<R> {
    /// `statuses` has one for each input that has a job.
    fn of_all(named: Vec<(&Path, Result<Job<'_>>)>, statuses: Vec<Status<R>>) -> Vec<Self> {
        let mut statuses = statuses.into_iter();
        let outcomes = named.into_iter().map(|(input, job)| {
            let (output, status) = match job {
                Ok(job) => (Some(job.output), statuses.next().expect("each job has a status")),
                Err(error) => (None, Status::Failed(error)),
            };
            Self { input: input.to_owned(), output, status }
        });
        outcomes.collect()
    }
}
