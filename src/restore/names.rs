//! Stored file names, which are untrusted, as paths that stay inside a folder.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use crate::common::error::require;
use crate::formats::File;
use crate::tensor::manifest::FileKind;
use crate::{Error, Result};

/// Linux's limit. It also keeps the checks on a name's folders quick.
const LONGEST_PATH: usize = 4096;
const COLLISION: &str = "two stored file names collide";

/// One file on disk: a single [`File`], or the members of an `.npz`.
pub(super) struct Target<'a> {
    pub path: PathBuf,
    pub files: Vec<File<'a>>,
}

pub(super) fn targets(files: Vec<File<'_>>) -> Result<Vec<Target<'_>>> {
    let mut by_path = BTreeMap::<_, Vec<_>>::new();
    for file in files.into_iter().filter(|file| file.kind != FileKind::Views) {
        by_path.entry(relative_path(&file.path)?).or_default().push(file);
    }
    for (path, files) in &by_path {
        let mut members = HashSet::new();
        let is_zip = files.iter().all(|file| file.kind.is_member() && members.insert(&file.member));
        require(files.len() == 1 || is_zip, COLLISION)?;
        require(path.ancestors().skip(1).all(|folder| !by_path.contains_key(folder)), COLLISION)?;
    }
    Ok(by_path.into_iter().map(|(path, files)| Target { path, files }).collect())
}

pub(super) fn relative_path(stored: &[u8]) -> Result<PathBuf> {
    require(stored.len() <= LONGEST_PATH, "a stored file name is too long")?;
    let names = stored.split(|&byte| byte == b'/').map(|name| {
        let name = os_str(name).filter(|_| !name.contains(&0))?;
        // This also rules out what only Windows takes for a separator or a drive.
        Path::new(name).components().eq([Component::Normal(name)]).then_some(name)
    });
    let path = names.collect::<Option<_>>();
    path.ok_or(Error::Damaged("a stored file name is absolute, contains `..` or is invalid"))
}

#[cfg(unix)]
fn os_str(bytes: &[u8]) -> Option<&OsStr> {
    Some(std::os::unix::ffi::OsStrExt::from_bytes(bytes))
}

#[cfg(not(unix))]
fn os_str(bytes: &[u8]) -> Option<&OsStr> {
    str::from_utf8(bytes).ok().filter(|name| !name.contains(':')).map(OsStr::new)
}
