//! Checkpoints as people have them, and the mistakes that they make. `python/tests` checks the same
//! readers against files that NumPy, PyTorch and `safetensors` themselves write.

#[path = "../common/mod.rs"]
mod common;
#[path = "../harness/exports.rs"]
mod exports;
mod extracting;
mod fixtures;
mod folders;
mod gguf;
mod kept_files;
mod mistakes;
mod numpy;
mod onnx;
mod outputs;
mod pytorch;
mod safetensors_files;
