//! The files that checkpoints are saved in.
//!
//! `kinds` has a module for each format, which finds the tensors in a file. `read` opens paths and
//! folders with them. `write` puts files together again, and needs no format's parser for that.

#[cfg(feature = "encode")]
mod kinds;
mod notes;
mod pieces;
#[cfg(feature = "encode")]
mod read;
mod write;

pub(crate) use pieces::{File, Piece, by_path, windows};
pub(crate) use write::{Contents, size_of_target, write_at, write_in_order};
#[cfg(feature = "encode")]
pub(crate) use {
    kinds::{Format, npy, safetensors},
    read::{Name, NeededBases, Purpose, Reading, ShardIndex, base_beside, converted_path, unpack},
};

/// The name of the tensor in a file that holds nothing else. Its file's name would keep two such
/// files from being compared, or one from being the other's base.
pub(crate) const LONE_ARRAY: &str = "array";
