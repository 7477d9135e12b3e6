//! Tensors in memory as a delta's base, and as what an archive is written over.

use std::collections::BTreeMap;
use std::path::PathBuf;

use dusq::{Archive, Checkpoint, Dtype, TensorMut};
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::archive::open_base;
use crate::arrays::dtype;
use crate::errors::{OptionError, exception};
use crate::options;
use crate::threads::{self, Threads};

/// Each tensor's name, type, shape and bytes.
pub type Tensors<'py> = Vec<(String, String, Vec<u64>, PyReadonlyArray1<'py, u8>)>;

/// A checkpoint that borrows the tensors, with its base if that is in memory too.
pub fn checkpoint<'a>(
    tensors: &'a Tensors<'_>,
    metadata: Option<&BTreeMap<String, String>>,
    base: Option<&'a Tensors<'_>>,
) -> PyResult<Checkpoint<'a>> {
    let borrowed = tensors.iter().map(|(name, code, shape, values)| {
        Ok((name.clone(), dtype(code)?, shape.clone(), values.as_slice()?))
    });
    let own = Checkpoint::from_tensors(borrowed.collect::<PyResult<Vec<_>>>()?, metadata);
    with_base(own.map_err(exception)?, base)
}

pub fn with_base<'a>(
    own: Checkpoint<'a>,
    base: Option<&'a Tensors<'_>>,
) -> PyResult<Checkpoint<'a>> {
    Ok(match base {
        Some(base) => own.with_base(checkpoint(base, None, None)?),
        None => own,
    })
}

/// Writes the archive's tensors over `targets`, all of them or none. With neither kind of base, the
/// targets are their own. The caller has checked that no two tensors overlap. Each of `ties`
/// names a target, and a tensor that is to become the same memory.
#[pyfunction]
pub fn patch(
    py: Python<'_>,
    data: PyReadonlyArray1<'_, u8>,
    mut targets: Vec<(String, String, PyReadwriteArray1<'_, u8>)>,
    ties: Vec<(String, String)>,
    base_paths: Vec<PathBuf>,
    base: Option<Tensors<'_>>,
    #[pyo3(from_py_with = options::threads)] threads: Threads,
) -> PyResult<()> {
    let mut archive = Archive::from_bytes(data.as_slice()?).map_err(exception)?;
    // Identical tensors are stored once.
    let place = |name: &str| archive.tensor(name).map(|own| own.stored_ranges(0..own.rows()));
    for (target, tied) in &ties {
        if place(target).map_err(exception)? != place(tied).map_err(exception)? {
            return Err(OptionError::new_err(format!(
                "{target:?} and {tied:?} are tied in `out`, but differ in the archive"
            )));
        }
    }
    match &base {
        Some(base) => archive.set_base(checkpoint(base, None, None)?),
        None => open_base(py, &mut archive, &base_paths, threads)?,
    }
    let targets = targets.iter_mut().map(|(name, code, values)| {
        Ok(TensorMut { name, dtype: dtype(code)?, bytes: values.as_slice_mut()? })
    });
    let mut targets = targets.collect::<PyResult<Vec<_>>>()?;
    let values = |dtype: Dtype, bytes: &[u8]| 8 * bytes.len() as u64 / dtype.bits();
    let values = targets.iter().map(|target| values(target.dtype, target.bytes)).sum();
    threads::run_sized(py, threads, values, |_| archive.patch(&mut targets))
}
