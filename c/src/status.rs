//! Errors and panics as a status, with a message for the thread that got it.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use decoder::{Error, Result};

/// How a call ended. Unless it is DUSQ_OK, `dusq_error` says why.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "C has one namespace")]
pub enum Status {
    /// It succeeded.
    DusqOk,
    /// A file or a callback failed.
    DusqIo,
    /// The bytes are no archive, or a damaged one.
    DusqDamaged,
    /// The archive needs a newer dusq.
    DusqUnsupported,
    /// The archive asks for more than the limits allow.
    DusqLimit,
    /// A delta's base is missing or wrong.
    DusqBase,
    /// No tensor has that name.
    DusqNotFound,
    /// A value is too large for the dtype asked for.
    DusqOverflow,
    /// An argument is wrong.
    DusqInvalidArgument,
    /// A fault in dusq itself.
    DusqInternal,
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Why this thread's last failed call failed, in UTF-8. It lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn dusq_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of a C function. Nothing unwinds out of it.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    let (status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Status::DusqOk,
        Ok(Err(error)) => (status(&error), error.to_string()),
        Err(_) => (Status::DusqInternal, "dusq panicked; please report it".into()),
    };
    // A thread that is exiting has lost its place for a message.
    let _ = MESSAGE.try_with(|kept| kept.replace(crate::c_string(&message)));
    status
}

fn status(error: &Error) -> Status {
    match error {
        Error::Io { .. } | Error::Read(_) | Error::Write(_) => Status::DusqIo,
        Error::NotAnArchive | Error::Damaged(_) => Status::DusqDamaged,
        Error::Unsupported(_) => Status::DusqUnsupported,
        Error::Limit { .. } => Status::DusqLimit,
        Error::Base(_) => Status::DusqBase,
        Error::NoSuchTensor(_) => Status::DusqNotFound,
        Error::Overflow { .. } => Status::DusqOverflow,
        _ => Status::DusqInvalidArgument,
    }
}

#[test]
fn a_panic_becomes_a_status() {
    assert_eq!(guard(|| panic!("on purpose")), Status::DusqInternal);
    assert!(MESSAGE.with_borrow(|message| message.to_str().unwrap().contains("panicked")));
}
