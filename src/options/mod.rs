//! What the user asks of compression. The command, Python and Rust all fill in [`Options`], which
//! are checked once, into [`Checked`].
//!
//! Messages name an option as its field, in backticks. The command spells that as its flag.

mod checked;
mod pattern;
mod request;
mod rule;

use std::path::PathBuf;

pub(crate) use checked::Checked;
pub(crate) use pattern::Pattern;
pub(crate) use request::{Coding, Goal, Request};
pub use rule::Rule;

use crate::theory::DualMode;
use crate::{Codec, Coder, Progress};

/// Options of [`compress`](crate::compress) and [`encode`](crate::encode), named as on the command
/// line. The defaults keep a model working. Options that contradict each other are an error.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct Options {
    /// How to store the weights; by default, uniform. Biases, norms, masks and the like stay exact.
    #[cfg_attr(feature = "cli", arg(long))]
    pub codec: Option<Codec>,
    /// Make the whole archive this many bits a weight, or up to 1% less, and share them between
    /// the tensors so as to do the least damage. With no size or precision given, tensors get about
    /// 6.8 bits, which keeps a model working.
    #[cfg_attr(feature = "cli", arg(long, value_name = "B", help_heading = "Size and quality"))]
    pub bits: Option<f64>,
    /// The same for a size in bytes, such as 700MB or 1.5GiB.
    #[cfg_attr(feature = "cli", arg(long, value_parser = read_size, help_heading = "Size and quality"))]
    pub size: Option<u64>,
    /// Give every quantized tensor at least this signal-to-quantization-noise ratio.
    #[cfg_attr(feature = "cli", arg(long, value_name = "DB", help_heading = "Size and quality"))]
    pub sqnr: Option<f64>,
    /// The statistics that `dusq calibrate` measured on this model, or on the one that it was
    /// trained from. They cut the damage at any size by more than half.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", help_heading = "Size and quality"))]
    pub calibration: Option<PathBuf>,
    /// Keep the tensors whose names match exact. May be repeated.
    #[cfg_attr(feature = "cli", arg(long, value_name = "GLOB", help_heading = "Size and quality"))]
    pub keep: Vec<String>,
    /// Give matching tensors another codec or precision, as in `lm_head.*:bits=8` or
    /// `*.mlp.*:codebook,clusters=16`. The settings are a codec, bits, sqnr, step, clusters and
    /// block. May be repeated; the last rule that matches wins.
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "GLOB:SETTINGS", help_heading = "Size and quality")
    )]
    pub rule: Vec<Rule>,
    /// Report what each tensor would get and the predicted size, and write nothing.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Size and quality"))]
    pub dry_run: bool,
    /// The spacing of the grid, the same for every tensor.
    #[cfg_attr(feature = "cli", arg(long, value_name = "X", help_heading = "The uniform codec"))]
    pub step: Option<f64>,
    /// Round each weight to the nearest point: faster, but a third more error at the same size.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "The uniform codec"))]
    pub no_trellis: bool,
    /// The entropy coder, for the codebook codec too; by default, rans.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "The uniform codec"))]
    pub entropy: Option<Coder>,
    /// The centres for each tensor, from 2 to 4096; by default, 256.
    #[cfg_attr(feature = "cli", arg(long, value_name = "K", help_heading = "The codebook codec"))]
    pub clusters: Option<usize>,
    /// How far the starting centres follow the weights' density, from 0 (evenly spaced) to 1; by
    /// default, 0.75.
    #[cfg_attr(feature = "cli", arg(long, value_name = "F", help_heading = "The codebook codec"))]
    pub pdf_factor: Option<f64>,
    /// Bound that density from below only.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "The codebook codec"))]
    pub no_upper_bound: bool,
    /// Stop where Lloyd's iteration does, as the published method does.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "The codebook codec"))]
    pub plain_lloyd: bool,
    /// Samples a block, a power of two from 16 to 4096; by default, 128.
    #[cfg_attr(feature = "cli", arg(long, value_name = "M", help_heading = "The dual codec"))]
    pub block: Option<usize>,
    /// Use the published quantizer for a source of this deviation, with no fitting or rotation.
    #[cfg_attr(feature = "cli", arg(long, value_name = "S", help_heading = "The dual codec"))]
    pub reference_std: Option<f64>,
    /// Use the quantizer that `dusq design --json` wrote, with no fitting or rotation.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", value_parser = read_design, help_heading = "The dual codec"))]
    pub design: Option<DualMode>,
    /// Fixes the random rotations, so that the archive can be made again. Archives that will be
    /// averaged need different seeds; by default, each gets a new one.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "The unbiased codec"))]
    pub seed: Option<u64>,
    /// Store differences from this checkpoint or archive, which is then needed to decompress.
    /// Repeat it for that archive's own bases, unless they lie beside it.
    #[cfg_attr(feature = "cli", arg(long))]
    pub base: Vec<PathBuf>,
    /// Leave out the files and folders whose paths match, as in 'onnx' or '*.h5'. May be repeated.
    #[cfg_attr(feature = "cli", arg(long, value_name = "GLOB"))]
    pub exclude: Vec<String>,
    /// Also keep a folder's .git, .cache and .env.
    #[cfg_attr(feature = "cli", arg(long))]
    pub all_files: bool,
    /// Replace the output if it exists.
    #[cfg_attr(feature = "cli", arg(short, long))]
    pub force: bool,
    /// Read files instead of mapping them: safe if they may change, and faster on network disks.
    #[cfg_attr(feature = "cli", arg(long))]
    pub no_mmap: bool,
    /// Watches or cancels the call.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub progress: Progress,
}

impl Options {
    /// This codec, and defaults otherwise.
    pub fn new(codec: Codec) -> Self {
        Self { codec: Some(codec), ..Self::default() }
    }
}

#[cfg(feature = "cli")]
fn read_design(path: &str) -> std::io::Result<DualMode> {
    Ok(serde_json::from_reader(std::io::BufReader::new(std::fs::File::open(path)?))?)
}

#[cfg(feature = "cli")]
pub(crate) fn read_size(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::parse_size(text)
}
