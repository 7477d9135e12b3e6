//! Model folders: which files are weights, which are carried as they are, and which are left out.

mod twins;
mod walk;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use walk::Entry;

use super::file::Input;
use super::format::{self, WHAT_IS_READ};
use super::names::{Name, converted_path, split};
use super::spill::Spill;
use super::{Checkpoint, File, Purpose, Reading, ShardIndex, refuse};
use crate::threads::parallel;
use crate::{Error, Result};

/// Among files with no usual name, one that cannot be read is taken for a side file if another is
/// this many times larger.
const SIDE_FILE_RATIO: u64 = 10;

/// What each file of weights is restored as, by its path.
type Weights<'a> = HashMap<&'a [u8], Vec<File<'static>>>;

pub(super) fn read(folder: &Path, reading: &Reading) -> Result<Checkpoint<'static>> {
    if folder.join("blobs").is_dir() && folder.join("snapshots").is_dir() {
        return Err(refuse(
            folder,
            "it is a cache of revisions; give one of the folders in snapshots",
        ));
    }
    let (mut entries, mut left_out) = walk::walk(folder, reading)?;
    // A link's target may lie anywhere, and must not be replaced either.
    let origins =
        entries.iter().map(|entry| entry.path.clone()).filter(|path| path.is_symlink()).collect();
    let spill = Spill::default();

    let safetensors: Vec<_> = candidates(&entries, Name::is_safetensors).collect();
    let read = parallel::map(safetensors, |entry| {
        Ok((entry.relative.clone(), read_weights(entry, reading, &spill)?))
    })?;
    if !reading.all_files {
        let copies = copies(&entries, &read, reading)?;
        let copies = entries.extract_if(.., |entry| copies.contains(&entry.relative));
        left_out.extend(copies.map(|entry| String::from_utf8_lossy(&entry.relative).into_owned()));
    }
    let (paths, files): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    let mut weights: Weights<'_> = paths.iter().map(Vec::as_slice).zip(files).collect();
    add_other_weights(&entries, &mut weights, reading, &spill)?;
    if weights.is_empty() {
        return Err(no_weights(folder, &entries, reading));
    }

    let present: HashSet<_> = entries.iter().map(|entry| &*entry.relative).collect();
    let mut rewritten = HashMap::new();
    for entry in entries.iter().filter(|entry| entry.name.is_index) {
        if let Some(index) = checked_index(entry, &present, &weights)? {
            rewritten.insert(&*entry.relative, vec![index]);
        }
    }
    weights.extend(rewritten);
    let files = entries.iter().flat_map(|entry| {
        weights.remove(&*entry.relative).unwrap_or_else(|| vec![entry.carried()])
    });
    let warning = (!left_out.is_empty()).then(|| format!("Left out: {left_out:?}."));
    let warnings = warning.into_iter().collect();
    Ok(Checkpoint { origins, left_out, warnings, ..Checkpoint::from_files(true, files) })
}

fn candidates(
    entries: &[Entry],
    is_format: impl Fn(&Name) -> bool,
) -> impl Iterator<Item = &Entry> {
    entries.iter().filter(move |Entry { name, .. }| {
        // macOS writes a `._NAME` beside each file on foreign disks.
        is_format(name)
            && !name.is_index
            && !name.is_training_state()
            && !name.stem.starts_with("._")
    })
}

fn read_weights(entry: &Entry, reading: &Reading, spill: &Spill) -> Result<Vec<File<'static>>> {
    let (path, name) = (&*entry.path, &*entry.relative);
    let array = path.file_stem().unwrap_or_default().to_string_lossy();
    Input { path, name, source: reading.source(path)?.into(), reading, spill }.read(&array)
}

/// The paths of files that only repeat the safetensors in another format.
fn copies(
    entries: &[Entry],
    safetensors: &[(Vec<u8>, Vec<File<'static>>)],
    reading: &Reading,
) -> Result<HashSet<Vec<u8>>> {
    let mut models = HashMap::<_, Vec<_>>::new();
    for (path, files) in safetensors {
        let Name { folder, stem, .. } = Name::parse(path);
        models.entry((folder, stem)).or_default().extend(files);
    }
    let folders: HashSet<_> = models.keys().map(|(folder, _)| &**folder).collect();
    let mut copies: Vec<_> = entries
        .iter()
        .filter(|entry| twins::is_export(&entry.name, |folder| folders.contains(folder)))
        .collect();

    let mut namesakes = BTreeMap::<_, Vec<_>>::new();
    for entry @ Entry { name, .. } in entries.iter().filter(|entry| entry.name.is_pytorch()) {
        namesakes.entry((&name.folder, &name.stem, &name.extension)).or_default().push(entry);
    }
    for pytorch in namesakes.into_values() {
        let name = &pytorch[0].name;
        if let Some(files) = models.get(&(name.folder.clone(), name.converted_stem()))
            && (reading.purpose == Purpose::Tensors
                || twins::have_same_values(&pytorch, files, reading)?)
        {
            copies.extend(pytorch);
        }
    }
    Ok(copies.into_iter().map(|entry| entry.relative.clone()).collect())
}

/// Adds the PyTorch files that loaders know. Any others, and then NumPy's, are weights only in a
/// folder that has none yet: elsewhere they are side files that some code loads by name.
fn add_other_weights<'a>(
    entries: &'a [Entry],
    weights: &mut Weights<'a>,
    reading: &Reading,
    spill: &Spill,
) -> Result<()> {
    let models: HashSet<_> = candidates(entries, Name::is_safetensors)
        .map(|entry| (&entry.name.folder, entry.name.stem.clone()))
        .collect();
    let mut taken: HashSet<_> = entries.iter().map(|entry| entry.relative.clone()).collect();
    let mut has_a_free_name = |Entry { name, relative, .. }: &&Entry| {
        !name.is_pytorch()
            || !models.contains(&(&name.folder, name.converted_stem()))
                && taken.insert(converted_path(relative))
    };
    for entry in candidates(entries, Name::is_usual_pytorch).filter(&mut has_a_free_name) {
        weights.insert(&entry.relative, read_weights(entry, reading, spill)?);
    }
    for is_format in [Name::is_pytorch, Name::is_numpy] {
        if !weights.is_empty() {
            break;
        }
        let files: Vec<_> = candidates(entries, is_format).filter(&mut has_a_free_name).collect();
        let largest = files.iter().map(|entry| entry.size).max().unwrap_or(0);
        for entry in files {
            // `.bin` can be anything. This also reports a failed download, however small.
            let format = format::identify(&entry.path, &*reading.source(&entry.path)?)?;
            if format.is_none() && entry.name.extension == "bin" {
                continue;
            }
            match read_weights(entry, reading, spill) {
                Ok(files) if files[0].path != entry.relative && files[0].tensors().count() == 0 => {
                }
                Ok(files) => drop(weights.insert(&entry.relative, files)),
                Err(Error::Checkpoint { .. }) if entry.size < largest / SIDE_FILE_RATIO => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

/// Fails if a shard is missing. Returns the new index if the shards were converted.
fn checked_index(
    entry: &Entry,
    present: &HashSet<&[u8]>,
    weights: &Weights<'_>,
) -> Result<Option<File<'static>>> {
    let Some(index) = ShardIndex::read(&entry.carried())? else { return Ok(None) };
    let shards = index.shards();
    let missing: Vec<_> = shards.iter().filter(|shard| !present.contains(&shard[..])).collect();
    // A download of one format or variant often brings the indexes of the others.
    let is_stray = missing.len() == shards.len()
        && weights.keys().any(|path| split(path).0 == entry.name.folder);
    if let Some(shard) = missing.first().filter(|_| !is_stray) {
        let (shard, missing, count) = (String::from_utf8_lossy(shard), missing.len(), shards.len());
        return Err(refuse(
            &entry.path,
            format!("the shard {shard:?} is missing ({missing} of {count} are)"),
        ));
    }
    let is_converted =
        |shard: &Vec<u8>| weights.get(&**shard).is_some_and(|files| files[0].path != *shard);
    let is_rewritten = !shards.is_empty() && shards.iter().all(is_converted);
    let index = index.converted().into_file();
    if is_rewritten && present.contains(&*index.path) {
        let stray = String::from_utf8_lossy(&index.path);
        return Err(refuse(
            &entry.path,
            format!("it would be restored as {stray:?}; remove that first"),
        ));
    }
    Ok(is_rewritten.then_some(index))
}

fn no_weights(folder: &Path, entries: &[Entry], reading: &Reading) -> Error {
    let present = entries.iter().map(|entry| &*entry.relative).collect();
    let missing_shard =
        entries.iter().find_map(|entry| checked_index(entry, &present, &Weights::new()).err());
    let largest = entries.iter().max_by_key(|entry| entry.size);
    let other_format = largest
        .and_then(|entry| format::identify(&entry.path, &*reading.source(&entry.path).ok()?).err());
    missing_shard
        .or(other_format)
        .unwrap_or_else(|| refuse(folder, format!("it holds no weights; {WHAT_IS_READ}")))
}
