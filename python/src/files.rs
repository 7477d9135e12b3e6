//! Calls that write files. Reports cross to Python as the JSON that `--json` prints.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use dusq::{Checkpoint, Report, RestoreOptions};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::arrays::dtype;
use crate::errors::{DusqError, exception};
use crate::options::{Arguments, Options};
use crate::threads;

#[pyfunction]
pub fn compress(
    py: Python<'_>,
    src: PathBuf,
    dst: Option<PathBuf>,
    options: &Options,
) -> PyResult<String> {
    json(threads::run(py, options.threads(), |progress| {
        let dst = dst.map_or_else(|| dusq::cli::default_archive(&src), Ok)?;
        dusq::compress(&src, dst, &options.with(progress))
    })?)
}

#[pyfunction]
pub fn decompress(
    py: Python<'_>,
    src: PathBuf,
    dst: Option<PathBuf>,
    arguments: Vec<OsString>,
) -> PyResult<PathBuf> {
    let Arguments { options, threads } = Arguments::<RestoreOptions>::parse(arguments)?;
    threads::run(py, threads, |progress| {
        let options = RestoreOptions { progress: progress.clone(), ..options };
        let dst = dst.map_or_else(|| dusq::restored_path(&src, &options), Ok)?;
        dusq::decompress(&src, &dst, &options).map(|_| dst)
    })
}

#[pyfunction]
pub fn save(
    py: Python<'_>,
    tensors: Vec<(String, String, Vec<u64>, PyReadonlyArray1<'_, u8>)>,
    path: PathBuf,
    metadata: Option<BTreeMap<String, String>>,
    options: &Options,
) -> PyResult<String> {
    let borrowed = tensors
        .iter()
        .map(|(name, code, shape, values)| {
            Ok((name.clone(), dtype(code)?, shape.clone(), values.as_slice()?))
        })
        .collect::<PyResult<Vec<_>>>()?;
    let checkpoint = Checkpoint::from_tensors(borrowed, metadata.as_ref()).map_err(exception)?;
    json(threads::run(py, options.threads(), |progress| {
        checkpoint.compress(path, &options.with(progress))
    })?)
}

/// Runs the `dusq` command, which handles signals itself.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| dusq::cli::run(arguments))
}

fn json(report: Report) -> PyResult<String> {
    serde_json::to_string(&report).map_err(|error| DusqError::new_err(error.to_string()))
}
