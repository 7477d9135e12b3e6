//! A folder to run the command in.

use std::fs;
use std::path::PathBuf;

use dusq::Dtype;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{TestTensor, printed, refusal, save};

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `model.safetensors`, whose tensors are given by name, row length and values.
    pub fn with_model(tensors: &[(&str, usize, Vec<f32>)]) -> Self {
        let matrices = tensors.iter().map(|(name, row_len, values)| {
            TestTensor::new(name, Dtype::F32, &[values.len() / row_len, *row_len], values)
        });
        let folder = Self::new();
        save(&folder.path("model.safetensors"), &matrices.collect::<Vec<_>>());
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn run(&self, line: &str) -> String {
        printed(self.0.path(), line)
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, line: &str, cause: &str) {
        let message = refusal(self.0.path(), line);
        assert!(message.contains(cause), "{line}: {message}");
    }
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}
