//! Keyword arguments as the library's options.

mod values;

use std::num::NonZeroU16;

use dusq::{Progress, RestoreOptions};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use self::values::{Size, Value};
use crate::errors::OptionError;
use crate::threads::Threads;

/// A call's `**options`: those of the library, and `threads`.
pub struct Keywords<T> {
    pub options: T,
    pub threads: Threads,
}

pub type Options = Keywords<dusq::Options>;

/// Makes each listed field a keyword, read by its type's [`Value`] or by the function after `=`.
/// It does not compile while a field is missing.
macro_rules! keywords {
    ($options:path { $($field:ident $(= $read:expr)?,)* }) => {
        impl Fields for $options {
            const NAMES: &[&str] = &[$(stringify!($field)),*];

            fn set(&mut self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
                let Self { $($field,)* progress: _ } = self;
                match name {
                    $(stringify!($field) => *$field = read(name, value)$(.map($read))??,)*
                    _ => unreachable!("the name is one of `NAMES`"),
                }
                Ok(())
            }
        }

        impl Keywords<$options> {
            pub fn with(mut self, progress: &Progress) -> $options {
                self.options.progress = progress.clone();
                self.options
            }
        }
    };
}

keywords!(dusq::Options {
    codec,
    bits,
    size = Size::bytes,
    sqnr,
    calibration,
    keep,
    rule,
    dry_run,
    step,
    no_trellis,
    entropy,
    clusters,
    pdf_factor,
    no_upper_bound,
    plain_lloyd,
    block,
    reference_std,
    design,
    seed,
    base,
    exclude,
    all_files,
    force,
    no_mmap,
});

keywords!(RestoreOptions { base, only, dtype, to, max_size = Size::bytes, force, no_mmap, });

trait Fields: Default {
    const NAMES: &[&str];

    fn set(&mut self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()>;
}

impl<T: Fields> FromPyObject<'_, '_> for Keywords<T> {
    type Error = PyErr;

    fn extract(keywords: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let mut read = Self { options: T::default(), threads: None };
        for (name, value) in keywords.cast::<PyDict>()?.iter() {
            match name.extract()? {
                "threads" => read.threads = threads(&value)?,
                name if T::NAMES.contains(&name) => read.options.set(name, &value)?,
                name => return Err(unknown(name, T::NAMES, value.py())?),
            }
        }
        Ok(read)
    }
}

impl Options {
    pub fn has_base(&self) -> bool {
        !self.options.base.is_empty()
    }
}

pub fn threads(value: &Bound<'_, PyAny>) -> PyResult<Threads> {
    read::<Option<NonZeroU16>>("threads", value)
}

/// `None` and `False` leave any option at its default.
fn read<T: Value + Default>(name: &str, value: &Bound<'_, PyAny>) -> PyResult<T> {
    if value.is_none() || value.is(&*pyo3::types::PyBool::new(value.py(), false)) {
        return Ok(T::default());
    }
    values::require(name, value)
}

fn unknown(name: &str, names: &[&str], py: Python<'_>) -> PyResult<PyErr> {
    let close = py.import("difflib")?.call_method1("get_close_matches", (name, names, 1))?;
    let hint = match close.extract::<Vec<String>>()?.first() {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the options are {} and threads", names.join(", ")),
    };
    Ok(OptionError::new_err(format!("there is no option `{name}`: {hint}")))
}
