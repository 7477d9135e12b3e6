//! Integers to bytes and back.

pub(crate) mod cabac;
