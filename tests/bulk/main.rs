//! Many inputs, bases that are found, and pipes.

#[path = "../common/mod.rs"]
mod common;

mod many;
mod pipes;
mod relatives;
