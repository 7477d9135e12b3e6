//! `--only` and `--dtype`: files with fewer tensors or other types, and so with new headers.

use std::ops::Range;
use std::sync::Arc;

use globset::{Glob, GlobSet, GlobSetBuilder};

use super::RestoreOptions;
use crate::common::source::{Bytes, Source};
use crate::formats::{File, LONE_ARRAY, Piece, ShardIndex, npy, safetensors};
use crate::tensor::convert::convert;
use crate::tensor::manifest::{FileKind, Part};
use crate::{Dtype, Error, Result};

/// Files that are left with no tensor are dropped, and shard indexes follow.
pub(super) fn rewrite<'a>(files: Vec<File<'a>>, options: &RestoreOptions) -> Result<Vec<File<'a>>> {
    let only = patterns(&options.only, &files)?;
    let is_wanted = |part: &Part| part.is_tensor && (only.is_empty() || only.is_match(&part.name));
    let mut kept = Vec::with_capacity(files.len());
    for mut file in files {
        let tensors = file.pieces.iter().filter(|(part, _)| is_wanted(part));
        let mut tensors: Vec<_> = tensors.map(|tensor| converted(tensor, options.dtype)).collect();
        file.pieces = match (file.kind, tensors.len()) {
            (FileKind::Plain, _) => file.pieces,
            (_, 0) if only.is_empty() => file.pieces,
            (_, 0) => continue,
            (FileKind::Safetensors, _) => safetensors::assemble(tensors, file.notes()?.as_ref())?,
            (_, 1) => npy::assemble(tensors.remove(0))?,
            _ => return Err(Error::Damaged("a NumPy file has several tensors")),
        };
        kept.push(file);
    }
    for at in 0..kept.len() {
        if let Some(mut index) = ShardIndex::read(&kept[at])? {
            index.restrict_to(&kept);
            kept[at] = index.into_file();
        }
    }
    Ok(kept)
}

/// All the tensors of a folder as one safetensors file, with the first metadata found.
pub(super) fn merge(files: Vec<File<'_>>) -> Result<File<'_>> {
    let notes = files.iter().find_map(|file| file.notes().transpose()).transpose()?;
    let tensors = files.iter().flat_map(File::tensors).cloned().collect();
    let pieces = safetensors::assemble(tensors, notes.as_ref())?;
    Ok(File::new(b"model.safetensors".to_vec(), FileKind::Safetensors, pieces))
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

fn patterns(patterns: &[String], files: &[File<'_>]) -> Result<GlobSet> {
    let invalid = |error: globset::Error| Error::InvalidArgument(format!("--only: {error}"));
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let glob = Glob::new(pattern).map_err(invalid)?;
        let matcher = GlobSet::new([&glob]).map_err(invalid)?;
        if !files.iter().flat_map(File::tensors).any(|(part, _)| matcher.is_match(&part.name)) {
            return Err(Error::InvalidArgument(format!("--only {pattern:?} matches no tensor")));
        }
        set.add(glob);
    }
    set.build().map_err(invalid)
}

fn converted<'a>((part, source): &Piece<'a>, dtype: Option<Dtype>) -> Piece<'a> {
    let Some(dtype) = dtype.filter(|&dtype| part.dtype.is_float() && dtype != part.dtype) else {
        return (part.clone(), source.clone());
    };
    let source =
        Converted { source: source.clone(), name: part.name.clone(), from: part.dtype, to: dtype };
    (Part { dtype, ..part.clone() }, Arc::new(source))
}

struct Converted<'a> {
    source: Arc<dyn Source + 'a>,
    name: String,
    from: Dtype,
    to: Dtype,
}

impl Source for Converted<'_> {
    fn len(&self) -> u64 {
        self.source.len() / self.from.size() as u64 * self.to.size() as u64
    }

    /// The range holds whole values.
    fn read(&self, range: Range<u64>) -> Result<Bytes<'_>> {
        let [start, end] =
            [range.start, range.end].map(|at| at / self.to.size() as u64 * self.from.size() as u64);
        let values = self.source.read(start..end)?;
        Bytes::compute(range.end - range.start, |out| {
            let fits = convert(self.from, &values, self.to, out);
            fits.then_some(())
                .ok_or_else(|| Error::Overflow { tensor: self.name.clone(), dtype: self.to })
        })
    }
}
