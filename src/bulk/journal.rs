//! What earlier calls made. That an output exists does not say what it was made from, and whoever
//! is told that an input is done may delete it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::stamp;
use crate::{Error, Result};

/// In each folder of outputs: a line of JSON for each, of which the last stands.
pub(super) const JOURNAL: &str = ".dusq.done";

/// Where an archive stands among its relatives.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Lineage {
    /// The file name of the archive beside it that is its base.
    pub base: Option<String>,
    /// The deltas that restoring it takes, itself included.
    pub depth: usize,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Record {
    name: String,
    input: u64,
    companions: u64,
    options: u64,
    output: u64,
    base: Option<u64>,
    lineage: Lineage,
}

/// One output to make.
pub(super) struct Job<'a> {
    pub input: &'a Path,
    pub stamp: stamp::Stamp,
    pub output: PathBuf,
}

pub(super) struct Journal {
    records: HashMap<PathBuf, Record>,
    options: u64,
    force: bool,
}

impl Journal {
    /// With `force`, nothing counts as done.
    pub fn read(jobs: &[&Job<'_>], options: u64, force: bool) -> Self {
        let journals: HashSet<_> =
            jobs.iter().filter(|_| !force).map(|job| job.output.with_file_name(JOURNAL)).collect();
        let mut records = HashMap::new();
        for journal in journals {
            // A line that a crash cut short only leaves its output unexplained.
            let lines = fs::read(&journal).unwrap_or_default();
            let lines = lines.split(|&byte| byte == b'\n');
            let read = lines.filter_map(|line| serde_json::from_slice::<Record>(line).ok());
            records.extend(read.map(|record| (journal.with_file_name(&record.name), record)));
        }
        Self { records, options, force }
    }

    fn record(&self, job: &Job<'_>) -> Option<&Record> {
        self.records.get(&job.output.with_file_name(name(&job.output)))
    }

    /// What it had when this job was last done, even if the output is gone.
    pub fn lineage(&self, job: &Job<'_>) -> Option<&Lineage> {
        let same = |last: &&Record| (last.input, last.options) == (job.stamp.hash, self.options);
        self.record(job).filter(same).map(|record| &record.lineage)
    }

    /// Whether the job is done. An output that something else left is an error.
    pub fn is_done(&self, job: &Job<'_>, base: Option<&Path>) -> Result<bool> {
        if self.force || job.output.symlink_metadata().is_err() {
            return Ok(false);
        }
        job.input.metadata().map_err(Error::io(job.input))?;
        let cause = match self.record(job) {
            None => "nothing says that it came from this input",
            Some(last) if last.input != job.stamp.hash => "its input has changed, or was another",
            Some(last) if last.options != self.options => "it was made with other options",
            Some(last) if last.output != stamp::of_contents(&job.output) => "it has changed",
            Some(last) if last.companions != stamp::of_companions(job.input, &job.output) => {
                "a file that its input needs has changed"
            }
            Some(last) if last.base.is_some() && last.base != base.map(stamp::of_contents) => {
                "its base has changed or is missing"
            }
            Some(_) => return Ok(true),
        };
        let reason = format!("the output exists, but {cause}; use `force` to replace it");
        Err(Error::Output { path: job.output.clone(), reason })
    }

    /// One appending write, so that several processes can share a folder.
    pub fn add(&self, job: &Job<'_>, base: Option<&Path>, lineage: Lineage) -> Result<()> {
        let record = Record {
            name: name(&job.output),
            input: job.stamp.hash,
            companions: stamp::of_companions(job.input, &job.output),
            options: self.options,
            output: stamp::of_contents(&job.output),
            base: base.map(stamp::of_contents),
            lineage,
        };
        let journal = job.output.with_file_name(JOURNAL);
        let append = || {
            let line = format!("\n{}", serde_json::to_string(&record)?);
            File::options().create(true).append(true).open(&journal)?.write_all(line.as_bytes())
        };
        append().map_err(Error::io(&journal))
    }
}

pub(super) fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
