//! A folder to run the command in.

use std::fs;
use std::path::PathBuf;
use std::process::Output;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::Value;
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `model.safetensors`, whose tensors are given by name, row length and values.
    pub fn with_model(tensors: &[(&str, usize, Vec<f32>)]) -> Self {
        let views = tensors.iter().map(|(name, row_len, values)| {
            let shape = vec![values.len() / row_len, *row_len];
            (*name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values)).unwrap())
        });
        let folder = Self::new();
        let bytes = safetensors::serialize(views, None).unwrap();
        fs::write(folder.path("model.safetensors"), bytes).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn output(&self, line: &str) -> Output {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_dusq"));
        command.current_dir(&self.0).args(line.split(' ')).output().unwrap()
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let output = self.output(line);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, line: &str, cause: &str) {
        let output = self.output(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{line}: {message}");
    }
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}
