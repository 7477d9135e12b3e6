//! One output file.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Protected, UNFINISHED, check_absent, check_replaceable, parent};
use crate::archive::Sink;
use crate::{Error, Result};

/// A temporary file beside `path`, which takes that name on [`Self::commit`] and is deleted if
/// dropped before.
pub(crate) struct OutputFile {
    file: BufWriter<File>,
    temporary: TempPath,
    path: PathBuf,
    force: bool,
}

impl OutputFile {
    /// Refuses an existing file unless `force`, and any of `inputs` even then.
    pub fn create(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<Self> {
        Protected::new(inputs).check(path)?;
        check_replaceable(path)?;
        check_absent(path, force)?;
        // Made as any file is, so that it gets the usual permissions.
        let made = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .make_in(parent(path), |name| File::create_new(name));
        let (file, temporary) = made.map_err(Error::io(path))?.into_parts();
        Ok(Self {
            file: BufWriter::with_capacity(32 << 10, file),
            temporary,
            path: path.to_owned(),
            force,
        })
    }

    pub fn file(&self) -> &File {
        self.file.get_ref()
    }

    pub fn commit(self) -> Result<()> {
        let io = Error::io(&self.path);
        let file = self.file.into_inner().map_err(|error| io(error.into_error()))?;
        if self.force && self.path.exists() {
            // A crash must not leave an empty file where a whole one was.
            file.sync_data().map_err(&io)?;
        }
        drop(file);
        let named = if self.force {
            self.temporary.persist(&self.path)
        } else {
            self.temporary.persist_noclobber(&self.path)
        };
        named.map_err(|error| io(error.error))
    }
}

impl Sink for OutputFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::io(&self.path))
    }

    fn rewind(&mut self, len: u64) -> Result<()> {
        let sought = self.file.seek(SeekFrom::Start(len));
        sought.and_then(|_| self.file().set_len(len)).map_err(Error::io(&self.path))
    }
}
