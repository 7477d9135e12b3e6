//! What JavaScript needs beyond C: memory for its arguments, and its callbacks as pointers.

use std::alloc::{Layout, alloc, dealloc};
use std::ffi::{c_int, c_void};

use crate::decode::WriteFn;
use crate::list::{File, Note, Tensor};
use crate::open::ReadFn;

// `js/src/contents.ts` reads these at fixed offsets.
const _: () =
    assert!(size_of::<Tensor>() == 56 && size_of::<File>() == 16 && size_of::<Note>() == 16);

/// That of the widest vector.
const ALIGNMENT: usize = 16;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    fn read(context: *mut c_void, offset: u64, out: *mut u8, len: usize) -> c_int;
    fn write(context: *mut c_void, bytes: *const u8, len: usize) -> c_int;
}

#[unsafe(no_mangle)]
extern "C" fn dusq_host_reader() -> ReadFn {
    Some(read)
}

#[unsafe(no_mangle)]
extern "C" fn dusq_host_writer() -> WriteFn {
    Some(write)
}

fn layout(len: usize) -> Option<Layout> {
    Layout::from_size_align(len.max(1), ALIGNMENT).ok()
}

/// Null if there is no room.
#[unsafe(no_mangle)]
extern "C" fn dusq_allocate(len: usize) -> *mut u8 {
    // SAFETY: the size is not zero.
    layout(len).map_or(std::ptr::null_mut(), |layout| unsafe { alloc(layout) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dusq_free(bytes: *mut u8, len: usize) {
    // SAFETY: the caller got them from `dusq_allocate`, with that length.
    layout(len).inspect(|&layout| unsafe { dealloc(bytes, layout) });
}
