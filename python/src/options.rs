//! Options, parsed by the command's own parser.

use std::ffi::OsString;
use std::num::NonZeroU16;

use clap::{CommandFactory, Parser};
use dusq::Progress;
use pyo3::prelude::*;

use crate::errors::OptionError;
use crate::threads::Threads;

/// Each keyword as an option's name, and the arguments that it comes to, which may be none.
pub type Spelled = Vec<(String, Vec<OsString>)>;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct Arguments<T: clap::Args> {
    #[command(flatten)]
    pub options: T,
    #[arg(long)]
    pub threads: Option<NonZeroU16>,
}

impl<T: clap::Args> Arguments<T> {
    pub fn parse(spelled: Spelled) -> PyResult<Self> {
        let command = Self::command();
        // A misspelt `keyword=False` must not pass for having been obeyed.
        for (name, _) in spelled.iter().filter(|(_, arguments)| arguments.is_empty()) {
            if command.get_arguments().all(|known| known.get_long() != Some(name)) {
                return Err(OptionError::new_err(format!("unexpected argument '--{name}' found")));
            }
        }
        Self::try_parse_from(spelled.into_iter().flat_map(|(_, arguments)| arguments)).map_err(
            |error| {
                let text = error.to_string();
                let cause = text.split("\n\nUsage:").next().unwrap_or_default();
                OptionError::new_err(cause.trim_start_matches("error: ").trim_end().to_owned())
            },
        )
    }
}

/// The options of `dusq compress`.
#[pyclass(frozen, module = "dusq._native")]
pub struct Options(Arguments<dusq::Options>);

#[pymethods]
impl Options {
    #[new]
    fn new(arguments: Spelled) -> PyResult<Self> {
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
