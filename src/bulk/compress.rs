//! An archive for each of many inputs.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::journal::{self, Job, Journal, Lineage};
use super::relatives::{Sketch, arrange};
use super::{Outcome, Status, default_archive, names, schedule, stamp};
use crate::driver::compress_file;
use crate::formats::{NeededBases, Reading};
use crate::options::Checked;
use crate::{Codec, Error, Options, Progress, Report, Result};

/// Compresses each input into `NAME.dusq`, in `folder` or else beside it.
///
/// With `find_bases`, each model that has a relative among the inputs is stored as a delta on the
/// archive of its closest one. The others are stored whole, and never with the dual codec.
pub fn compress(
    inputs: &[impl AsRef<Path>],
    folder: Option<&Path>,
    find_bases: bool,
    options: &Options,
) -> Result<Vec<Outcome<Report>>> {
    Checked::new(options)?;
    if find_bases && (folder.is_none() || !options.base.is_empty()) {
        let reason = "`find_bases` needs one output folder for all archives, and no `base`";
        return Err(Error::InvalidArgument(reason.into()));
    }
    if let Some(folder) = folder.filter(|_| !options.dry_run) {
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
    }
    let named = names::jobs(inputs, folder, default_archive)?;
    let jobs: Vec<_> = named.iter().flat_map(|(_, job)| job).collect();
    let progress = Progress::default();
    let essence =
        Options { force: false, no_mmap: false, dry_run: false, progress, ..options.clone() };
    let calibration = options.calibration.as_deref().map_or(0, |path| stamp::of_input(path).hash);
    let essence = stamp::of_options(&essence) ^ calibration ^ u64::from(find_bases);
    let journal = Journal::read(&jobs, essence, options.force);
    // An input that is missing or empty makes nothing anew.
    let replaced =
        jobs.iter().filter(|_| options.force).map(|job| (&*job.output, job.stamp.bytes > 0));
    let batch = Batch { journal, needed: NeededBases::find(replaced), options, find_bases };

    let lineages = batch.lineages(&jobs)?;
    options.progress.start(jobs.iter().map(|job| job.stamp.bytes).sum());
    let by_name: HashMap<_, _> =
        jobs.iter().map(|job| journal::name(&job.output)).zip(0..).collect();
    let mut statuses = HashMap::new();
    // A base is written before the deltas on it.
    for depth in lineages.iter().map(|lineage| lineage.depth).collect::<BTreeSet<_>>() {
        let turn: Vec<_> = (0..jobs.len()).filter(|&at| lineages[at].depth == depth).collect();
        let sized = turn.iter().map(|&at| (jobs[at].stamp.bytes, at));
        let done = schedule::run(sized, &options.progress, |at, progress| {
            let base = lineages[at].base.as_ref().and_then(|name| match by_name.get(name) {
                Some(base) if matches!(statuses.get(base), Some(Status::Failed(_))) => None,
                Some(&base) if options.dry_run => Some(jobs[base].input.to_owned()),
                _ => Some(jobs[at].output.with_file_name(name)),
            });
            Status::from(batch.store(jobs[at], base, &lineages[at], progress))
        })?;
        statuses.extend(turn.into_iter().zip(done));
    }
    let in_order: Vec<_> = (0..jobs.len()).filter_map(|at| statuses.remove(&at)).collect();
    Ok(Outcome::of_all(named, in_order))
}

struct Batch<'a> {
    journal: Journal,
    needed: NeededBases,
    options: &'a Options,
    find_bases: bool,
}

impl Batch<'_> {
    fn is_done(&self, job: &Job<'_>, base: Option<&Path>) -> Result<bool> {
        self.needed.check(&job.output)?;
        self.journal.is_done(job, base)
    }

    /// A job that was done before keeps its base, since other archives may rest on its very bytes.
    fn lineages(&self, jobs: &[&Job<'_>]) -> Result<Vec<Lineage>> {
        let known: Vec<_> = jobs.iter().map(|job| self.journal.lineage(job)).collect();
        let mut lineages: Vec<_> = known.iter().map(|k| k.cloned().unwrap_or_default()).collect();
        // One that cannot be read has no relatives, and fails again when it is compressed.
        let sketches = |wanted: &dyn Fn(usize) -> bool| -> Result<Vec<_>> {
            let wanted = (0..jobs.len()).filter(|&at| self.find_bases && wanted(at));
            let sketches =
                schedule::run(wanted.map(|at| (0, at)), &self.options.progress, |at, progress| {
                    let reading = Reading { progress: progress.clone(), ..Reading::default() };
                    let sketch = Sketch::new(&reading.open(jobs[at].input, &[]).ok()?, &progress);
                    Some((at, (sketch.ok()?, known[at].map(|lineage| lineage.depth))))
                });
            Ok(sketches?.into_iter().flatten().collect())
        };
        let mut models =
            sketches(&|at| known[at].is_none() && self.is_done(jobs[at], None).is_ok())?;
        if !models.is_empty() {
            models.extend(sketches(&|at| known[at].is_some())?);
        }
        let (numbers, models): (Vec<_>, Vec<_>) = models.into_iter().unzip();
        for (&at, place) in numbers.iter().zip(arrange(&models)?) {
            if let Some(base) = place.base {
                let base = Some(journal::name(&jobs[numbers[base]].output));
                lineages[at] = Lineage { base, depth: place.depth };
            }
        }
        Ok(lineages)
    }

    /// `relative` is the base that was found for it. Gives no report if the job was done before.
    fn store(
        &self,
        job: &Job<'_>,
        relative: Option<PathBuf>,
        lineage: &Lineage,
        progress: Progress,
    ) -> Result<Option<Report>> {
        let mut options = Options { progress, ..self.options.clone() };
        options.base.extend(relative.clone());
        let base = options.base.first().cloned();
        // Its relative's archive may be sound even though that one's input is gone.
        let recorded = lineage.base.as_ref().map(|name| job.output.with_file_name(name));
        if !options.dry_run && self.is_done(job, recorded.or(base.clone()).as_deref())? {
            return Ok(None);
        }
        if self.find_bases && relative.is_none() && options.codec == Some(Codec::Dual) {
            // Two bits suit a difference, and would ruin the model that all others rest on.
            (options.codec, options.block, options.reference_std, options.design) =
                Default::default();
        }
        let report = match compress_file(job.input, &job.output, &options) {
            // The plan has seen more of the values than the sketches did.
            Err(Error::Base(_)) if relative.is_some() => {
                return self.store(job, None, lineage, options.progress);
            }
            result => result?,
        };
        let base = base.filter(|_| report.base.is_some());
        if !options.dry_run {
            let lineage = if base.is_some() { lineage.clone() } else { Lineage::default() };
            self.journal.add(job, base.as_deref(), lineage)?;
        }
        Ok(Some(report))
    }
}
