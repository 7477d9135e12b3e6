//! Tensors as differences from a base.

mod base;
mod changes;
mod chunk;
#[cfg(feature = "encode")]
mod closeness;
mod form;
#[cfg(feature = "encode")]
mod matching;
mod ratio;
#[cfg(feature = "encode")]
mod rivals;
mod word;
mod zeros;

pub(crate) use base::{Base, BaseTensor, hash};
pub(crate) use changes::{Change, apply};
pub(crate) use chunk::Chunk;
pub(crate) use form::Form;
#[cfg(feature = "encode")]
pub(crate) use {
    closeness::{sample, saved_bits},
    matching::Matcher,
};
