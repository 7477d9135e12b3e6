//! The files that checkpoints are saved in: reading each format and model folders, and assembling
//! new files.

mod file;
mod folder;
mod format;
mod names;
pub(crate) mod npy;
mod npz;
mod open;
mod pieces;
mod pytorch;
pub(crate) mod safetensors;
mod shards;
mod spill;
mod verbatim;
mod zipped;

pub(crate) use open::{Purpose, Reading};
pub(crate) use pieces::{File, Piece};
use pieces::{blocks, digest, in_memory, plain, refuse, slice, tensor};
pub(crate) use shards::ShardIndex;

use super::Checkpoint;

/// The name of the tensor in an `.npy` given alone. Its file's name would keep two such files from
/// being compared, or one from being the other's base.
pub(crate) const LONE_ARRAY: &str = "array";
