//! One array to bytes and back.

use std::cell::Cell;
use std::path::PathBuf;

use dusq::{Archive, Checkpoint, Dtype, Progress, Tensor};
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::archive::open_base;
use crate::errors::{OptionError, exception, warn};
use crate::options::{self, Options};
use crate::threads::{self, Threads};
use crate::updates::{Tensors, with_base};

/// A long decode looks for Ctrl-C after each so many bytes.
const STRIDE_BYTES: u64 = 64 << 20;
const LARGEST_SPARE: usize = 32 << 20;

thread_local! {
    /// The last call's output buffer, whose pages need no faulting in.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub fn dtype(name: &str) -> PyResult<Dtype> {
    Dtype::from_name(name).ok_or_else(|| PyTypeError::new_err(format!("unknown dtype {name:?}")))
}

#[pyfunction]
pub fn encode<'py>(
    py: Python<'py>,
    code: &str,
    shape: Vec<u64>,
    values: PyReadonlyArray1<'py, u8>,
    base: Option<Tensors<'_>>,
    options: Options,
) -> PyResult<Bound<'py, PyBytes>> {
    let array =
        Checkpoint::from_array(dtype(code)?, &shape, values.as_slice()?).map_err(exception)?;
    let array = with_base(array, base.as_ref())?;
    let len = if options.has_base() { u64::MAX } else { shape.iter().product() };
    let mut out = SPARE.take();
    let report = threads::run_sized(py, options.threads, len, |progress| {
        array.encode_into(&options.with(progress), &mut out)
    })?;
    warn(py, &report.warnings)?;
    let bytes = PyBytes::new(py, &out);
    if out.len() <= LARGEST_SPARE {
        SPARE.set(out);
    }
    Ok(bytes)
}

/// Encodes into `out`, which is untouched so far. Returns the length, or `None` if it does not fit.
#[pyfunction]
pub fn encode_into(
    py: Python<'_>,
    code: &str,
    shape: Vec<u64>,
    values: PyReadonlyArray1<'_, u8>,
    base: Option<Tensors<'_>>,
    options: Options,
    mut out: PyReadwriteArray1<'_, u8>,
) -> PyResult<Option<usize>> {
    let array =
        Checkpoint::from_array(dtype(code)?, &shape, values.as_slice()?).map_err(exception)?;
    let array = with_base(array, base.as_ref())?;
    let out = out.as_slice_mut()?;
    dusq::prefer_huge_pages(out);
    threads::run(py, options.threads, |progress| {
        array.encode_into_slice(&options.with(progress), out)
    })
}

/// `allocate(code, shape)` returns the result, the type to decode as, and the result's bytes.
#[pyfunction]
pub fn decode<'py>(
    py: Python<'py>,
    data: PyReadonlyArray1<'py, u8>,
    allocate: Bound<'py, PyAny>,
    base: Vec<PathBuf>,
    #[pyo3(from_py_with = options::threads)] threads: Threads,
) -> PyResult<Bound<'py, PyAny>> {
    let mut archive = Archive::from_bytes(data.as_slice()?).map_err(exception)?;
    open_base(py, &mut archive, &base, threads)?;
    let tensor = archive.only_tensor().map_err(exception)?;
    if tensor.is_transposed() {
        return Err(OptionError::new_err("this is the archive of a file; use load_file"));
    }
    let (result, code, mut out): (_, String, PyReadwriteArray1<'py, u8>) =
        allocate.call1((tensor.dtype().name(), tensor.shape()))?.extract()?;
    let (dtype, out) = (dtype(&code)?, out.as_slice_mut()?);
    threads::run_sized(py, threads, tensor.elements(), |progress| {
        decode_rows(tensor, 0..tensor.rows(), dtype, out, progress)
    })?;
    Ok(result)
}

pub fn decode_rows(
    tensor: Tensor<'_>,
    mut rows: std::ops::Range<u64>,
    dtype: Dtype,
    mut out: &mut [u8],
    progress: &Progress,
) -> dusq::Result<()> {
    // Eight rows are whole bytes in any dtype.
    let eight_rows = tensor.shape().iter().skip(1).product::<u64>() * dtype.bits();
    let eights = (STRIDE_BYTES / eight_rows.max(1)).max(1);
    while out.len() as u64 / 2 > eights * eight_rows && eight_rows > 0 {
        progress.check()?;
        let (first, rest) = out.split_at_mut((eights * eight_rows) as usize);
        let next = rows.start + 8 * eights;
        tensor.decode_bytes_into(rows.start..next, dtype, first)?;
        (rows.start, out) = (next, rest);
    }
    progress.check()?;
    tensor.decode_bytes_into(rows, dtype, out)
}
