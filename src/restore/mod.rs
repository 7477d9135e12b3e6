//! Writing a checkpoint's files back.

use std::path::{Path, PathBuf};
use std::time::Instant;

use positioned_io::WriteAt;

use crate::checkpoint::Reading;
use crate::output::OutputFile;
use crate::{Archive, Error, Progress, Result, parallel};

/// Options of [`decompress`].
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct RestoreOptions {
    /// The base of a delta: a checkpoint or an archive. Repeat it for that archive's own bases,
    /// unless they lie beside it.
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

/// What [`decompress`] did.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct RestoreReport {
    /// The archive's size.
    pub input_bytes: u64,
    /// The size of what was written.
    pub output_bytes: u64,
    /// The number of tensors written.
    pub tensors: usize,
    /// The time taken.
    pub seconds: f64,
}

/// Restores the checkpoint in the archive `src` to `dst`, which appears whole or not at all.
///
/// Unless `options.no_mmap`, the inputs are mapped and must not change during the call.
pub fn decompress(
    src: impl AsRef<Path>,
    dst: impl AsRef<Path>,
    options: &RestoreOptions,
) -> Result<RestoreReport> {
    let (started, src, dst) = (Instant::now(), src.as_ref(), dst.as_ref());
    let input_bytes = Archive::open(src)?.stored_bytes();
    let checkpoint = Reading { mapped: !options.no_mmap }.open(src, &options.base)?;
    let output = OutputFile::create(dst, options.force, &checkpoint.origins)?;
    let (mut tasks, mut output_bytes) = (Vec::new(), 0);
    for (part, source) in checkpoint.manifest.parts.iter().zip(&checkpoint.sources) {
        if let Some(layout) = part.layout() {
            tasks.extend(
                (0..layout.chunk_count())
                    .map(|chunk| (source, layout.bytes(layout.chunk(chunk)), output_bytes)),
            );
        }
        output_bytes += part.size();
    }
    options.progress.start(output_bytes);
    parallel::map(tasks, |(source, range, offset)| {
        let bytes = source.read(range.clone())?;
        output
            .file()
            .try_clone()
            .and_then(|mut file| file.write_all_at(offset + range.start, &bytes))
            .map_err(Error::io(dst))?;
        options.progress.advance(bytes.len() as u64)
    })?;
    output.commit()?;
    let tensors = checkpoint.manifest.tensors().count();
    Ok(RestoreReport {
        input_bytes,
        output_bytes,
        tensors,
        seconds: started.elapsed().as_secs_f64(),
    })
}
