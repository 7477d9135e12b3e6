//! Opening and closing.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::sync::mpsc::{self, Receiver};

use decoder::{Prefetch, Result};

use crate::list::Contents;
use crate::status::{Status, guard};
use crate::{array, c_string, given};

/// An open archive.
pub struct Archive {
    pub(crate) ahead: Option<Prefetch>,
    pub(crate) archive: decoder::Archive<'static>,
    pub(crate) contents: Contents,
    pub(crate) base_name: Option<CString>,
    one_thread: bool,
    /// Its own and its bases'. They come last, so that they are dropped after the archive.
    pub(crate) callbacks: Vec<Callback>,
}

impl Archive {
    /// Runs `work` on the threads that it may use.
    pub(crate) fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.one_thread { decoder::on_this_thread(work) } else { work() }
    }
}

/// Dropping it waits until no thread can call the caller's reader any more.
pub(crate) struct Callback(Receiver<()>);

impl Drop for Callback {
    fn drop(&mut self) {
        let _disconnected = self.0.recv();
    }
}

/// The caller's own pointer, which goes back to a callback.
pub(crate) struct Context(pub *mut c_void);

// SAFETY: the header says that a callback may run on any thread.
unsafe impl Send for Context {}
// SAFETY: and, for a reader, on several at once.
unsafe impl Sync for Context {}

impl Context {
    pub fn call(&self, callback: impl FnOnce(*mut c_void) -> c_int) -> io::Result<()> {
        match callback(self.0) {
            0 => Ok(()),
            code => Err(io::Error::other(format!("the callback returned {code}"))),
        }
    }
}

/// Bounds on what an archive may claim, which are checked when it is opened, and on the threads that
/// it may use. 0 stands for the default.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// Bytes in all tensors and files, decoded; by default, 4 TiB.
    pub decoded_bytes: u64,
    /// Tensors, headers and side files; by default, 4,194,304.
    pub tensors: u64,
    /// Bytes in the index; by default, 256 MiB.
    pub index_bytes: u64,
    /// Decode on the calling thread alone, as the child of a `fork` must. By default, on all cores.
    pub one_thread: bool,
}

/// Fills all `len` bytes of `out` from `offset`, and returns 0, or else any other number. Any thread
/// may call it, several at once, until the archive is closed. It must not throw or `longjmp`.
pub type ReadFn = Option<
    unsafe extern "C" fn(context: *mut c_void, offset: u64, out: *mut u8, len: usize) -> c_int,
>;

type Out<'a> = Option<&'a mut MaybeUninit<Option<Box<Archive>>>>;

/// Opens a file, of which only the index is read now. `limits` may be null. Each of the three ways
/// to open sets `*archive`, to null if it fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dusq_open(
    path: *const c_char,
    limits: Option<&Limits>,
    archive: Option<&mut MaybeUninit<Option<Box<Archive>>>>,
) -> Status {
    open(limits, archive, Vec::new(), |limits| {
        // SAFETY: the caller passes a string.
        #[cfg(unix)]
        let path: &std::ffi::OsStr =
            std::os::unix::ffi::OsStrExt::from_bytes(unsafe { crate::string(path) }?.to_bytes());
        // SAFETY: as above.
        #[cfg(not(unix))]
        let path = unsafe { crate::text(path) }?;
        decoder::Archive::open_with_limits(path, limits)
    })
}

/// Opens bytes in memory, which must stay as they are until the archive is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dusq_open_memory(
    bytes: *const c_void,
    len: usize,
    limits: Option<&Limits>,
    archive: Option<&mut MaybeUninit<Option<Box<Archive>>>>,
) -> Status {
    open(limits, archive, Vec::new(), |limits| {
        // SAFETY: the caller keeps the bytes for as long as the archive.
        decoder::Archive::from_bytes_with_limits(unsafe { array(bytes.cast::<u8>(), len) }?, limits)
    })
}

/// Opens `len` bytes behind a callback. Reads are few and large, so each may be a request over a
/// network: at most three now, and two for a tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dusq_open_reader(
    read: ReadFn,
    context: *mut c_void,
    len: u64,
    limits: Option<&Limits>,
    archive: Option<&mut MaybeUninit<Option<Box<Archive>>>>,
) -> Status {
    let (context, (alive, ended)) = (Context(context), mpsc::channel());
    open(limits, archive, vec![Callback(ended)], move |limits| {
        let read = given(read)?;
        let read_at = move |offset, out: &mut [u8]| {
            let _alive = &alive;
            // SAFETY: the callback is valid until the archive is closed, which waits for `alive`.
            context.call(|context| unsafe { read(context, offset, out.as_mut_ptr(), out.len()) })
        };
        decoder::Archive::from_reader(len, read_at, limits)
    })
}

fn open(
    limits: Option<&Limits>,
    out: Out<'_>,
    mut callbacks: Vec<Callback>,
    open: impl FnOnce(&decoder::Limits) -> Result<decoder::Archive<'static>>,
) -> Status {
    let (limits, usual) = (limits.copied().unwrap_or_default(), decoder::Limits::default());
    let one_thread = limits.one_thread;
    let or = |limit, usual| if limit == 0 { usual } else { limit };
    let limits = decoder::Limits {
        decoded_bytes: or(limits.decoded_bytes, usual.decoded_bytes),
        tensors: or(limits.tensors, usual.tensors),
        index_bytes: or(limits.index_bytes, usual.index_bytes),
    };
    guard(|| {
        let out = given(out)?.write(None);
        let archive = open(&limits)?;
        let (contents, callbacks) = (Contents::default(), std::mem::take(&mut callbacks));
        let base_name = archive.base_name().map(c_string);
        let handle = Archive { ahead: None, archive, contents, base_name, one_thread, callbacks };
        *out = Some(Box::new(handle));
        Ok(())
    })
}

/// Says that every tensor will be decoded, in about their order. An archive behind a callback then
/// reads ahead in large ranges, 16 at a time. For any other this does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn dusq_prefetch(archive: Option<&mut Archive>) -> Status {
    guard(|| given(archive).map(|handle| handle.ahead = Some(handle.archive.prefetch_all())))
}

/// Frees an archive and its base, once the reads that are under way have ended. It may be null.
#[unsafe(no_mangle)]
pub extern "C" fn dusq_close(archive: Option<Box<Archive>>) {
    guard(|| {
        drop(archive);
        Ok(())
    });
}
