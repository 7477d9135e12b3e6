//! An open archive.

use std::collections::BTreeMap;
use std::path::PathBuf;

use dusq::Checkpoint;
use numpy::PyReadwriteArray1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rayon::prelude::*;

use crate::arrays::{decode_rows, dtype};
use crate::errors::exception;
use crate::threads::{self, Threads};

/// A tensor's file and name, the first and the end row, the type to decode as, and the memory.
type Request<'py> = (String, String, u64, u64, String, PyReadwriteArray1<'py, u8>);
/// A tensor's file, name, type and shape, and whether it is stored transposed.
type Entry = (String, String, &'static str, Vec<u64>, bool);

#[derive(FromPyObject)]
enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

#[pyclass(frozen, module = "dusq._native")]
pub struct Archive {
    archive: dusq::Archive<'static>,
    threads: Threads,
}

#[pymethods]
impl Archive {
    #[new]
    fn new(py: Python<'_>, source: Source, base: Vec<PathBuf>, threads: Threads) -> PyResult<Self> {
        let opened = py.detach(|| match source {
            Source::Bytes(bytes) => dusq::Archive::from_bytes(bytes),
            Source::Path(path) => dusq::Archive::open(path),
        });
        let mut archive = opened.map_err(exception)?;
        if !base.is_empty() {
            archive =
                archive.with_base(threads::run(py, threads, |_| Checkpoint::open_base(&base))?);
        }
        Ok(Self { archive, threads })
    }

    fn entries(&self) -> Vec<Entry> {
        let entries = self.archive.tensors().map(|tensor| {
            let (file, name) = (tensor.file().into_owned(), tensor.name().to_owned());
            (file, name, tensor.dtype().name(), tensor.shape().to_vec(), tensor.is_transposed())
        });
        entries.collect()
    }

    fn metadata(&self, py: Python<'_>) -> PyResult<Option<BTreeMap<String, String>>> {
        threads::run(py, self.threads, |_| self.archive.metadata())
    }

    /// The side files whose tensors cannot be read.
    fn opaque_files(&self) -> PyResult<Vec<PathBuf>> {
        let files = self.archive.side_files().map_err(exception)?.into_iter();
        Ok(files.filter(|file| file.hides_tensors).map(|file| file.path).collect())
    }

    fn side_files(&self, py: Python<'_>, largest: u64) -> PyResult<Vec<(PathBuf, Vec<u8>)>> {
        threads::run(py, self.threads, |progress| {
            let small = self.archive.side_files()?.into_iter().filter(|file| file.size <= largest);
            small
                .map(|file| Ok((file.path.clone(), progress.check().and_then(|()| file.read())?)))
                .collect()
        })
    }

    fn read(&self, py: Python<'_>, mut requests: Vec<Request<'_>>) -> PyResult<()> {
        let (mut tasks, mut values) = (Vec::with_capacity(requests.len()), 0);
        for (file, name, first, end, code, out) in &mut requests {
            let (tensor, dtype) =
                (self.archive.tensor_in(file, name).map_err(exception)?, dtype(code)?);
            let out = out.as_slice_mut()?;
            values += 8 * out.len() as u64 / dtype.bits();
            tasks.push((tensor, *first..*end, dtype, out));
        }
        threads::run_sized(py, self.threads, values, |progress| {
            let decode =
                |(tensor, rows, dtype, out)| decode_rows(tensor, rows, dtype, out, progress);
            // Outside a pool, rayon would start its global one.
            match rayon::current_thread_index() {
                Some(_) => tasks.into_par_iter().with_max_len(1).try_for_each(decode),
                None => tasks.into_iter().try_for_each(decode),
            }
        })
    }
}
