//! Compression from end to end, for every codec: items, plan, chunks in parallel, index.

mod copies;
mod damage;
mod detach;
mod dry_run;
mod pipeline;
mod report;
mod schedule;
mod size;

use std::path::{Path, PathBuf};
use std::time::Instant;

pub use detach::{Detached, detach};
pub use report::{PlannedTensor, Report};

use self::schedule::Schedule;
use crate::archive::{FixedSink, Index, Sink, Stream, Writer};
use crate::delta::Matcher;
use crate::formats::{NeededBases, Purpose, Reading};
use crate::options::Checked;
use crate::output::OutputFile;
use crate::plan::{DEFAULT_LEVEL, Forecast, Plan, items};
use crate::simd::StandardFloats;
use crate::{Checkpoint, Element, Error, Options, Result, SimdLevel, WorstTensor};

/// Compresses the checkpoint `src` into the archive `dst`, which appears whole or not at all.
///
/// Unless `options.no_mmap`, the inputs are mapped and must not change during the call.
pub fn compress(src: impl AsRef<Path>, dst: impl AsRef<Path>, options: &Options) -> Result<Report> {
    let dst = dst.as_ref();
    if options.force && !options.dry_run {
        NeededBases::find([(dst, true)]).check(dst)?;
    }
    compress_file(src.as_ref(), dst, options)
}

/// As [`compress`], for a caller who has seen to the deltas that rest on `dst`.
pub(crate) fn compress_file(src: &Path, dst: &Path, options: &Options) -> Result<Report> {
    let started = Instant::now();
    let checked = Checked::new(options)?;
    let purpose = if checked.is_exact() { Purpose::Lossless } else { Purpose::Lossy };
    let (all_files, exclude) = (options.all_files, options.exclude.clone());
    let reading = Reading { purpose, all_files, exclude, ..reading(options) };
    let report = reading.open(src, &[])?.write_file(dst, &checked)?;
    Ok(Report { seconds: started.elapsed().as_secs_f64(), ..report })
}

/// Compresses a slice, such as a gradient or an update, into an archive of one tensor.
pub fn encode<T: Element>(values: &[T], options: &Options) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_into(values, options, &mut bytes).map(|_| bytes)
}

/// As [`encode`], replacing the contents of `out`. Reusing it saves the cost of fresh memory.
pub fn encode_into<T: Element>(
    values: &[T],
    options: &Options,
    out: &mut Vec<u8>,
) -> Result<Report> {
    Checkpoint::from_array(T::DTYPE, &[values.len() as u64], bytemuck::cast_slice(values))?
        .encode_into(options, out)
}

impl Checkpoint<'_> {
    /// Has it compressed as a delta on `base`, which may be tensors in memory.
    pub fn with_base(self, base: Self) -> Self {
        Self { base: Some(Box::new(base)), ..self }
    }

    /// Compresses it into the archive `dst`, which appears whole or not at all.
    pub fn compress(&self, dst: impl AsRef<Path>, options: &Options) -> Result<Report> {
        self.write_file(dst.as_ref(), &Checked::new(options)?)
    }

    fn write_file(&self, dst: &Path, options: &Checked<'_>) -> Result<Report> {
        let base = open_base(options.given)?;
        if options.given.dry_run {
            return self.write(base, options, &mut dry_run::Discard);
        }
        let bases = base.iter().chain(self.base.as_deref());
        let inputs = bases.flat_map(|base| &base.origins).chain(&self.origins);
        let inputs: Vec<_> = inputs.chain(&options.given.calibration).cloned().collect();
        let mut output = OutputFile::create(dst, options.given.force, &inputs)?;
        let report = self.write(base, options, &mut output)?;
        output.commit().map(|()| report)
    }

    /// Compresses it into an archive in memory, replacing the contents of `out`.
    pub fn encode_into(&self, options: &Options, out: &mut Vec<u8>) -> Result<Report> {
        out.clear();
        self.write(open_base(options)?, &Checked::new(options)?, out)
    }

    /// Compresses it into the start of `out`, and returns the archive's length, or `None` if it
    /// does not fit.
    pub fn encode_into_slice(&self, options: &Options, out: &mut [u8]) -> Result<Option<usize>> {
        let mut sink = FixedSink { bytes: out, len: 0, overflowed: false };
        let written = self.write(open_base(options)?, &Checked::new(options)?, &mut sink);
        if sink.overflowed { Ok(None) } else { written.map(|_| Some(sink.len)) }
    }

    fn write(
        &self,
        opened: Option<Checkpoint<'_>>,
        checked: &Checked<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Report> {
        let (started, options) = (Instant::now(), checked.given);
        let _mode = StandardFloats::enter();
        SimdLevel::current()?;
        if opened.is_some() && self.base.is_some() {
            return Err(Error::InvalidArgument("`base` names a second base".into()));
        }
        let base = opened.as_ref().or(self.base.as_deref());
        let named = base.map(|base| base_name(options.base.first().or(base.origins.first())));
        let matcher =
            base.map(|base| Matcher::closest(base, self, &options.progress)).transpose()?;
        let named = match matcher.as_ref().and_then(|matcher| matcher.chosen(self)) {
            Some(model) => named.map(|store| format!("{store}/{model}")),
            None => named,
        };
        let (items, contents) = items::collect(self, matcher.as_ref(), &options.progress)?;
        let calibration = options.calibration.as_ref().map(|path| reading(options).open(path, &[]));
        let calibration = calibration.transpose()?;
        let plan = Plan::new(&items, checked, named.as_deref(), calibration.as_ref())?;
        let index = |streams: Vec<Stream>, place: &dyn Fn(usize) -> usize| {
            let uses_base = streams.iter().any(|stream| stream.base.is_some());
            let base_name = named.clone().filter(|_| uses_base).unwrap_or_default();
            let places = |items: &Vec<usize>| items.iter().map(|&item| place(item)).collect();
            Index { base_name, streams, contents: contents.iter().map(places).collect() }
        };
        let predict = |forecasts: &[Forecast]| {
            let index = index(dry_run::streams(&items, forecasts), &|item| item);
            dry_run::size(&index, &self.manifest).map(|size| (index, size))
        };
        let mut write = |schedule: Schedule<'_>| {
            if options.dry_run {
                let forecasts = plan.forecasts(schedule.level)?;
                let (index, size) = predict(&forecasts)?;
                let of_model = (0..items.len()).filter(|&id| !plan.is_moment(id));
                let distortion = of_model.map(|id| forecasts[id].cost.distortion);
                let report = Report::new(self, &index, size, distortion.sum(), started.elapsed());
                return Ok((size, report.with_plan(self, &index)));
            }
            let mut writer = Writer::new(sink)?;
            let written = pipeline::run(&items, &plan, schedule, &mut writer, &options.progress)?;
            let index = index(written.streams, &|item| written.places[item]);
            let size = writer.finish(&index, &self.manifest)?;
            let report = Report::new(self, &index, size, written.distortion, started.elapsed());
            let worst = written.worst.map(|(id, sqnr)| WorstTensor::new(items[id].parts[0], sqnr));
            Ok((size, Report { worst, ..report }))
        };

        let weights = self.manifest.weights(&contents);
        match checked.size_limit(weights).map(|bytes| size::Limit { bytes, weights }) {
            Some(limit) => size::meet(&plan, limit, |forecasts| Ok(predict(forecasts)?.1), write)
                .map_err(|error| match (error, copies::advice(self)) {
                    (Error::InvalidArgument(reason), Some(advice)) => {
                        Error::InvalidArgument(format!("{reason}. {advice}"))
                    }
                    (error, _) => error,
                }),
            None => Ok(write(Schedule::even(items.len(), DEFAULT_LEVEL))?.1),
        }
    }
}

fn reading(options: &Options) -> Reading {
    Reading { mapped: !options.no_mmap, progress: options.progress.clone(), ..Reading::default() }
}

fn open_base(options: &Options) -> Result<Option<Checkpoint<'static>>> {
    (!options.base.is_empty()).then(|| reading(options).open_base(&options.base)).transpose()
}

/// The last component alone: the rest of a path says more of the user than of the base.
fn base_name(path: Option<&PathBuf>) -> String {
    let Some(path) = path else { return "tensors in memory".into() };
    let named = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize().unwrap_or_default()
    };
    named.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;
    use crate::Dtype;

    /// Counts the archives that are begun in it.
    struct Beginnings(usize);

    impl Sink for Beginnings {
        fn append(&mut self, _: &[u8]) -> Result<()> {
            Ok(())
        }

        fn rewind(&mut self, len: u64) -> Result<()> {
            self.0 += usize::from(len == 0);
            Ok(())
        }
    }

    #[test]
    fn one_large_tensor_meets_its_size_in_one_writing() {
        let values = crate::cli::measure::laplacian(1 << 22, 0.02, 1);
        let bytes = bytemuck::cast_slice(&values);
        let array = Checkpoint::from_array(Dtype::F32, &[1024, 4096], bytes).unwrap();
        for bits in [2.0, 3.0, 4.0] {
            let (options, mut sink) =
                (Options { bits: Some(bits), ..Options::default() }, Beginnings(0));
            let share = array
                .write(None, &Checked::new(&options).unwrap(), &mut sink)
                .unwrap()
                .bits_per_weight
                / bits;
            assert!((0.99..=1.0).contains(&share) && sink.0 == 1, "{bits}: {share} in {}", sink.0);
        }
    }
}
