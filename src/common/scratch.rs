//! Working buffers that each thread reuses, because faulting in fresh pages costs more than
//! decoding into them.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Larger buffers are freed, not kept.
const LARGEST_KEPT: usize = 4 << 20;
/// A chunk at the end of a chain of deltas holds a buffer for each link while it is decoded.
const MOST_KEPT: usize = 24;

thread_local! {
    static FREE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// A slice aligned to a cache line. It starts with **old contents**, not zeros.
pub(crate) struct Scratch<T = u8> {
    lines: Vec<Line>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Self {
        let mut lines = FREE.with_borrow_mut(Vec::pop).unwrap_or_default();
        let needed = (len * size_of::<T>()).div_ceil(size_of::<Line>());
        if lines.len() < needed {
            lines = vec![Line::zeroed(); needed];
        }
        if cfg!(debug_assertions) {
            // Different each time, so that a result that depends on old contents shows.
            static JUNK: AtomicU8 = AtomicU8::new(0);
            bytemuck::cast_slice_mut(&mut lines[..needed]).fill(JUNK.fetch_sub(1, Relaxed));
        }
        Self { lines, len, element: PhantomData }
    }

    /// The bytes of memory that it holds.
    pub fn capacity(&self) -> usize {
        size_of_val(&self.lines[..])
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(
            &bytemuck::cast_slice::<_, u8>(&self.lines)[..self.len * size_of::<T>()],
        )
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes = bytemuck::cast_slice_mut::<_, u8>(&mut self.lines);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of::<T>()])
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        let lines = std::mem::take(&mut self.lines);
        // While a thread exits its pool may be gone already; the buffer is then freed.
        let _ = FREE.try_with(|free| {
            let mut free = free.borrow_mut();
            if free.len() < MOST_KEPT && size_of_val(&lines[..]) <= LARGEST_KEPT {
                free.push(lines);
            }
        });
    }
}
