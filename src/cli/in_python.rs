//! `dusq calibrate`, `evaluate` and `tune`. They run the model, so the Python package has them.

use std::ffi::OsString;

use crate::{Error, Result};

#[derive(clap::Args)]
#[command(disable_help_flag = true, after_help = HOW_TO_INSTALL)]
pub(super) struct Args {
    #[arg(hide = true, allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

const HOW_TO_INSTALL: &str = "this command runs the model in PyTorch. Install it with \
    `pip install 'dusq[calibration]'`, and then run `python -m dusq` with the same arguments";

pub(super) fn run() -> Result<String> {
    Err(Error::InvalidArgument(HOW_TO_INSTALL.into()))
}
