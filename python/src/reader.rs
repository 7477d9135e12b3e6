//! An archive's bytes, from a Python object as `_sources.Ranges` describes it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::threads::SIGNAL_CHECK;

pub struct Reader {
    ranges: Py<PyAny>,
    /// How often Ctrl-C has stopped a call. Reads that began earlier are given up.
    interrupts: AtomicU64,
}

impl Reader {
    pub fn new(ranges: Py<PyAny>) -> Arc<Self> {
        Arc::new(Self { ranges, interrupts: AtomicU64::new(0) })
    }

    /// Python is called on a thread of its own, so that Ctrl-C need not wait for a silent server.
    pub fn read_at(self: &Arc<Self>, offset: u64, mut out: &mut [u8]) -> io::Result<()> {
        let (reader, len, interrupts) = (self.clone(), out.len(), self.interrupts.load(Relaxed));
        let (reply, replied) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            Python::try_attach(|py| {
                let pieces = reader.ranges.bind(py).call_method1("read", (offset, len));
                drop(reply.send(pieces.and_then(|list| list.extract::<Vec<PyBackedBytes>>())));
            })
        })?;
        let pieces = loop {
            match replied.recv_timeout(SIGNAL_CHECK) {
                Ok(pieces) => break pieces.map_err(io::Error::other)?,
                Err(RecvTimeoutError::Timeout) if self.interrupts.load(Relaxed) == interrupts => {}
                Err(_) => return Err(io::Error::other("the read was interrupted")),
            }
        };
        if pieces.iter().map(|piece| piece.len()).sum::<usize>() != len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        pieces.iter().try_for_each(|piece| out.write_all(piece))
    }

    pub fn interrupt(&self) {
        self.interrupts.fetch_add(1, Relaxed);
    }

    /// A file that is replaced while it is read looks damaged, or cannot be read.
    pub fn explain(&self, py: Python<'_>, error: PyErr) -> PyErr {
        let is_suspect = error.is_instance_of::<crate::errors::ArchiveError>(py)
            || error.is_instance_of::<pyo3::exceptions::PyOSError>(py);
        let changed = is_suspect.then(|| self.ranges.call_method0(py, "check_unchanged").err());
        changed.flatten().unwrap_or(error)
    }
}
