//! Output files that appear whole or not at all.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::archive::Sink;
use crate::{Error, Result};

/// A temporary file beside `path`, which takes that name on [`Self::commit`] and is deleted if
/// dropped before.
pub(crate) struct OutputFile {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    force: bool,
}

impl OutputFile {
    /// Refuses an existing file unless `force`, and any of `inputs` even then.
    pub fn create(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<Self> {
        let refuse = |reason: String| Err(Error::Output { path: path.to_owned(), reason });
        let folder =
            path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let real_folder = folder.canonicalize().map_err(Error::io(folder))?;
        let real = path.canonicalize().unwrap_or(real_folder.clone());
        for input in inputs {
            let real_input = input.canonicalize().map_err(Error::io(input))?;
            if real.starts_with(&real_input) || real_folder.starts_with(&real_input) {
                return refuse(format!(
                    "the output would replace, or lie inside, the input or base {input:?}"
                ));
            }
        }
        if !force && path.symlink_metadata().is_ok() {
            return refuse("it exists; use --force to replace it".into());
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = builder.prefix(".dusq-").tempfile_in(folder).map_err(Error::io(path))?;
        Ok(Self { file: BufWriter::with_capacity(32 << 10, file), path: path.to_owned(), force })
    }

    pub fn file(&self) -> &File {
        self.file.get_ref().as_file()
    }

    pub fn commit(self) -> Result<()> {
        let io = Error::io(&self.path);
        let file = self.file.into_inner().map_err(|error| io(error.into_error()))?;
        if self.force && self.path.exists() {
            // A crash must not leave an empty file where a whole one was.
            file.as_file().sync_data().map_err(&io)?;
        }
        let named =
            if self.force { file.persist(&self.path) } else { file.persist_noclobber(&self.path) };
        named.map(drop).map_err(|error| io(error.error))
    }
}

impl Sink for OutputFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::io(&self.path))
    }

    fn rewind(&mut self, len: u64) -> Result<()> {
        self.file
            .seek(SeekFrom::Start(len))
            .and_then(|_| self.file().set_len(len))
            .map_err(Error::io(&self.path))
    }
}
