//! What the user asks of compression.

use std::path::PathBuf;

use crate::theory::DualMode;
use crate::{Codec, Progress};

/// Options of [`compress`](crate::compress) and [`encode`](crate::encode), named as on the command
/// line.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct Options {
    /// How to store the weights.
    #[cfg_attr(feature = "cli", arg(long))]
    pub codec: Option<Codec>,
    /// dual: samples a block, a power of two from 16 to 4096 [default: 128].
    #[cfg_attr(feature = "cli", arg(long, value_name = "M"))]
    pub block: Option<usize>,
    /// dual: use the published quantizer for a source of this deviation, with no fitting or
    /// rotation.
    #[cfg_attr(feature = "cli", arg(long, value_name = "S"))]
    pub reference_std: Option<f64>,
    /// dual: use the quantizer that `dusq design --json` wrote, with no fitting or rotation.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", value_parser = read_design))]
    pub design: Option<DualMode>,
    /// Store differences from this checkpoint or archive, which is then needed to decompress.
    /// Repeat it for that archive's own bases, unless they lie beside it.
    #[cfg_attr(feature = "cli", arg(long))]
    pub base: Vec<PathBuf>,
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
