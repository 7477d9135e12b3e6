//! Calls on whole checkpoints. Reports cross to Python as the JSON that `--json` prints.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use dusq::{Checkpoint, Report, RestoreOptions};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::arrays::dtype;
use crate::errors::{DusqError, exception, warn};
use crate::options::{Keywords, Options};
use crate::threads;

/// Each tensor's name, type, shape and bytes.
type Tensors<'py> = Vec<(String, String, Vec<u64>, PyReadonlyArray1<'py, u8>)>;
type Metadata = Option<BTreeMap<String, String>>;

#[pyfunction]
pub fn compress(
    py: Python<'_>,
    src: PathBuf,
    dst: Option<PathBuf>,
    options: Options,
) -> PyResult<String> {
    json(
        py,
        threads::run(py, options.threads, |progress| {
            let dst = dst.map_or_else(|| dusq::cli::default_archive(&src), Ok)?;
            dusq::compress(&src, dst, &options.with(progress))
        })?,
    )
}

#[pyfunction]
pub fn decompress(
    py: Python<'_>,
    src: PathBuf,
    dst: Option<PathBuf>,
    keywords: Keywords<RestoreOptions>,
) -> PyResult<PathBuf> {
    let Keywords { options, threads } = keywords;
    let (report, dst) = threads::run(py, threads, |progress| {
        let options = RestoreOptions { progress: progress.clone(), ..options };
        let dst = dst.map_or_else(|| dusq::restored_path(&src, &options), Ok)?;
        dusq::decompress(&src, &dst, &options).map(|report| (report, dst))
    })?;
    warn(py, &report.warnings).map(|()| dst)
}

#[pyfunction]
pub fn save_file(
    py: Python<'_>,
    tensors: Tensors<'_>,
    metadata: Metadata,
    path: PathBuf,
    options: Options,
) -> PyResult<String> {
    let checkpoint = checkpoint(&tensors, metadata)?;
    json(
        py,
        threads::run(py, options.threads, |progress| {
            checkpoint.compress(path, &options.with(progress))
        })?,
    )
}

#[pyfunction]
pub fn save(
    py: Python<'_>,
    tensors: Tensors<'_>,
    metadata: Metadata,
    options: Options,
) -> PyResult<Vec<u8>> {
    let (checkpoint, mut out) = (checkpoint(&tensors, metadata)?, Vec::new());
    let report = threads::run(py, options.threads, |progress| {
        checkpoint.encode_into(&options.with(progress), &mut out)
    })?;
    warn(py, &report.warnings).map(|()| out)
}

/// Runs the `dusq` command, which handles signals itself.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| dusq::cli::run(arguments))
}

fn json(py: Python<'_>, report: Report) -> PyResult<String> {
    warn(py, &report.warnings)?;
    serde_json::to_string(&report).map_err(|error| DusqError::new_err(error.to_string()))
}

fn checkpoint<'a>(tensors: &'a Tensors<'_>, metadata: Metadata) -> PyResult<Checkpoint<'a>> {
    let borrowed = tensors.iter().map(|(name, code, shape, values)| {
        Ok((name.clone(), dtype(code)?, shape.clone(), values.as_slice()?))
    });
    Checkpoint::from_tensors(borrowed.collect::<PyResult<Vec<_>>>()?, metadata.as_ref())
        .map_err(exception)
}
