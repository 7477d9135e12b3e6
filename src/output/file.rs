//! One output file.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::{PathPersistError, TempPath};

use super::{
    Protected, UNFINISHED, check_absent, check_replaceable, create_like, parent, sync_folder,
};
use crate::archive::Sink;
use crate::common::map::start_writeback;
use crate::{Error, Result};

/// An archive goes to the disk in stretches of this size while the rest is encoded, so that little
/// is left to wait for at the end.
const WRITEBACK_BYTES: u64 = 4 << 20;

/// A temporary file beside `path`, which takes that name on [`Self::commit`] and is deleted if
/// dropped before.
pub(crate) struct OutputFile {
    file: BufWriter<File>,
    temporary: TempPath,
    path: PathBuf,
    force: bool,
    /// The bytes appended, and how many of them are on their way to the disk.
    len: u64,
    sent: u64,
}

impl OutputFile {
    /// Refuses an existing file unless `force`, and any of `inputs` even then.
    pub fn create(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<Self> {
        Protected::new(inputs).check(path)?;
        check_replaceable(path)?;
        check_absent(path, force)?;
        let made = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .make_in(parent(path), |name| create_like(name, path));
        let (file, temporary) = made.map_err(Error::io(path))?.into_parts();
        let file = BufWriter::with_capacity(32 << 10, file);
        Ok(Self { file, temporary, path: path.to_owned(), force, len: 0, sent: 0 })
    }

    pub fn file(&self) -> &File {
        self.file.get_ref()
    }

    /// Gives it its name. It is synced first if it is an archive, whose original may be deleted
    /// next, or if it replaces a file, which a crash must not turn into an empty one.
    pub fn commit(self) -> Result<()> {
        let io = Error::io(&self.path);
        let is_synced = self.len > 0 || self.force && self.path.exists();
        let file = self.file.into_inner().map_err(|error| io(error.into_error()))?;
        if is_synced {
            file.sync_all().map_err(&io)?;
        }
        drop(file);
        let named = if self.force {
            self.temporary.persist(&self.path).map_err(|error| error.error)
        } else {
            self.temporary
                .persist_noclobber(&self.path)
                .or_else(|error| rename_if_absent(error, &self.path))
        };
        named
            .and_then(|()| if is_synced { sync_folder(parent(&self.path)) } else { Ok(()) })
            .map_err(io)
    }
}

/// FAT and many network and FUSE file systems can neither rename without replacing, nor make a hard
/// link. Looking first is then the best that can be done.
fn rename_if_absent(failed: PathPersistError, path: &Path) -> io::Result<()> {
    if failed.error.kind() == ErrorKind::AlreadyExists || path.symlink_metadata().is_ok() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    failed.path.persist(path).map_err(|error| error.error)
}

impl Sink for OutputFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::io(&self.path))?;
        self.len += bytes.len() as u64;
        // The last stretch may still be written to.
        if self.len >= self.sent + 2 * WRITEBACK_BYTES {
            start_writeback(self.file(), self.sent..self.sent + WRITEBACK_BYTES);
            self.sent += WRITEBACK_BYTES;
        }
        Ok(())
    }

    fn rewind(&mut self, len: u64) -> Result<()> {
        (self.len, self.sent) = (len, self.sent.min(len - len % WRITEBACK_BYTES));
        let sought = self.file.seek(SeekFrom::Start(len));
        sought.and_then(|_| self.file().set_len(len)).map_err(Error::io(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_without_links_or_careful_renames_replaces_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let attempt = |contents: &str| {
            let temporary = tempfile::NamedTempFile::new_in(&folder).unwrap().into_temp_path();
            std::fs::write(&temporary, contents).unwrap();
            rename_if_absent(
                PathPersistError { error: ErrorKind::Unsupported.into(), path: temporary },
                &path,
            )
        };
        attempt("first").unwrap();
        assert_eq!(attempt("second").unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(std::fs::read(&path).unwrap(), b"first");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
