//! dusq's errors as exceptions, and its warnings.

use dusq::Error;
use pyo3::create_exception;
use pyo3::exceptions::{
    PyFileExistsError, PyKeyError, PyKeyboardInterrupt, PyOSError, PyOverflowError, PyUserWarning,
    PyValueError,
};
use pyo3::prelude::*;

create_exception!(dusq, DusqError, PyValueError, "The base class of dusq's own exceptions.");
create_exception!(dusq, ArchiveError, DusqError, "An archive is damaged, too large or too new.");
create_exception!(dusq, DeltaError, DusqError, "A base is missing, wrong or unrelated.");
create_exception!(
    dusq,
    InputError,
    DusqError,
    "A file or folder is no checkpoint that dusq reads."
);
create_exception!(dusq, OptionError, DusqError, "An argument is wrong, or contradicts another.");
create_exception!(dusq, DusqWarning, PyUserWarning, "What the `dusq` command would warn of.");

/// Warns on behalf of the code that called the package's function.
pub fn warn(py: Python<'_>, warnings: &[String]) -> PyResult<()> {
    warnings.iter().try_for_each(|warning| {
        let arguments = (warning, py.get_type::<DusqWarning>(), 2);
        py.import("warnings")?.call_method1("warn", arguments).map(drop)
    })
}

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        // Given the number, Python picks the subclass, such as `FileNotFoundError`.
        Error::Io { path, source } => match source.raw_os_error().filter(|_| cfg!(unix)) {
            Some(number) => PyOSError::new_err((number, source.to_string(), path.into_os_string())),
            None => std::io::Error::new(source.kind(), message).into(),
        },
        // This gives back the exception of a Python object that was read.
        Error::Read(source) | Error::Write(source) => source.into(),
        Error::Output { path, .. } if path.exists() => PyFileExistsError::new_err(message),
        Error::Output { .. } | Error::InvalidArgument(_) => OptionError::new_err(message),
        Error::Checkpoint { .. } => InputError::new_err(message),
        Error::NotAnArchive | Error::Unsupported(_) | Error::Damaged(_) | Error::Limit { .. } => {
            ArchiveError::new_err(message)
        }
        Error::Base(_) => DeltaError::new_err(message),
        Error::NoSuchTensor(name) => PyKeyError::new_err(name),
        Error::Overflow { .. } => PyOverflowError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        _ => DusqError::new_err(message),
    }
}
