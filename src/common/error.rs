//! The one error type.

use std::io;
use std::path::{Path, PathBuf};

/// The result of a dusq call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Names that come from a file are escaped in the message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused to read or write a file.
    #[error("{path:?}: {source}")]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The reader of [`Archive::from_reader`](crate::Archive::from_reader) failed.
    #[error("cannot read the archive: {0}")]
    Read(#[source] io::Error),
    /// The caller's writer failed.
    #[error("cannot write the output: {0}")]
    Write(#[source] io::Error),
    /// The input is not a checkpoint that dusq can read.
    #[error("{path:?}: {reason}")]
    Checkpoint {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The output would replace something that it must not.
    #[error("{path:?}: {reason}")]
    Output {
        /// The output.
        path: PathBuf,
        /// Why it is refused.
        reason: String,
    },
    /// The bytes do not start as an archive does.
    #[error("not a dusq archive")]
    NotAnArchive,
    /// The archive needs a newer dusq.
    #[error("the archive uses {0}, which this version of dusq does not know")]
    Unsupported(String),
    /// The archive is truncated, fails a checksum or breaks a rule of the format.
    #[error("damaged archive: {0}")]
    Damaged(&'static str),
    /// The archive asks for more than the caller's [`Limits`](crate::Limits) allow.
    #[error("the archive claims {claimed} {what}; the limit is {limit}")]
    Limit {
        /// What is counted.
        what: &'static str,
        /// The archive's figure.
        claimed: u64,
        /// The caller's limit.
        limit: u64,
    },
    /// A delta's base is missing, or is not the one that it was made from.
    #[error("{0}")]
    Base(String),
    /// No tensor has this name.
    #[error("there is no tensor named {0:?}")]
    NoSuchTensor(String),
    /// A value does not fit the dtype asked for.
    #[error("tensor {tensor:?} has values too large for {dtype}")]
    Overflow {
        /// The tensor's name.
        tensor: String,
        /// The dtype asked for.
        dtype: crate::Dtype,
    },
    /// An option, buffer or range is wrong, or contradicts another.
    #[error("{0}")]
    InvalidArgument(String),
    /// The work was cancelled through its [`Progress`](crate::Progress).
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// For `map_err`: names the file in an I/O error.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

/// Fails with [`Error::Damaged`] unless `holds`.
pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Damaged(otherwise)) }
}
