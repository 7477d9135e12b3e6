//! Tensors as differences from a base.

mod base;
mod changes;
mod chunk;
mod form;
#[cfg(feature = "encode")]
mod matching;
mod word;
mod zeros;

pub(crate) use base::{Base, BaseTensor, hash};
pub(crate) use changes::{Change, apply};
pub(crate) use chunk::Chunk;
pub(crate) use form::Form;
#[cfg(feature = "encode")]
pub(crate) use matching::Matcher;
