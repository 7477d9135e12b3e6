//! Which back end runs.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::{Error, Result};

/// An instruction set that the kernels are compiled for. All of them give the same bytes.
///
/// The best one is chosen at run time, unless `DUSQ_SIMD` names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimdLevel {
    /// The target's baseline: SSE2, NEON or WebAssembly SIMD.
    Portable,
    /// AVX2 with F16C.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
}

const BACK_ENDS: [SimdLevel; 3] = [SimdLevel::Portable, SimdLevel::Avx2, SimdLevel::Avx512];

/// The back end that the environment selects, or the value that it holds in error.
static INITIAL: LazyLock<Result<SimdLevel, String>> = LazyLock::new(|| {
    let wanted = std::env::var("DUSQ_SIMD").unwrap_or_default();
    SimdLevel::available()
        .filter(|back_end| wanted.is_empty() || back_end.to_string() == wanted)
        .last()
        .ok_or(wanted)
});

/// An index into `BACK_ENDS`, or out of its range until a back end is forced.
static FORCED: AtomicU8 = AtomicU8::new(u8::MAX);

impl SimdLevel {
    /// The back ends that this CPU can run, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        BACK_ENDS.into_iter().filter(|back_end| back_end.is_supported())
    }

    /// The back end in use. Fails if `DUSQ_SIMD` names none that this CPU can run.
    pub fn current() -> Result<Self> {
        match &*INITIAL {
            Ok(_) => Ok(Self::active()),
            Err(wanted) => {
                let names: Vec<_> =
                    Self::available().map(|back_end| back_end.to_string()).collect();
                Err(Error::InvalidArgument(format!(
                    "DUSQ_SIMD is {wanted:?}, but this CPU offers {}",
                    names.join(", ")
                )))
            }
        }
    }

    /// Makes the whole process use this back end, for tests and benchmarks.
    pub fn force(self) -> Result<()> {
        if !self.is_supported() {
            return Err(Error::InvalidArgument(format!("this CPU has no {self}")));
        }
        FORCED.store(self as u8, Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn active() -> Self {
        let forced = BACK_ENDS.get(usize::from(FORCED.load(Ordering::Relaxed)));
        *forced.or(INITIAL.as_ref().ok()).unwrap_or(&Self::Portable)
    }

    fn is_supported(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => super::avx2::is_supported(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => super::avx512::is_supported(),
            other => other == Self::Portable,
        }
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["portable", "avx2", "avx512"][*self as usize])
    }
}
