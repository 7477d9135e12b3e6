//! An open archive.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use dusq::{Checkpoint, Limits, Progress};
use numpy::PyReadwriteArray1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rayon::prelude::*;

use crate::arrays::{decode_rows, dtype};
use crate::errors::exception;
use crate::options;
use crate::reader::Reader;
use crate::threads::{self, Threads};

/// A tensor's file and name, the first and the end row, the type to decode as, and the memory.
type Request<'py> = (String, String, u64, u64, String, PyReadwriteArray1<'py, u8>);
/// A tensor's file, name, type and shape, and whether it is stored transposed.
type Entry = (String, String, &'static str, Vec<u64>, bool);

#[derive(FromPyObject)]
enum Source<'py> {
    Bytes(PyBackedBytes),
    Path(PathBuf),
    Ranges(Bound<'py, PyAny>),
}

#[pyclass(frozen, module = "dusq._native")]
pub struct Archive {
    archive: dusq::Archive<'static>,
    runner: Runner,
}

/// Keeps the fetching of a remote archive going.
#[pyclass(frozen, module = "dusq._native")]
pub struct Prefetch {
    _ahead: dusq::Prefetch,
}

struct Runner {
    threads: Threads,
    reader: Option<Arc<Reader>>,
}

impl Runner {
    /// Runs work on about so many `values` of the archive.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        values: u64,
        work: impl FnOnce(&Progress) -> dusq::Result<T> + Send,
    ) -> PyResult<T> {
        match &self.reader {
            None => threads::run_sized(py, self.threads, values, work),
            Some(reader) => {
                threads::run_interruptibly(py, self.threads, || reader.interrupt(), work)
                    .map_err(|error| reader.explain(py, error))
            }
        }
    }
}

#[pymethods]
impl Archive {
    #[new]
    fn new(
        py: Python<'_>,
        source: Source<'_>,
        base: Vec<PathBuf>,
        #[pyo3(from_py_with = options::threads)] threads: Threads,
    ) -> PyResult<Self> {
        let mut runner = Runner { threads, reader: None };
        let mut archive = match source {
            Source::Bytes(bytes) => runner.run(py, 0, |_| dusq::Archive::from_bytes(bytes)),
            Source::Path(path) => runner.run(py, 0, |_| dusq::Archive::open(path)),
            Source::Ranges(ranges) => {
                let len = ranges.getattr("size")?.extract()?;
                let reader = runner.reader.insert(Reader::new(ranges.unbind())).clone();
                let read_at = move |offset, out: &mut [u8]| reader.read_at(offset, out);
                runner.run(py, 0, |_| dusq::Archive::from_reader(len, read_at, &Limits::default()))
            }
        }?;
        if !base.is_empty() {
            archive =
                archive.with_base(threads::run(py, threads, |_| Checkpoint::open_base(&base))?);
        }
        Ok(Self { archive, runner })
    }

    /// Says that these tensors, each a file and a name, will be read in about this order.
    fn prefetch(&self, tensors: Vec<(String, String)>) -> PyResult<Prefetch> {
        let tensors = tensors.iter().map(|(file, name)| self.archive.tensor_in(file, name));
        let tensors = tensors.collect::<dusq::Result<Vec<_>>>().map_err(exception)?;
        let whole = tensors.into_iter().map(|tensor| (tensor, 0..tensor.rows()));
        Ok(Prefetch { _ahead: self.archive.prefetch(whole) })
    }

    fn entries(&self) -> Vec<Entry> {
        let entries = self.archive.tensors().map(|tensor| {
            let (file, name) = (tensor.file().into_owned(), tensor.name().to_owned());
            (file, name, tensor.dtype().name(), tensor.shape().to_vec(), tensor.is_transposed())
        });
        entries.collect()
    }

    fn metadata(&self, py: Python<'_>) -> PyResult<Option<BTreeMap<String, String>>> {
        self.runner.run(py, u64::MAX, |_| self.archive.metadata())
    }

    /// The side files whose tensors cannot be read.
    fn opaque_files(&self) -> PyResult<Vec<PathBuf>> {
        let files = self.archive.side_files().map_err(exception)?.into_iter();
        Ok(files.filter(|file| file.hides_tensors).map(|file| file.path).collect())
    }

    fn side_files(&self, py: Python<'_>, largest: u64) -> PyResult<Vec<(PathBuf, Vec<u8>)>> {
        self.runner.run(py, u64::MAX, |progress| {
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
        self.runner.run(py, values, |progress| {
            let wanted = tasks.iter().map(|(tensor, rows, ..)| (*tensor, rows.clone()));
            let _ahead = self.archive.prefetch(wanted);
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
