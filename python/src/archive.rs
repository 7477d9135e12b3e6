//! An open archive.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dusq::{Checkpoint, Error, Limits, Progress, RestoreOptions, StoredFile};
use numpy::PyReadwriteArray1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rayon::prelude::*;

use crate::arrays::{decode_rows, dtype};
use crate::errors::{exception, warn};
use crate::options::{self, Keywords};
use crate::reader::Reader;
use crate::threads::{self, Threads};

/// A tensor's file and name, the first and the end row, the type to decode as, and the memory.
type Request<'py> = (String, String, u64, u64, String, PyReadwriteArray1<'py, u8>);
/// A tensor's file, name, type and shape, and whether it is stored transposed.
type Entry = (String, String, &'static str, Vec<u64>, bool);

#[derive(FromPyObject)]
pub enum Source<'py> {
    Bytes(PyBackedBytes),
    Path(PathBuf),
    Ranges(Bound<'py, PyAny>),
}

impl Source<'_> {
    fn open(self, py: Python<'_>, threads: Threads) -> PyResult<(dusq::Archive<'static>, Runner)> {
        let mut runner = Runner { threads, reader: None };
        let archive = match self {
            Self::Bytes(bytes) => runner.run(py, 0, |_| dusq::Archive::from_bytes(bytes)),
            Self::Path(path) => runner.run(py, 0, |_| dusq::Archive::open(path)),
            Self::Ranges(ranges) => {
                let len = ranges.getattr("size")?.extract()?;
                let reader = runner.reader.insert(Reader::new(ranges.unbind())).clone();
                let read_at = move |offset, out: &mut [u8]| reader.read_at(offset, out);
                runner.run(py, 0, |_| dusq::Archive::from_reader(len, read_at, &Limits::default()))
            }
        }?;
        Ok((archive, runner))
    }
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
    /// Runs work on about so many `values` of the archive. All that may read it has to go through
    /// here, since a reader in Python needs the GIL.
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
        let (mut archive, runner) = source.open(py, threads)?;
        open_base(py, &mut archive, &base, threads)?;
        Ok(Self { archive, runner })
    }

    /// Says that these tensors, each a file and a name, will be read in about this order.
    fn prefetch(&self, tensors: Vec<(String, String)>) -> PyResult<Prefetch> {
        let tensors = tensors.iter().map(|(file, name)| self.archive.tensor_in(file, name));
        let tensors = tensors.collect::<dusq::Result<Vec<_>>>().map_err(exception)?;
        let whole = tensors.into_iter().map(|tensor| (tensor, 0..tensor.rows()));
        Ok(Prefetch { _ahead: self.archive.prefetch(whole) })
    }

    /// With `aside`, also those of a folder's optimizer state and copies in other formats.
    #[pyo3(signature = (aside = false))]
    fn entries(&self, aside: bool) -> Vec<Entry> {
        let entry = |tensor: dusq::Tensor<'_>| {
            let (file, name) = (tensor.file().into_owned(), tensor.name().to_owned());
            (file, name, tensor.dtype().name(), tensor.shape().to_vec(), tensor.is_transposed())
        };
        match aside {
            true => self.archive.all_tensors().map(entry).collect(),
            false => self.archive.tensors().map(entry).collect(),
        }
    }

    /// That of one file, or else of the model's files together.
    #[pyo3(signature = (file = None))]
    fn metadata(
        &self,
        py: Python<'_>,
        file: Option<PathBuf>,
    ) -> PyResult<Option<BTreeMap<String, String>>> {
        self.runner.run(py, u64::MAX, |_| match &file {
            Some(file) => find(&self.archive.files()?, file)?.metadata(),
            None => self.archive.metadata(),
        })
    }

    /// The side files whose tensors cannot be read.
    fn opaque_files(&self, py: Python<'_>) -> PyResult<Vec<PathBuf>> {
        let files = self.runner.run(py, 0, |_| self.archive.side_files())?.into_iter();
        Ok(files.filter(|file| file.hides_tensors).map(|file| file.path).collect())
    }

    fn is_folder(&self) -> bool {
        self.archive.is_folder()
    }

    /// Each file's path, which is checked to stay inside a folder, and its size if that is known.
    fn files(&self, py: Python<'_>) -> PyResult<Vec<(PathBuf, Option<u64>)>> {
        self.runner.run(py, 0, |_| {
            let files = self.archive.files()?;
            files.iter().map(|file| Ok((file.path().to_owned(), file.size()?))).collect()
        })
    }

    /// Restores files, each given by its path in the archive and the path to write.
    fn write_files(&self, py: Python<'_>, wanted: Vec<(PathBuf, PathBuf)>) -> PyResult<()> {
        self.runner.run(py, u64::MAX, |progress| {
            let files = self.archive.files()?;
            wanted.into_iter().try_for_each(|(name, path)| {
                let mut out = File::create(&path).map_err(|source| Error::Io { path, source })?;
                find(&files, &name)?.write_to(&mut out, progress)
            })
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
        let is_remote = self.runner.reader.is_some();
        self.runner.run(py, values, |progress| {
            let wanted = tasks.iter().map(|(tensor, rows, ..)| (*tensor, rows.clone()));
            let _ahead = self.archive.prefetch(wanted);
            let decode =
                |(tensor, rows, dtype, out)| decode_rows(tensor, rows, dtype, out, progress);
            // Outside a pool, rayon would start its global one.
            match rayon::current_thread_index() {
                None => tasks.into_iter().try_for_each(decode),
                // Threads take the tensors in turn, which is the order in which they arrive.
                Some(_) if is_remote => tasks.into_iter().par_bridge().try_for_each(decode),
                Some(_) => tasks.into_par_iter().with_max_len(1).try_for_each(decode),
            }
        })
    }
}

/// As `decompress`, from any source.
#[pyfunction]
pub fn restore(
    py: Python<'_>,
    source: Source<'_>,
    dst: PathBuf,
    options: Keywords<RestoreOptions>,
) -> PyResult<PathBuf> {
    let (archive, runner) = source.open(py, options.threads)?;
    let report =
        runner.run(py, u64::MAX, |progress| archive.restore(&dst, &options.with(progress)))?;
    warn(py, &report.warnings).map(|()| dst)
}

/// Gives the archive the base at `paths`, if there are any.
pub fn open_base(
    py: Python<'_>,
    archive: &mut dusq::Archive<'_>,
    paths: &[PathBuf],
    threads: Threads,
) -> PyResult<()> {
    if !paths.is_empty() {
        archive.set_base(threads::run(py, threads, |_| Checkpoint::open_base(paths))?);
    }
    Ok(())
}

fn find<'f, 'a>(files: &'f [StoredFile<'a>], path: &Path) -> dusq::Result<&'f StoredFile<'a>> {
    let file = files.iter().find(|file| file.path() == path);
    file.ok_or_else(|| Error::InvalidArgument(format!("the archive has no file {path:?}")))
}
