//! Tensors as differences from a base.

mod base;
mod form;
#[cfg(feature = "encode")]
mod matching;

pub(crate) use base::{Base, BaseTensor, hash};
pub(crate) use form::Form;
#[cfg(feature = "encode")]
pub(crate) use matching::Matcher;
