//! The archives that deltas beside them rest on, which not even `force` replaces.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::open::{Reading, base_beside};
use crate::{Error, Result};

/// Bases by their real paths, each with a delta that would be lost with it.
pub(crate) struct NeededBases(HashMap<PathBuf, PathBuf>);

impl NeededBases {
    /// Searches the folders of those `outputs` that exist. Each comes with whether it will be made
    /// anew, and so needs its old base no longer.
    pub fn find<'a>(outputs: impl IntoIterator<Item = (&'a Path, bool)>) -> Self {
        let (mut folders, mut remade) = (HashSet::new(), HashSet::new());
        for (output, is_remade) in outputs {
            let Ok(real) = output.canonicalize() else { continue };
            folders.insert(output.with_file_name("."));
            remade.extend(is_remade.then_some(real));
        }
        let entries = folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let bases: BTreeMap<_, _> = entries.filter_map(|entry| with_base(&entry.path())).collect();
        let mut needed = HashMap::new();
        for kept in bases.keys().filter(|delta| !remade.contains(*delta)) {
            let mut link = kept;
            while let Some(base) = bases.get(link).filter(|base| !needed.contains_key(*base)) {
                needed.insert(base.clone(), kept.clone());
                link = base;
            }
        }
        Self(needed)
    }

    pub fn check(&self, output: &Path) -> Result<()> {
        let Some(delta) = output.canonicalize().ok().and_then(|real| self.0.get(&real)) else {
            return Ok(());
        };
        let reason = format!(
            "the delta {:?} rests on it, and would be lost; detach or delete that one first",
            delta.file_name().unwrap_or_default()
        );
        Err(Error::Output { path: output.to_owned(), reason })
    }
}

/// The real paths of a delta and of the base that lies beside it.
fn with_base(path: &Path) -> Option<(PathBuf, PathBuf)> {
    path.extension().filter(|&extension| extension == "dusq")?;
    let base = base_beside(path, Reading::default().open_archive(path).ok()?.base_name()?)?;
    path.canonicalize().ok().zip(base.canonicalize().ok())
}
