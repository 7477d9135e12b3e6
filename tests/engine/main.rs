//! The archive, the driver, deltas and the commands.

#[path = "../common/mod.rs"]
mod common;
#[path = "../reference/mod.rs"]
mod reference;

mod commands;
mod deltas;
mod detach;
mod float_mode;
mod layers;
mod library;
mod remote;
mod updates;
