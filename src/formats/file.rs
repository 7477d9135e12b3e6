//! Reading one file of weights, whatever its format.

use std::path::Path;
use std::sync::Arc;

use super::format::{self, Format, WHAT_IS_READ};
use super::spill::Spill;
use super::zipped::Zip;
use super::{File, Piece, Reading, npy, npz, pytorch, refuse, safetensors};
use crate::Result;
use crate::common::source::Source;
use crate::tensor::manifest::FileKind;

pub(super) struct Input<'a> {
    pub path: &'a Path,
    /// Its path in the checkpoint.
    pub name: &'a [u8],
    pub source: Arc<dyn Source>,
    pub reading: &'a Reading,
    pub spill: &'a Spill,
}

impl Input<'_> {
    /// What it is restored as. `array` names the tensor of an `.npy`.
    pub fn read(&self, array: &str) -> Result<Vec<File<'static>>> {
        let Self { path, source, .. } = self;
        match format::identify(path, &**source)? {
            Some(Format::Safetensors) => {
                Ok(vec![self.file(FileKind::Safetensors, safetensors::read(path, source)?)])
            }
            Some(Format::Npy) => {
                Ok(vec![self.file(FileKind::Npy, npy::read(path, array, source)?)])
            }
            Some(Format::Pickle) => pytorch::read(self, None),
            Some(Format::Zip) => match Zip::open(path, source)? {
                zip if pytorch::is_pytorch(&zip) => pytorch::read(self, Some(&zip)),
                zip if npz::is_npz(&zip) => npz::read(self, &zip),
                _ => Err(refuse(path, format!("it is a zip file of other things; {WHAT_IS_READ}"))),
            },
            Some(Format::Archive) => Err(refuse(path, "it is a dusq archive; decompress it first")),
            None => Err(format::unknown(path, source.len())),
        }
    }

    pub fn file(&self, kind: FileKind, pieces: Vec<Piece<'static>>) -> File<'static> {
        File::new(self.name.to_vec(), kind, pieces)
    }
}
