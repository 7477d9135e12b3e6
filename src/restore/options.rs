//! What the user asks of restoring, and what came of it.

use std::path::PathBuf;

use crate::{Dtype, Limits, Progress};

/// Options of [`decompress`](crate::decompress), named as on the command line.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct RestoreOptions {
    /// The base of a delta: a checkpoint or an archive. Repeat it for that archive's own bases.
    /// Those that lie beside their deltas are found without it.
    #[cfg_attr(feature = "cli", arg(long))]
    pub base: Vec<PathBuf>,
    /// Restore only the tensors whose names match. Repeat it for several patterns. 'unet/*' selects
    /// a subfolder's model. With an output that ends in .safetensors, a folder's tensors go into
    /// that one file.
    #[cfg_attr(feature = "cli", arg(long, value_name = "GLOB"))]
    pub only: Vec<String>,
    /// Convert float tensors to f32, f16, bf16 or f64.
    #[cfg_attr(feature = "cli", arg(long, value_parser = parse_dtype))]
    pub dtype: Option<Dtype>,
    /// Write the model's files in this format instead of their own. An output that ends in
    /// .safetensors does the same for a single file.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FORMAT"))]
    pub to: Option<FileFormat>,
    /// Refuse an archive that decodes to more than this, such as 20GB; by default, 4TiB.
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE", value_parser = crate::options::read_size))]
    pub max_size: Option<u64>,
    /// Replace the output if it exists. Other files in a folder stay.
    #[cfg_attr(feature = "cli", arg(short, long))]
    pub force: bool,
    /// Read files instead of mapping them: safe if they may change, and faster on network disks.
    #[cfg_attr(feature = "cli", arg(long))]
    pub no_mmap: bool,
    /// Watches or cancels the call.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub progress: Progress,
}

/// A format that restored files can be converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum FileFormat {
    /// It holds the tensors, and the other values of a PyTorch file as notes.
    Safetensors,
}

impl RestoreOptions {
    pub(super) fn limits(&self) -> Limits {
        let usual = Limits::default();
        Limits { decoded_bytes: self.max_size.unwrap_or(usual.decoded_bytes), ..usual }
    }

    pub(super) fn rewrites(&self) -> bool {
        !self.only.is_empty() || self.dtype.is_some()
    }
}

#[cfg(feature = "cli")]
fn parse_dtype(name: &str) -> Result<Dtype, &'static str> {
    Dtype::float_from_name(name).ok_or("use f32, f16, bf16 or f64")
}

/// What [`decompress`](crate::decompress) did.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct RestoreReport {
    /// The archive's size.
    pub input_bytes: u64,
    /// The size of what was written.
    pub output_bytes: u64,
    /// The number of files written.
    pub files: usize,
    /// The number of tensors in them.
    pub tensors: usize,
    /// For a single file, the extension that suits its format, such as `safetensors`.
    pub format: Option<String>,
    /// What the user should know of the output, in whole sentences.
    pub warnings: Vec<String>,
    /// The time taken.
    pub seconds: f64,
}
