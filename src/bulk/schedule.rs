//! Sharing the threads among jobs of very different sizes.

use std::cmp::Reverse;
use std::sync::OnceLock;

use crate::threads::parallel;
use crate::{Progress, Result, on_this_thread};

/// A job of this many bytes keeps every thread busy, and several at once would fight for the disk.
const LARGE: u64 = 256 << 20;
/// A job of fewer bytes is one chunk, and gains nothing from more threads.
const TINY: u64 = 1 << 20;

/// Runs `work` on each job, whose size is its share of `progress`, and keeps their order.
///
/// Large jobs take turns with all the threads, as do those that would be left running when all
/// others have ended. The rest get a thread each, the longest first.
pub(super) fn run<J: Send, R: Send + Sync>(
    jobs: impl IntoIterator<Item = (u64, J)>,
    progress: &Progress,
    work: impl Fn(J, Progress) -> R + Sync,
) -> Result<Vec<R>> {
    let mut jobs: Vec<_> = jobs.into_iter().enumerate().collect();
    jobs.sort_by_key(|&(_, (size, _))| Reverse(size));
    let results: Vec<_> = jobs.iter().map(|_| OnceLock::new()).collect();
    let run = |(at, (size, job)): (usize, (u64, J))| {
        let share = progress.share(size);
        results[at].get_or_init(|| work(job, share.clone()));
        share.finish()
    };
    let mut left: u64 = jobs.iter().map(|(_, (size, _))| size).sum();
    let (threads, mut jobs) = (parallel::thread_count() as u64, jobs.into_iter().peekable());
    while let Some(job) = jobs.next_if(|(_, (size, _))| *size > (left / threads).clamp(TINY, LARGE))
    {
        left -= job.1.0;
        run(job)?;
    }
    parallel::for_each(jobs, |job| on_this_thread(|| run(job)))?;
    Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
}
