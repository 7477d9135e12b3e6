//! One vector trait, its back ends, and the choice among them at run time.
//!
//! Vectors have 16 logical lanes on every back end, and every operation gives the same bits on
//! all of them, so a kernel's result does not depend on the CPU.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod back_end;
mod bytes;
mod float;
mod float_mode;
mod portable;
mod vector;

pub use back_end::SimdLevel;
pub(crate) use bytes::{ByteKernel, ByteSimd, ROW, WIDEST, Words, run_bytes};
pub(crate) use float::{Bf16, F16, F32, Float, with_float};
pub(crate) use float_mode::StandardFloats;
pub(crate) use vector::{LANES, Simd};

/// A loop written once over [`Simd`].
///
/// `run` and all that it calls must be `#[inline(always)]`, and must keep vector operations out of
/// closures. Otherwise they are compiled without the back end's instructions and crawl.
pub(crate) trait Kernel {
    type Output;
    fn run<S: Simd>(self, s: S) -> Self::Output;
}

/// Runs `kernel` on the back end in use.
///
/// Each back end's entry is a method, which rustc compiles with the kernel's own module. Functions
/// would put all kernels into one unit of compilation, and any change would rebuild them all.
pub(crate) fn run<K: Kernel>(kernel: K) -> K::Output {
    match SimdLevel::active() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a back end is active only if the CPU has its features.
        SimdLevel::Avx512 => unsafe { avx512::OnAvx512::on_avx512(kernel) },
        #[cfg(target_arch = "x86_64")]
        // SAFETY: as above.
        SimdLevel::Avx2 => unsafe { avx2::OnAvx2::on_avx2(kernel) },
        _ => portable::OnPortable::on_portable(kernel),
    }
}

/// Has the compiler vectorize plain loops for the back end in use. `work` and all that it calls
/// must be `#[inline(always)]`.
pub(crate) fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    struct Plain<F>(F);

    impl<T, F: FnOnce() -> T> Kernel for Plain<F> {
        type Output = T;

        #[inline(always)]
        fn run<S: Simd>(self, _: S) -> T {
            self.0()
        }
    }
    run(Plain(work))
}

/// Asks for the cache line `offset` bytes after the start of `bytes`, which may be past its end.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8], offset: usize) {
    let _address = bytes.as_ptr().wrapping_add(offset);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses no memory and never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}

/// Asks for `LINES` lines, spread evenly over the `len` bytes from `offset` on, likewise.
#[inline(always)]
pub(crate) fn prefetch_range<const LINES: usize>(bytes: &[u8], offset: usize, len: usize) {
    (0..LINES).for_each(|line| prefetch(bytes, offset + line * (len / LINES)));
}

/// For a loop whose `offset` into `bytes` rises by a power of two: once a page, touches a page far
/// ahead, whose address is then translated before the loop and its prefetches get there.
#[inline(always)]
pub(crate) fn prefetch_page(bytes: &[u8], offset: usize) {
    if offset.is_multiple_of(4096) {
        prefetch(bytes, offset + (76 << 10));
    }
}

/// The result of `work`, which must be the same on every back end.
#[cfg(test)]
pub(crate) fn same_on_every_back_end<T: PartialEq>(work: impl Fn() -> T) -> T {
    // The back end belongs to the process.
    static BACK_END: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _held = BACK_END.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let results = SimdLevel::available().map(|back_end| back_end.force().map(|()| work()).unwrap());
    let agreed = results.reduce(|first, next| {
        assert!(first == next, "{} differs", SimdLevel::active());
        first
    });
    agreed.expect("the portable back end is always there")
}
