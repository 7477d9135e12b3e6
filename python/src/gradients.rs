//! The three steps of averaging a bucket of gradients among ranks.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::arrays::dtype;
use crate::errors::exception;

type Read<'py> = PyReadonlyArray1<'py, u8>;
type Written<'py> = PyReadwriteArray1<'py, u8>;

#[pyclass(frozen, module = "dusq._native")]
pub struct Bucket(dusq::Bucket);

#[pymethods]
impl Bucket {
    #[new]
    fn new(code: &str, lens: Vec<usize>, ranks: usize) -> PyResult<Self> {
        dusq::Bucket::new(dtype(code)?, &lens, ranks).map(Self).map_err(exception)
    }

    fn message_len(&self) -> usize {
        self.0.message_len()
    }

    fn encode(&self, values: Read<'_>, seed: u64, mut messages: Written<'_>) -> PyResult<()> {
        let (py, values, messages) = (values.py(), values.as_slice()?, messages.as_slice_mut()?);
        py.detach(|| self.0.encode(values, seed, messages)).map_err(exception)
    }

    fn average(&self, messages: Read<'_>, seed: u64, mut mean: Written<'_>) -> PyResult<()> {
        let (py, messages, mean) = (messages.py(), messages.as_slice()?, mean.as_slice_mut()?);
        py.detach(|| self.0.average(messages, seed, mean)).map_err(exception)
    }

    fn decode(&self, means: Read<'_>, mut values: Written<'_>) -> PyResult<()> {
        let (py, means, values) = (means.py(), means.as_slice()?, values.as_slice_mut()?);
        py.detach(|| self.0.decode(means, values)).map_err(exception)
    }
}
