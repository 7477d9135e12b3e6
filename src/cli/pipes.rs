//! `-` as standard input or output.
//!
//! An archive's index is at its end, and compressing reads its input twice and may take back what
//! it wrote. So all but restored files pass through a temporary file.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

use tempfile::TempDir;

use super::Context;
use super::progress::REFRESH;
use crate::output::UNFINISHED;
use crate::{Error, Result};

const STANDARD_INPUT: &str = "standard input";

pub(super) fn is_pipe(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// For a command with several inputs, or a folder of outputs.
pub(super) fn refuse(inputs: &[PathBuf], output: Option<&Path>) -> Result<()> {
    if inputs.iter().map(|input| &**input).chain(output).any(is_pipe) {
        return Err(Error::InvalidArgument("`-` takes one input and one output".into()));
    }
    Ok(())
}

/// The output that was given, or else the input's usual one.
pub(super) fn output_or(
    given: Option<PathBuf>,
    input: &Path,
    usual: impl FnOnce() -> Result<PathBuf>,
) -> Result<PathBuf> {
    match given {
        Some(output) => Ok(output),
        None if is_pipe(input) => {
            Err(Error::InvalidArgument("standard input has no name, so give an `output`".into()))
        }
        None => usual(),
    }
}

/// An output as a report names it.
pub(super) fn label(path: &Path, stream: &str) -> String {
    if is_pipe(path) { format!("standard {stream}") } else { super::text::path(path) }
}

impl Context {
    /// Runs `work` on the input, or for `-` on a copy of standard input. That lies beside `output`,
    /// where there is likelier to be room than in the temporary folder.
    pub(super) fn with_input<T>(
        &self,
        input: &Path,
        output: Option<&Path>,
        work: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        if !is_pipe(input) {
            return work(input);
        }
        if io::stdin().is_terminal() {
            return Err(Error::InvalidArgument(format!("{STANDARD_INPUT} is a terminal")));
        }
        let output = output.filter(|output| !is_pipe(output));
        let folder = temporary(output.and_then(Path::parent))?;
        // Compressing stores this name, and tells some formats by its extension.
        let copy = folder.path().join(output.and_then(Path::file_stem).unwrap_or("model".as_ref()));
        let mut file = File::create_new(&copy).map_err(Error::io(&copy))?;
        // The copying may wait for ever, and Ctrl-C must not.
        let (sender, copied) = mpsc::channel();
        std::thread::spawn(move || sender.send(io::copy(&mut io::stdin().lock(), &mut file)));
        let size = loop {
            let copied = copied.recv_timeout(REFRESH);
            self.progress.check()?;
            if let Ok(copied) = copied {
                break copied.map_err(Error::io(STANDARD_INPUT.as_ref()))?;
            }
        };
        if size == 0 {
            return Err(Error::InvalidArgument(format!("{STANDARD_INPUT} is empty")));
        }
        work(&copy).map_err(|error| match error {
            Error::Cancelled => error,
            _ => Error::InvalidArgument(
                error.to_string().replace(&format!("{copy:?}"), STANDARD_INPUT),
            ),
        })
    }

    /// Runs `work` on the output, or for `-` on a file that is then copied to standard output.
    pub(super) fn with_output<T>(
        &self,
        output: &Path,
        work: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        if !is_pipe(output) {
            return work(output);
        }
        let (mut out, folder) = (self.take_stdout()?, temporary(None)?);
        let path = folder.path().join("archive.dusq");
        let result = work(&path)?;
        let mut file = File::open(&path).map_err(Error::io(&path))?;
        // The open file outlives its name, so a kill from here on leaves nothing.
        drop(folder);
        while io::copy(&mut io::Read::take(&mut file, 1 << 20), &mut out).map_err(Error::Write)? > 0
        {
            self.progress.check()?;
        }
        io::Write::flush(&mut out).map_err(Error::Write).map(|()| result)
    }

    /// Standard output, for data. The report then goes to standard error.
    pub(super) fn take_stdout(&self) -> Result<io::Stdout> {
        if io::stdout().is_terminal() {
            let reason = "standard output is a terminal; send it to a pipe or a file";
            return Err(Error::InvalidArgument(reason.into()));
        }
        self.stdout_is_taken.store(true, Relaxed);
        Ok(io::stdout())
    }
}

fn temporary(folder: Option<&Path>) -> Result<TempDir> {
    let folder = folder.map_or_else(std::env::temp_dir, |folder| Path::new(".").join(folder));
    let mut builder = tempfile::Builder::new();
    // Other users share the temporary folder.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(UNFINISHED).tempdir_in(&folder).map_err(Error::io(&folder))
}
