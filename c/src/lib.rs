//! The decoder behind a C interface. `cbindgen.toml` states the contract that all functions share.

mod base;
mod decode;
mod list;
mod open;
mod status;
/// cbindgen:ignore
#[cfg(target_arch = "wasm32")]
mod wasm;

use std::ffi::{CStr, CString, c_char};

use decoder::{Dtype, Error, Result};

fn invalid(reason: impl Into<String>) -> Error {
    Error::InvalidArgument(reason.into())
}

fn given<T>(argument: Option<T>) -> Result<T> {
    argument.ok_or_else(|| invalid("a pointer is null"))
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// An empty array may be a null pointer.
unsafe fn array<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    given((!start.is_null()).then_some(()))?;
    // SAFETY: the caller's pointer is valid for that length.
    Ok(unsafe { std::slice::from_raw_parts(start, len) })
}

unsafe fn string<'a>(start: *const c_char) -> Result<&'a CStr> {
    // SAFETY: the caller's string ends in a NUL.
    given((!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }))
}

unsafe fn text<'a>(start: *const c_char) -> Result<&'a str> {
    // SAFETY: as for `string`.
    unsafe { string(start) }?.to_str().map_err(|_| invalid("a name is not UTF-8"))
}

unsafe fn dtype(name: *const c_char) -> Result<Dtype> {
    // SAFETY: as for `string`.
    let name = unsafe { text(name) }?;
    Dtype::from_name(name).ok_or_else(|| invalid(format!("there is no dtype {name:?}")))
}
