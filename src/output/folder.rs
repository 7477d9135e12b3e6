//! An output folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Protected, UNFINISHED, check_absent, check_replaceable, create_like, parent, refuse};
use crate::{Error, Result};

/// Files are written to a temporary folder, which is deleted if dropped before [`Self::commit`].
///
/// That then becomes `path`. If `path` exists, the files move into it one by one instead, and
/// whatever else it holds stays.
pub(crate) struct OutputFolder {
    temporary: TempDir,
    path: PathBuf,
    files: Vec<PathBuf>,
    existed: bool,
}

impl OutputFolder {
    /// `files` are relative and consist of plain names. Refuses an existing folder unless `force`,
    /// and to replace or add to any of `inputs` even then.
    pub fn create(
        path: &Path,
        files: Vec<PathBuf>,
        force: bool,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        let protected = Protected::new(inputs);
        protected.check(path)?;
        let existed = path.is_dir();
        // A trailing slash would hide a file of that name.
        if !existed && path.components().as_path().symlink_metadata().is_ok() {
            return Err(refuse(path, "the output is a folder, but a file of this name exists"));
        }
        check_absent(path, force)?;
        for file in files.iter().filter(|_| existed) {
            check_way(path, file, &protected)?;
        }
        let home = if existed { path } else { parent(path) };
        let temporary = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .tempdir_in(home)
            .map_err(Error::io(path))?;
        Ok(Self { temporary, path: path.to_owned(), files, existed })
    }

    /// Creates one of the files. It is an error if the file system takes two names for the same.
    pub fn add(&self, file: &Path) -> Result<File> {
        let staged = self.temporary.path().join(file);
        fs::create_dir_all(parent(&staged))
            .and_then(|()| create_like(&staged, &self.path.join(file)))
            .map_err(Error::io(&self.path.join(file)))
    }

    pub fn commit(self) -> Result<()> {
        if !self.existed {
            fs::rename(self.temporary.path(), &self.path).map_err(Error::io(&self.path))?;
            let _renamed = self.temporary.keep();
            return Ok(());
        }
        let moves =
            self.files.iter().map(|file| (self.temporary.path().join(file), self.path.join(file)));
        // All that can run out of space comes before the first file is replaced.
        for (staged, target) in moves.clone() {
            fs::create_dir_all(parent(&target))
                .and_then(|()| sync(&staged))
                .map_err(Error::io(&target))?;
        }
        moves.into_iter().try_for_each(|(staged, target)| {
            fs::rename(staged, &target).map_err(Error::io(&target))
        })
    }
}

/// Windows syncs only what is open for writing, and elsewhere the file may be read-only.
fn sync(path: &Path) -> std::io::Result<()> {
    File::options().read(true).write(cfg!(windows)).open(path)?.sync_data()
}

/// Checks what exists of the way from `folder` to `file`. A link in place of the file itself is
/// replaced, not followed.
fn check_way(folder: &Path, file: &Path, protected: &Protected<'_>) -> Result<()> {
    let (mut path, target) = (folder.to_owned(), folder.join(file));
    for name in file {
        path.push(name);
        let Ok(found) = path.symlink_metadata() else { break };
        protected.check(&path)?;
        if path == target {
            check_replaceable(&path)?;
        } else if !found.is_dir() {
            return Err(refuse(&path, "a folder belongs here, and this is a file or a symlink"));
        }
    }
    Ok(())
}
