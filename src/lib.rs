//! A compression engine for neural-network weights.
//!
//! There are three levels:
//!
//! - `compress` and `decompress` go from file to file.
//! - [`Archive`] decodes a [`Tensor`], or a range of its rows, into the caller's buffer.
//! - `encode` and [`decode`] take a plain slice, such as a gradient or an update.
//!
//! Work runs in the caller's rayon pool. With `default-features = false` the crate only decodes.

#![deny(unsafe_code)]
// Each codec keeps its two directions together, and the linker drops the one that is not called.
#![cfg_attr(not(feature = "encode"), allow(dead_code, unused_imports))]

#[cfg(target_endian = "big")]
compile_error!("dusq needs a little-endian target");

mod archive;
mod codec;
mod common;
mod delta;
mod entropy;
mod formats;
mod restore;
mod simd;
mod tensor;
pub mod theory;
mod threads;

pub use archive::{Archive, Limits, Prefetch, Tensor, TensorMut, decode, decode_into};
pub use codec::Codec;
pub use codec::codebook::{Clustering, Settings as CodebookSettings, cluster};
pub use codec::unbiased::Bucket;
pub use common::dtype::{Dtype, Element};
pub use common::error::{Error, Result};
pub use common::map::prefer_huge_pages;
pub use entropy::Coder;
pub use half::{bf16, f16};
pub use restore::{SideFile, StoredFile};
pub use simd::SimdLevel;
pub use tensor::Checkpoint;
pub use threads::{Progress, on_this_thread};

#[cfg(feature = "encode")]
pub mod bulk;
#[cfg(feature = "encode")]
mod compare;
#[cfg(feature = "encode")]
mod driver;
#[cfg(feature = "encode")]
mod options;
#[cfg(feature = "encode")]
mod output;
#[cfg(feature = "encode")]
mod plan;

#[cfg(feature = "encode")]
pub use {
    compare::{Comparison, Difference, FileComparison, TensorComparison, compare},
    driver::{Detached, PlannedTensor, Report, compress, detach, encode, encode_into},
    options::{Options, Rule},
    restore::{
        FileFormat, RestoreOptions, RestoreReport, VerifyReport, decompress, decompress_to,
        restored_path, verify,
    },
    tensor::bulk::WorstTensor,
};

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
