//! `only`, `dtype` and `to`: files with fewer tensors, other types or another format.

use std::collections::HashSet;

use super::RestoreOptions;
use super::converted::converted;
use super::selection::{Selection, folders};
use crate::formats::{
    File, Format, LONE_ARRAY, ShardIndex, by_path, converted_path, npy, safetensors, unpack,
};
use crate::tensor::manifest::{FileKind, Part, folder};
use crate::{Error, Result};

const ONLY_TENSORS: &str =
    "Safetensors hold only tensors and notes, so keep the archive if you need the original files.";

/// Rewrites the model's files, as safetensors if `converts` or if their own format has no room for
/// the change. Those that are left with no tensor are dropped, and shard indexes follow.
///
/// Files that are set aside stay as they are. With `only`, they go unless it selects from them.
pub(super) fn rewrite(
    mut files: Vec<File<'static>>,
    options: &RestoreOptions,
    is_folder: bool,
    converts: bool,
    warnings: &mut Vec<String>,
) -> Result<Vec<File<'static>>> {
    let (selection, selects) = (Selection::new(&options.only, &files)?, !options.only.is_empty());
    let (whole, others) = (selection.whole_folders(&files), selection.other_folders(&files));
    files.retain(|file| !folders(&file.path).any(|folder| others.contains(folder)));
    let may_stay = is_folder && !converts && options.dtype.is_none();

    let (mut kept, mut made, mut renamed) = (Vec::new(), Vec::new(), HashSet::new());
    for (path, group) in by_path(files) {
        let File { kind, is_aside, .. } = group[0];
        let is_whole =
            kind == FileKind::Spliced && whole.contains(&(folder(&path).into(), is_aside));
        if is_aside && !selects || may_stay && is_whole {
            kept.extend(group);
            continue;
        }
        if is_aside && group.iter().all(|file| selection.tensors(file).next().is_none()) {
            continue;
        }
        if let Some(format) = Format::of(&group[0]).filter(|format| format.is_always_a_model)
            && !converts
            && !selects
        {
            let reason = format!("`dtype` cannot change {}; add `to` safetensors", format.title);
            return Err(Error::InvalidArgument(reason));
        }
        let unpacked = unpack(group, &options.progress)?.into_iter();
        let unpacked = unpacked.map(|file| File { is_aside, ..file });
        let mut files = with_other_tensors(unpacked, &selection, options, converts)?;
        let is_other_format = |file: &File<'_>| {
            Format::of(file)
                .is_some_and(|format| format.rewrite.is_some() && *format != safetensors::FORMAT)
        };
        if converts && files.first().is_some_and(is_other_format) {
            files = vec![merge(converted_path(&path), &files)?];
        }
        if files.first().is_some_and(|file| file.path != path) {
            renamed.insert(path);
            made.extend(files);
        } else {
            kept.extend(files);
        }
    }
    // An ONNX file and the file of its data get the same name.
    for (path, mut group) in by_path(made) {
        kept.push(if group.len() == 1 { group.remove(0) } else { merge(path, &group)? });
    }
    selection.check(&kept)?;
    warnings.extend((!renamed.is_empty() && !selects).then(|| ONLY_TENSORS.into()));
    follow_with_indexes(kept, &renamed)
}

fn with_other_tensors(
    files: impl Iterator<Item = File<'static>>,
    selection: &Selection,
    options: &RestoreOptions,
    converts: bool,
) -> Result<Vec<File<'static>>> {
    let mut kept = Vec::new();
    for mut file in files {
        let tensors = selection.tensors(&file).map(|tensor| converted(tensor, options.dtype));
        let tensors: Vec<_> = tensors.collect();
        match Format::of(&file).and_then(|format| format.rewrite) {
            Some(_) if tensors.is_empty() && !options.only.is_empty() => continue,
            // It is about to be merged, and its own format may have no room for the new type.
            Some(_) if converts && file.kind != FileKind::Safetensors => file.pieces = tensors,
            Some(rewrite) if !tensors.is_empty() && options.rewrites() => {
                file.pieces = rewrite(&file, tensors)?
            }
            _ => {}
        }
        kept.push(file);
    }
    Ok(kept)
}

/// `renamed` has the old paths of the files that have become safetensors.
fn follow_with_indexes(
    mut files: Vec<File<'static>>,
    renamed: &HashSet<Vec<u8>>,
) -> Result<Vec<File<'static>>> {
    let mut converted = Vec::new();
    for at in 0..files.len() {
        let mut index = match ShardIndex::read(&files[at]) {
            Ok(Some(index)) => index,
            Ok(None) | Err(Error::Checkpoint { .. }) => continue,
            Err(error) => return Err(error),
        };
        if index.shards().iter().any(|shard| renamed.contains(shard)) {
            index = index.converted();
            converted.push(at);
        }
        index.restrict_to(&files);
        files[at] = index.into_file();
    }
    // A download may have brought the index of safetensors without them. The new one replaces it.
    let replaced: HashSet<_> = converted.iter().map(|&at| files[at].path.clone()).collect();
    let files = files.into_iter().enumerate();
    let files: Vec<_> = files
        .filter(|(at, file)| converted.contains(at) || !replaced.contains(&file.path))
        .map(|(_, file)| file)
        .collect();
    let mut paths = HashSet::new();
    let mut written =
        files.iter().filter(|file| file.kind != FileKind::Views && !file.kind.is_member());
    if let Some(file) =
        written.find(|file| !paths.insert(&file.path)).filter(|_| !renamed.is_empty())
    {
        let path = String::from_utf8_lossy(&file.path);
        return Err(Error::InvalidArgument(format!("two files would both become {path:?}")));
    }
    Ok(files)
}

/// All the files' tensors as one safetensors file, with the first metadata found.
pub(super) fn merge<'a>(path: Vec<u8>, files: &[File<'a>]) -> Result<File<'a>> {
    let notes = files.iter().find_map(|file| file.notes().transpose()).transpose()?;
    let tensors = files.iter().flat_map(File::tensors).cloned().collect();
    let pieces = safetensors::assemble(tensors, notes.as_ref())?;
    Ok(File::new(path, FileKind::Safetensors, pieces))
}

/// The array of an archive that `encode` made, which came from no file.
pub(super) fn give_a_format(mut file: File<'_>) -> Result<File<'_>> {
    let (Some((part, source)), true) = (file.pieces.pop(), file.pieces.is_empty()) else {
        return Err(Error::Damaged("a stored file has no name"));
    };
    let array = (Part { name: LONE_ARRAY.into(), ..part }, source);
    Ok(if npy::can_hold(array.0.dtype) {
        File::new(b"array.npy".to_vec(), FileKind::Npy, npy::assemble(array)?)
    } else {
        let pieces = safetensors::assemble(vec![array], None)?;
        File::new(b"array.safetensors".to_vec(), FileKind::Safetensors, pieces)
    })
}
