//! Compression from end to end, for every codec: items, plan, chunks in parallel, index.

mod duplicates;
mod items;
mod pipeline;
mod report;

use std::path::Path;
use std::time::Instant;

pub(crate) use items::Item;
pub use report::Report;

use crate::archive::{Index, Sink, Writer};
use crate::checkpoint::Reading;
use crate::codec::Method;
use crate::output::OutputFile;
use crate::{Checkpoint, Element, Options, Result, SimdLevel, plan};

/// What the plan gives an item.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choice {
    pub method: Method,
    /// Whether its difference from the base is coded. Only an item with a base may say so.
    pub delta: bool,
}

/// Compresses the checkpoint `src` into the archive `dst`, which appears whole or not at all.
///
/// Unless `options.no_mmap`, the inputs are mapped and must not change during the call.
pub fn compress(src: impl AsRef<Path>, dst: impl AsRef<Path>, options: &Options) -> Result<Report> {
    let started = Instant::now();
    let report = reading(options).open(src.as_ref(), &[])?.compress(dst, options)?;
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
    /// Compresses it into the archive `dst`, which appears whole or not at all.
    pub fn compress(&self, dst: impl AsRef<Path>, options: &Options) -> Result<Report> {
        let base = open_base(options)?;
        let inputs: Vec<_> =
            base.iter().flat_map(|base| &base.origins).chain(&self.origins).cloned().collect();
        let mut output = OutputFile::create(dst.as_ref(), options.force, &inputs)?;
        let report = self.write(base.as_ref(), options, &mut output)?;
        output.commit().map(|()| report)
    }

    /// Compresses it into an archive in memory, replacing the contents of `out`.
    pub fn encode_into(&self, options: &Options, out: &mut Vec<u8>) -> Result<Report> {
        self.write(open_base(options)?.as_ref(), options, out)
    }

    fn write(
        &self,
        base: Option<&Checkpoint<'_>>,
        options: &Options,
        sink: &mut dyn Sink,
    ) -> Result<Report> {
        let started = Instant::now();
        SimdLevel::current()?;
        let (items, contents) = items::collect(self, base, &options.progress)?;
        let choices = plan::plan(&items, options)?;

        let mut writer = Writer::new(sink)?;
        let written = pipeline::run(&items, &choices, &mut writer, &options.progress)?;
        let contents = contents
            .iter()
            .map(|items| items.iter().map(|&item| written.places[item]).collect())
            .collect();
        let mut index = Index { base_name: String::new(), streams: written.streams, contents };
        if index.streams.iter().any(|stream| stream.base.is_some()) {
            index.base_name = base_name(&options.base[0]);
        }
        let size = writer.finish(&index, &self.manifest)?;
        Ok(Report::new(self, &index, size, written.distortion, started.elapsed()))
    }
}

fn reading(options: &Options) -> Reading {
    Reading { mapped: !options.no_mmap }
}

fn open_base(options: &Options) -> Result<Option<Checkpoint<'static>>> {
    (!options.base.is_empty()).then(|| reading(options).open_base(&options.base)).transpose()
}

/// The last component alone: the rest of a path says more of the user than of the base.
fn base_name(path: &Path) -> String {
    let named = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize().unwrap_or_default()
    };
    named.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
