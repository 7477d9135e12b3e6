//! Writing a checkpoint's files back.

#[cfg(feature = "encode")]
mod converted;
#[cfg(feature = "encode")]
mod decompress;
#[cfg(feature = "encode")]
mod extensions;
mod names;
#[cfg(feature = "encode")]
mod options;
#[cfg(feature = "encode")]
mod rewrite;
#[cfg(feature = "encode")]
mod selection;
mod side_files;
mod stored;
#[cfg(feature = "encode")]
mod targets;
#[cfg(feature = "encode")]
mod verify;

pub use side_files::SideFile;
pub use stored::StoredFile;
#[cfg(feature = "encode")]
pub use {
    decompress::{decompress, decompress_to},
    extensions::restored_path,
    options::{FileFormat, RestoreOptions, RestoreReport},
    verify::{VerifyReport, verify},
};
