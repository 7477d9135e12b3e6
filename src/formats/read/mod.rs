//! Opening files and folders, and the tools that every format's reader uses.

pub(super) mod cursor;
mod folder;
mod input;
mod lone;
pub(super) mod mistakes;
mod names;
mod needed;
mod open;
mod shards;
mod spill;
pub(super) mod splicer;
mod unpack;
pub(super) mod zipped;

pub(super) use input::{Fault, Input, Parsed, refuse, unreadable};
pub(crate) use names::{Name, converted_path};
pub(crate) use needed::NeededBases;
pub(crate) use open::{Purpose, Reading, base_beside};
pub(crate) use shards::ShardIndex;
pub(crate) use unpack::unpack;
