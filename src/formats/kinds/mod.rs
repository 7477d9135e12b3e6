//! The formats that dusq reads. To add one, write its module and list it in [`FORMATS`].

pub(super) mod floats;
mod gguf;
pub(crate) mod npy;
mod npz;
mod onnx;
mod pytorch;
pub(crate) mod safetensors;

use super::read::{Input, Parsed};
use super::{File, Piece};
use crate::Result;
use crate::tensor::manifest::FileKind;

/// In the order in which they are tried.
static FORMATS: [&Format; 7] = [
    &safetensors::FORMAT,
    &npy::FORMAT,
    &gguf::FORMAT,
    &pytorch::distributed::FORMAT,
    &pytorch::FORMAT,
    &npz::FORMAT,
    &onnx::FORMAT,
];

/// The rank of the formats that models are converted to, from those that they are trained in.
pub(super) const EXPORT_RANK: u8 = 2;

pub(super) const WHAT_IS_READ: &str = "dusq reads safetensors, PyTorch's .pt, .pth and .bin, GGUF, \
    ONNX, NumPy's .npy and .npz, and model folders; `codec` lossless takes any file";

pub(crate) struct Format {
    /// How a spliced file in an archive names it.
    pub name: &'static str,
    /// How messages name it.
    pub title: &'static str,
    /// The extensions that stand for it, the usual one first.
    pub extensions: &'static [&'static str],
    /// The kinds, other than spliced, that its files have in an archive.
    pub kinds: &'static [FileKind],
    /// In a folder, the files of the lowest rank are the model.
    pub rank: u8,
    /// Whether its files hold models only, and never data that some code loads beside a model.
    pub is_always_a_model: bool,
    /// Whether a restored file may show more tensors than its archive lists, so that converting it
    /// has to read it again.
    pub has_views: bool,
    pub recognises: fn(&Input<'_>) -> Parsed<bool>,
    /// The file's parts, then those of any other files that hold its tensors.
    pub read: fn(&Input<'_>) -> Parsed<Vec<File<'static>>>,
    /// The pieces of a file like this one that holds the given tensors. Formats without this are
    /// only ever written back with the tensors, shapes and types that they had.
    pub rewrite: Option<Rewrite>,
}

type Rewrite = for<'a> fn(&File<'a>, Vec<Piece<'a>>) -> Result<Vec<Piece<'a>>>;

impl Format {
    /// That of a file in an archive.
    pub fn of(file: &File<'_>) -> Option<&'static Self> {
        FORMATS.into_iter().find(|format| match file.kind {
            FileKind::Spliced => format.name == file.member,
            kind => format.kinds.contains(&kind),
        })
    }

    /// `extension` is in lower case.
    pub fn with_extension(extension: &str) -> Option<&'static Self> {
        FORMATS.into_iter().find(|format| format.extensions.contains(&extension))
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

pub(super) fn recognise(input: &Input<'_>) -> Parsed<Option<&'static Format>> {
    for format in FORMATS {
        if (format.recognises)(input)? {
            return Ok(Some(format));
        }
    }
    Ok(None)
}
