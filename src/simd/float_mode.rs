//! The thread's floating-point mode.
//!
//! A host may flush subnormals to zero, as `torch.set_flush_denormal` and libraries built with
//! `-ffast-math` do, or round in another direction, and new threads inherit that. The format is
//! defined in the standard mode, so every entry point and every parallel task starts by entering it.

use std::marker::PhantomData;

use register::{CONTROLS, Mode, STANDARD};

/// Until it is dropped, this thread rounds to nearest, keeps subnormals and traps on nothing.
#[must_use = "the host's mode comes back when this is dropped"]
pub(crate) struct StandardFloats {
    /// The host's mode, unless that was the standard one. Writing the register is the slow part.
    host: Option<Mode>,
    this_thread: PhantomData<*const ()>,
}

impl StandardFloats {
    #[inline]
    pub fn enter() -> Self {
        let host = Some(register::read()).filter(|mode| mode & CONTROLS != STANDARD);
        if host.is_some() {
            register::write(STANDARD);
        }
        Self { host, this_thread: PhantomData }
    }
}

impl Drop for StandardFloats {
    #[inline]
    fn drop(&mut self) {
        if let Some(mode) = self.host {
            register::write(mode);
        }
    }
}

/// MXCSR.
#[cfg(any(target_arch = "x86_64", all(target_arch = "x86", target_feature = "sse")))]
mod register {
    use std::arch::asm;

    pub type Mode = u32;
    /// The low six bits only record which exceptions have happened.
    pub const CONTROLS: Mode = !0x3f;
    /// All six exceptions are masked.
    pub const STANDARD: Mode = 0x1f80;

    #[inline]
    pub fn read() -> Mode {
        let mut mode = 0;
        // SAFETY: it writes the four bytes of `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn write(mode: Mode) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the host called it in.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Mode = u64;
    pub const CONTROLS: Mode = !0;
    pub const STANDARD: Mode = 0;

    #[inline]
    pub fn read() -> Mode {
        let mode;
        // SAFETY: it reads a register that any program may.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn write(mode: Mode) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the host called it in.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack, preserves_flags)) };
    }
}

/// WebAssembly has only the standard mode, and other targets are taken to be in it.
#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "x86", target_feature = "sse"),
    target_arch = "aarch64"
)))]
mod register {
    pub type Mode = u8;
    pub const CONTROLS: Mode = !0;
    pub const STANDARD: Mode = 0;

    pub fn read() -> Mode {
        STANDARD
    }

    pub fn write(_: Mode) {}
}
