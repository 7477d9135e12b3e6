//! The extension module of the Python package. `python/dusq/_native.pyi` describes it.

#![forbid(unsafe_code)]

mod archive;
mod arrays;
mod bulk;
mod errors;
mod files;
mod gradients;
mod options;
mod reader;
mod threads;
mod updates;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        archive::{Archive, Prefetch, restore},
        arrays::{decode, encode, encode_into},
        bulk::{compress_all, decompress_all, verify_all},
        errors::{ArchiveError, DeltaError, DusqError, DusqWarning, InputError, OptionError},
        files::{compress, decompress, detach, main, save, save_file},
        gradients::Bucket,
        updates::patch,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
