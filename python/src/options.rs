//! Options, parsed by the command's own parser.

use std::ffi::OsString;
use std::num::NonZeroU16;

use clap::Parser;
use dusq::Progress;
use pyo3::prelude::*;

use crate::errors::OptionError;
use crate::threads::Threads;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct Arguments<T: clap::Args> {
    #[command(flatten)]
    pub options: T,
    #[arg(long)]
    pub threads: Option<NonZeroU16>,
}

impl<T: clap::Args> Arguments<T> {
    pub fn parse(arguments: Vec<OsString>) -> PyResult<Self> {
        Self::try_parse_from(arguments).map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\nUsage:").next().unwrap_or_default();
            OptionError::new_err(cause.trim_start_matches("error: ").trim_end().to_owned())
        })
    }
}

/// The options of `dusq compress`.
#[pyclass(frozen, module = "dusq._native")]
pub struct Options(Arguments<dusq::Options>);

#[pymethods]
impl Options {
    #[new]
    fn new(arguments: Vec<OsString>) -> PyResult<Self> {
        Arguments::parse(arguments).map(Self)
    }
}

impl Options {
    pub fn threads(&self) -> Threads {
        self.0.threads
    }

    pub fn has_base(&self) -> bool {
        !self.0.options.base.is_empty()
    }

    pub fn with(&self, progress: &Progress) -> dusq::Options {
        dusq::Options { progress: progress.clone(), ..self.0.options.clone() }
    }
}
