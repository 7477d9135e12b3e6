//! Quick fingerprints, which tell whether a file or folder is as it was without reading it.

use std::fmt::Debug;
use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use crc_fast::{CrcAlgorithm, Digest};

use crate::Archive;

/// An archive ends with a checksum that stands for all of it.
const TAIL_LEN: u64 = 16;
/// These change while the model does not.
const VOLATILE: [&str; 2] = [".git", ".cache"];

#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub hash: u64,
    /// In all its files.
    pub bytes: u64,
}

/// An input, by its place and its files' names, sizes and times.
pub(super) fn of_input(path: &Path) -> Stamp {
    let real = path.canonicalize().unwrap_or_default();
    stamp(path, |_, found| format!("{real:?} {:?}", found.modified().ok()).into_bytes())
}

/// The files that came into `archive` with a lone input, such as an ONNX model's external data.
pub(super) fn of_companions(input: &Path, archive: &Path) -> u64 {
    let opened = input.is_file().then(|| Archive::open(archive).ok()).flatten();
    let files = opened.iter().filter(|opened| opened.is_folder());
    let paths = files.flat_map(|opened| &opened.manifest.files).map(|file| &file.path);
    let stamps = paths.map(|path| of_input(&input.with_file_name(&*String::from_utf8_lossy(path))));
    stamps.fold(0, |sum, stamp| sum.wrapping_add(stamp.hash))
}

/// An output or a base, by its files' names, sizes and ends, which a copy of it has too.
pub(super) fn of_contents(path: &Path) -> u64 {
    let tail = |path: &Path, found: &Metadata| {
        let (mut file, mut tail) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(found.len().saturating_sub(TAIL_LEN)))?;
        file.take(TAIL_LEN).read_to_end(&mut tail).map(|_| tail)
    };
    stamp(path, |path, found| tail(path, found).unwrap_or_default()).hash
}

/// Options, by where they differ from the defaults, so that a release may add some.
pub(super) fn of_options<T: Debug + Default>(options: &T) -> u64 {
    let (given, usual) = (format!("{options:#?}"), format!("{:#?}", T::default()));
    let changed = given.lines().filter(|line| !usual.lines().any(|usual| usual == *line));
    crc_fast::crc64_nvme(changed.collect::<String>().as_bytes())
}

/// What cannot be read is left out. Whoever needs it reports that.
fn stamp(root: &Path, detail: impl Fn(&Path, &Metadata) -> Vec<u8>) -> Stamp {
    let walk = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let walk = walk.filter_entry(|entry| {
        entry.depth() == 0 || VOLATILE.iter().all(|&name| entry.file_name() != name)
    });
    let (mut digest, mut bytes) = (Digest::new(CrcAlgorithm::Crc64Nvme), 0_u64);
    for entry in walk.flatten() {
        let Some(found) = entry.metadata().ok().filter(Metadata::is_file) else { continue };
        let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
        digest.update(name.as_os_str().as_encoded_bytes());
        digest.update(&found.len().to_le_bytes());
        digest.update(&detail(entry.path(), &found));
        bytes = bytes.saturating_add(found.len());
    }
    Stamp { hash: digest.finalize(), bytes }
}
