//! Tensors into the caller's buffers, and files into the caller's writer.

use std::ffi::{c_char, c_int, c_void};
use std::io;
use std::ops::Range;
use std::ptr::NonNull;

use decoder::{Progress, Result};

use crate::list::Tensor;
use crate::open::{Archive, Context};
use crate::status::{Status, guard};
use crate::{given, invalid, text};

/// Decodes a tensor into `out`, which may have any alignment and must have exactly `len` bytes for
/// it. A float tensor can be had as "F32", "F16", "BF16" or "F64", and any other in its own `dtype`.
/// After a failure, `out` may hold anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dusq_decode(
    archive: Option<&Archive>,
    tensor: Option<&Tensor>,
    dtype: *const c_char,
    out: *mut c_void,
    len: usize,
) -> Status {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe { decode(archive, tensor, None, dtype, out, len) })
}

/// The same for the rows from `first` up to `end`, reading only the chunks that hold them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dusq_decode_rows(
    archive: Option<&Archive>,
    tensor: Option<&Tensor>,
    first: u64,
    end: u64,
    dtype: *const c_char,
    out: *mut c_void,
    len: usize,
) -> Status {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe { decode(archive, tensor, Some(first..end), dtype, out, len) })
}

unsafe fn decode(
    archive: Option<&Archive>,
    tensor: Option<&Tensor>,
    rows: Option<Range<u64>>,
    dtype: *const c_char,
    out: *mut c_void,
    len: usize,
) -> Result<()> {
    let handle = given(archive)?;
    // SAFETY: the caller passes a listed tensor and a string.
    let (tensor, dtype) = unsafe { (handle.tensor(given(tensor)?)?, crate::dtype(dtype)?) };
    let out = if len == 0 { NonNull::dangling() } else { given(NonNull::new(out.cast()))? };
    // SAFETY: the caller's pointer is valid for that length.
    let out = unsafe { std::slice::from_raw_parts_mut(out.as_ptr(), len) };
    handle.run(|| tensor.decode_bytes_into(rows.unwrap_or(0..tensor.rows()), dtype, out))
}

/// Takes all `len` bytes and returns 0, or else any other number. It runs on the thread that called
/// `dusq_restore`, and must not throw or `longjmp`.
pub type WriteFn =
    Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, len: usize) -> c_int>;

/// Hands the bytes of the file at `path` to `write`, in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dusq_restore(
    archive: Option<&Archive>,
    path: *const c_char,
    write: WriteFn,
    context: *mut c_void,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes a string.
        let (path, write) = (unsafe { text(path) }?, given(write)?);
        let handle = given(archive)?;
        let files = handle.archive.files()?;
        let file = files.iter().find(|file| file.path().to_string_lossy() == path);
        let file = file.ok_or_else(|| invalid(format!("there is no file {path:?}")))?;
        handle.run(|| file.write_to(&mut Writer(write, Context(context)), &Progress::default()))
    })
}

struct Writer(unsafe extern "C" fn(*mut c_void, *const u8, usize) -> c_int, Context);

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the callback is valid during the call that was given it.
        self.1.call(|context| unsafe { self.0(context, bytes.as_ptr(), bytes.len()) })?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
