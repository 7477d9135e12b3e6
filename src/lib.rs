//! A compression engine for neural-network weights.

#![deny(unsafe_code)]
#![allow(dead_code, unused_imports)]

#[cfg(target_endian = "big")]
compile_error!("dusq needs a little-endian target");

mod codec;
mod convert;
mod dtype;
mod entropy;
mod error;
mod parallel;
mod progress;
mod scratch;
mod simd;
mod source;
pub mod theory;
mod wire;

pub use codec::Codec;
pub use dtype::{Dtype, Element};
pub use entropy::Coder;
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use progress::Progress;
pub use simd::SimdLevel;

/// What a caller lets an archive ask for.
pub struct Limits;
