//! Memory-mapped files, and advice on memory.

#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use memmap2::Mmap;

use crate::common::source::{Bytes, Source};
use crate::{Error, Result};

pub(crate) struct Mapped(Mmap);

/// Maps a file for the file-to-file calls, whose documentation forbids changing it meanwhile.
pub(crate) fn map(path: &Path) -> Result<Mapped> {
    let file = File::open(path).map_err(Error::io(path))?;
    // SAFETY: the map is read-only, and every caller's contract says that the file stays as it is.
    unsafe { Mmap::map(&file) }.map(Mapped).map_err(Error::io(path))
}

impl Source for Mapped {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        Ok(Bytes::Borrowed(&self.0[range.start as usize..range.end as usize]))
    }

    #[cfg(target_os = "linux")]
    fn fault_in(&self, range: Range<u64>) {
        let (start, len) = (range.start as usize, (range.end - range.start) as usize);
        let _only_a_hint = self.0.advise_range(memmap2::Advice::PopulateRead, start, len);
    }
}

/// Unmapping takes a tenth as long as the dual codec does, and would be left to one thread.
#[cfg(target_os = "linux")]
impl Drop for Mapped {
    fn drop(&mut self) {
        use rayon::prelude::*;
        const PIECE: usize = 32 << 20;
        if rayon::current_thread_index().is_none() {
            return;
        }
        (0..self.0.len() / PIECE).into_par_iter().for_each(|piece| {
            // SAFETY: nothing borrows the map any more, and dropping pages of a read-only map of a
            // file loses no data.
            let _only_a_hint = unsafe {
                self.0.unchecked_advise_range(
                    memmap2::UncheckedAdvice::DontNeed,
                    piece * PIECE,
                    PIECE,
                )
            };
        });
    }
}

/// Asks Linux to back a large, still untouched buffer with huge pages, which makes its first
/// writing several times faster. Elsewhere it does nothing.
pub fn prefer_huge_pages<T>(buffer: &[T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let range = buffer.as_ptr_range();
    let start = range.start.addr().next_multiple_of(HUGE_PAGE);
    let len = range.end.addr().saturating_sub(start) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within `buffer`, and this advice leaves its contents as they are.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(range.start.with_addr(start).cast_mut().cast(), len, libc::MADV_HUGEPAGE);
        }
    }
}

/// Asks Linux to start writing a range of a file to the disk. Elsewhere it does nothing.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
    // SAFETY: the call takes no pointer, and the descriptor is open while `file` is borrowed.
    #[cfg(target_os = "linux")]
    unsafe {
        let (start, len) = (range.start as _, (range.end - range.start) as _);
        libc::sync_file_range(
            std::os::fd::AsRawFd::as_raw_fd(file),
            start,
            len,
            libc::SYNC_FILE_RANGE_WRITE,
        );
    }
}
