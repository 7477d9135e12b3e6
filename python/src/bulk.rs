//! Many inputs in one call.

use std::path::PathBuf;

use dusq::RestoreOptions;
use dusq::bulk::{self, Outcome, Status};
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use serde::Serialize;

use crate::errors::exception;
use crate::files::json;
use crate::options::{self, Keywords, Options};
use crate::threads::{self, Threads};

/// The input, the output, the report as JSON if the work was done, and the error if it failed.
type Row = (PathBuf, Option<PathBuf>, Option<String>, Option<Py<PyBaseException>>);

#[pyfunction]
pub fn compress_all(
    py: Python<'_>,
    inputs: Vec<PathBuf>,
    folder: Option<PathBuf>,
    find_bases: bool,
    options: Options,
) -> PyResult<Vec<Row>> {
    let outcomes = threads::run(py, options.threads, |progress| {
        bulk::compress(&inputs, folder.as_deref(), find_bases, &options.with(progress))
    });
    rows(py, outcomes?)
}

#[pyfunction]
pub fn decompress_all(
    py: Python<'_>,
    archives: Vec<PathBuf>,
    folder: Option<PathBuf>,
    options: Keywords<RestoreOptions>,
) -> PyResult<Vec<Row>> {
    let outcomes = threads::run(py, options.threads, |progress| {
        bulk::decompress(&archives, folder.as_deref(), &options.with(progress))
    });
    rows(py, outcomes?)
}

#[pyfunction]
pub fn verify_all(
    py: Python<'_>,
    archives: Vec<PathBuf>,
    base: Vec<PathBuf>,
    #[pyo3(from_py_with = options::threads)] threads: Threads,
) -> PyResult<Vec<Row>> {
    rows(py, threads::run(py, threads, |progress| bulk::verify(&archives, &base, progress))?)
}

fn rows(py: Python<'_>, outcomes: Vec<Outcome<impl Serialize>>) -> PyResult<Vec<Row>> {
    let rows = outcomes.into_iter().map(|Outcome { input, output, status, .. }| match status {
        Status::Done(report) => Ok((input, output, Some(json(&report)?), None)),
        Status::Skipped => Ok((input, output, None, None)),
        Status::Failed(error) => Ok((input, output, None, Some(exception(error).into_value(py)))),
    });
    rows.collect()
}
