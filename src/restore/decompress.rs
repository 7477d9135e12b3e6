//! From an archive to a file or folder on disk.

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use super::names::{self, Target};
use super::targets::write_targets;
use super::verify::with_found_base;
use super::{RestoreOptions, RestoreReport, extensions, rewrite};
use crate::common::error::require;
use crate::formats::{File, Reading, size_of_target, write_in_order};
use crate::{Archive, Checkpoint, Error, Result};

/// Restores the file or folder in the archive `src` to `dst`, which appears whole or not at all.
///
/// Unless `options.no_mmap`, the inputs are mapped and must not change during the call.
pub fn decompress(
    src: impl AsRef<Path>,
    dst: impl AsRef<Path>,
    options: &RestoreOptions,
) -> Result<RestoreReport> {
    with_archive(src.as_ref(), options, |checkpoint, input_bytes| {
        restore(checkpoint, input_bytes, dst.as_ref(), options)
    })
}

/// As [`decompress`], for an archive of one file, which goes to `out` from front to back. With
/// `options.only`, a folder's tensors make one safetensors file. A failure may leave a part in `out`.
pub fn decompress_to(
    src: impl AsRef<Path>,
    out: &mut dyn Write,
    options: &RestoreOptions,
) -> Result<RestoreReport> {
    with_archive(src.as_ref(), options, |checkpoint, input_bytes| {
        let is_folder = checkpoint.manifest.folder;
        if is_folder && options.only.is_empty() {
            let reason = "the archive holds a folder, which cannot go into a stream; with `only` '*', its tensors make one safetensors file";
            return Err(Error::InvalidArgument(reason.into()));
        }
        let outputs =
            outputs(checkpoint, if is_folder { "-.safetensors" } else { "-" }.as_ref(), options)?;

        let (files, mut out) = (&outputs.targets[0].files, Counted(out, 0));
        options.progress.start(size_of_target(files)?);
        write_in_order(files, &mut out, &options.progress)?;
        out.flush().map_err(Error::Write)?;
        Ok(outputs.report(input_bytes, out.1))
    })
}

/// A writer, and the bytes that it has taken.
struct Counted<'a>(&'a mut dyn Write, u64);

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&len| self.1 += len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Times `work` on the archive, with its base, and on its size.
fn with_archive(
    src: &Path,
    options: &RestoreOptions,
    work: impl FnOnce(&Checkpoint<'static>, u64) -> Result<RestoreReport>,
) -> Result<RestoreReport> {
    let started = Instant::now();
    let reading = Reading {
        mapped: !options.no_mmap,
        limits: options.limits(),
        progress: options.progress.clone(),
        ..Reading::default()
    };
    let input_bytes = reading.archive_source(src)?.len();
    let checkpoint = reading.open(src, &options.base)?;
    let found = checkpoint.origins.get(1).filter(|_| options.base.is_empty());
    let report = work(&checkpoint, input_bytes).map_err(|error| with_found_base(error, found))?;
    Ok(RestoreReport { seconds: started.elapsed().as_secs_f64(), ..report })
}

impl Archive<'static> {
    /// As [`decompress`], for an archive that is open. A delta that has not been given its base
    /// gets that of `options`.
    pub fn restore(
        mut self,
        dst: impl AsRef<Path>,
        options: &RestoreOptions,
    ) -> Result<RestoreReport> {
        if self.base_name().is_some() && !options.base.is_empty() {
            self = self.with_base(Checkpoint::open_base(&options.base)?);
        }
        let (input_bytes, _ahead) =
            (self.stored_bytes(), options.only.is_empty().then(|| self.prefetch_all()));
        restore(&self.into(), input_bytes, dst.as_ref(), options)
    }
}

/// What restoring writes.
pub(super) struct Outputs {
    pub targets: Vec<Target<'static>>,
    pub is_folder: bool,
    pub warnings: Vec<String>,
}

/// `dst` is consulted only for its extension.
pub(super) fn outputs(
    checkpoint: &Checkpoint<'static>,
    dst: &Path,
    options: &RestoreOptions,
) -> Result<Outputs> {
    if let Some(dtype) = options.dtype.filter(|dtype| !dtype.is_float()) {
        return Err(Error::InvalidArgument(format!("tensors cannot be converted to {dtype}")));
    }
    let (mut is_folder, mut files) = (checkpoint.manifest.folder, checkpoint.files());
    if !is_folder && files.len() == 1 && files[0].path.is_empty() {
        files = vec![rewrite::give_a_format(files.remove(0))?];
    }
    let names_safetensors = extensions::is_safetensors(dst.as_os_str().as_encoded_bytes());
    let is_merged = is_folder && names_safetensors && !options.only.is_empty();
    let keeps_its_name = files.first().is_some_and(|file| extensions::is_safetensors(&file.path));
    let converts =
        options.to.is_some() || is_merged || !is_folder && names_safetensors && !keeps_its_name;

    let mut warnings = Vec::new();
    if converts || options.rewrites() {
        files = rewrite::rewrite(files, options, is_folder, converts, &mut warnings)?;
    }
    if is_merged {
        (is_folder, files) = (false, vec![rewrite::merge(b"model.safetensors".to_vec(), &files)?]);
    }
    let targets = names::targets(files)?;
    let sizes = targets.iter().map(|target| size_of_target(&target.files));
    let (claimed, limit) = (sizes.sum::<Result<u64>>()?, options.limits().decoded_bytes);
    // The archive was opened under the same limit, and only rewriting makes more of its values.
    if claimed > limit && (converts || options.rewrites()) {
        return Err(Error::Limit { what: "bytes of output", claimed, limit });
    }
    require(is_folder || targets.len() == 1, "an archive of one file has none or several")?;
    extensions::check(dst, targets.first().filter(|_| !is_folder))?;
    Ok(Outputs { targets, is_folder, warnings })
}

fn restore(
    checkpoint: &Checkpoint<'static>,
    input_bytes: u64,
    dst: &Path,
    options: &RestoreOptions,
) -> Result<RestoreReport> {
    let started = Instant::now();
    let outputs = outputs(checkpoint, dst, options)?;
    let inputs = [&checkpoint.origins[..], &options.base].concat();
    let output_bytes = write_targets(&outputs.targets, outputs.is_folder, dst, &inputs, options)?;
    let report = outputs.report(input_bytes, output_bytes);
    Ok(RestoreReport { seconds: started.elapsed().as_secs_f64(), ..report })
}

impl Outputs {
    fn report(self, input_bytes: u64, output_bytes: u64) -> RestoreReport {
        let Self { targets, is_folder, warnings } = self;
        let only = targets.first().filter(|_| !is_folder);
        RestoreReport {
            input_bytes,
            output_bytes,
            files: targets.len(),
            tensors: targets
                .iter()
                .flat_map(|target| &target.files)
                .flat_map(File::tensors)
                .count(),
            format: only.map(|only| extensions::of(&only.files[0])),
            warnings,
            seconds: 0.0,
        }
    }
}
