//! Calls on whole checkpoints. Reports cross to Python as the JSON that `--json` prints.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use dusq::RestoreOptions;
use pyo3::prelude::*;
use serde::Serialize;

use crate::errors::{DusqError, warn};
use crate::options::{Keywords, Options};
use crate::threads;
use crate::updates::{Tensors, checkpoint};

type Metadata = Option<BTreeMap<String, String>>;

#[pyfunction]
pub fn compress(
    py: Python<'_>,
    src: PathBuf,
    dst: Option<PathBuf>,
    options: Options,
) -> PyResult<String> {
    let report = threads::run(py, options.threads, |progress| {
        let dst = dst.map_or_else(|| dusq::bulk::default_archive(&src), Ok)?;
        dusq::compress(&src, dst, &options.with(progress))
    })?;
    warn(py, &report.warnings).and_then(|()| json(&report))
}

#[pyfunction]
pub fn decompress(
    py: Python<'_>,
    src: PathBuf,
    dst: Option<PathBuf>,
    options: Keywords<RestoreOptions>,
) -> PyResult<PathBuf> {
    let (report, dst) = threads::run(py, options.threads, |progress| {
        let options = options.with(progress);
        let dst = dst.map_or_else(|| dusq::restored_path(&src, &options), Ok)?;
        dusq::decompress(&src, &dst, &options).map(|report| (report, dst))
    })?;
    warn(py, &report.warnings).map(|()| dst)
}

#[pyfunction]
pub fn detach(
    py: Python<'_>,
    path: PathBuf,
    base: Vec<PathBuf>,
    #[pyo3(from_py_with = crate::options::threads)] threads: threads::Threads,
) -> PyResult<String> {
    json(&threads::run(py, threads, |progress| dusq::detach(path, &base, progress))?)
}

#[pyfunction]
pub fn save_file(
    py: Python<'_>,
    tensors: Tensors<'_>,
    metadata: Metadata,
    base: Option<Tensors<'_>>,
    path: PathBuf,
    options: Options,
) -> PyResult<String> {
    let checkpoint = checkpoint(&tensors, metadata.as_ref(), base.as_ref())?;
    let report = threads::run(py, options.threads, |progress| {
        checkpoint.compress(path, &options.with(progress))
    })?;
    warn(py, &report.warnings).and_then(|()| json(&report))
}

#[pyfunction]
pub fn save(
    py: Python<'_>,
    tensors: Tensors<'_>,
    metadata: Metadata,
    base: Option<Tensors<'_>>,
    options: Options,
) -> PyResult<Vec<u8>> {
    let (checkpoint, mut out) =
        (checkpoint(&tensors, metadata.as_ref(), base.as_ref())?, Vec::new());
    let values = tensors.iter().map(|(_, _, shape, _)| shape.iter().product::<u64>()).sum();
    let values = if options.has_base() { u64::MAX } else { values };
    let report = threads::run_sized(py, options.threads, values, |progress| {
        checkpoint.encode_into(&options.with(progress), &mut out)
    })?;
    warn(py, &report.warnings).map(|()| out)
}

/// Runs the `dusq` command, which handles signals itself.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| dusq::cli::run(arguments))
}

pub fn json(report: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(report).map_err(|error| DusqError::new_err(error.to_string()))
}
