//! Checkpoints as people have them, and the mistakes that they make. `python/tests` checks the same
//! readers against files that NumPy, PyTorch and `safetensors` themselves write.

#[path = "../common/mod.rs"]
mod common;
mod containers;
mod extracting;
mod fixtures;
mod folders;
mod mistakes;
mod outputs;
mod safetensors_files;
