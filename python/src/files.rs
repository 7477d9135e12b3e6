//! Calls on whole checkpoints. Reports cross to Python as the JSON that `--json` prints.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use dusq::{Checkpoint, Report, RestoreOptions};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::arrays::dtype;
use crate::errors::{DusqError, exception};
use crate::options::{Arguments, Options, Spelled};
use crate::threads;

/// Each tensor's name, type, shape and bytes.
type Tensors<'py> = Vec<(String, String, Vec<u64>, PyReadonlyArray1<'py, u8>)>;
type Metadata = Option<BTreeMap<String, String>>;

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
    arguments: Spelled,
) -> PyResult<PathBuf> {
    let Arguments { options, threads } = Arguments::<RestoreOptions>::parse(arguments)?;
    threads::run(py, threads, |progress| {
        let options = RestoreOptions { progress: progress.clone(), ..options };
        let dst = dst.map_or_else(|| dusq::restored_path(&src, &options), Ok)?;
        dusq::decompress(&src, &dst, &options).map(|_| dst)
    })
}

#[pyfunction]
pub fn save_file(
    py: Python<'_>,
    tensors: Tensors<'_>,
    metadata: Metadata,
    path: PathBuf,
    options: &Options,
) -> PyResult<String> {
    let checkpoint = checkpoint(&tensors, metadata)?;
    json(threads::run(py, options.threads(), |progress| {
        checkpoint.compress(path, &options.with(progress))
    })?)
}

#[pyfunction]
pub fn save(
    py: Python<'_>,
    tensors: Tensors<'_>,
    metadata: Metadata,
    options: &Options,
) -> PyResult<Vec<u8>> {
    let (checkpoint, mut out) = (checkpoint(&tensors, metadata)?, Vec::new());
    threads::run(py, options.threads(), |progress| {
        checkpoint.encode_into(&options.with(progress), &mut out)
    })?;
    Ok(out)
}

/// Runs the `dusq` command, which handles signals itself.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| dusq::cli::run(arguments))
}

fn json(report: Report) -> PyResult<String> {
    serde_json::to_string(&report).map_err(|error| DusqError::new_err(error.to_string()))
}

fn checkpoint<'a>(tensors: &'a Tensors<'_>, metadata: Metadata) -> PyResult<Checkpoint<'a>> {
    let borrowed = tensors.iter().map(|(name, code, shape, values)| {
        Ok((name.clone(), dtype(code)?, shape.clone(), values.as_slice()?))
    });
    Checkpoint::from_tensors(borrowed.collect::<PyResult<Vec<_>>>()?, metadata.as_ref())
        .map_err(exception)
}
