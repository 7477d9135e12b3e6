//! Patterns that select tensors by name.

use globset::{Glob, GlobMatcher};

use crate::tensor::manifest::{Part, folder};
use crate::{Error, Result};

/// A glob that matches a whole name, alone or after its folder's, as in `unet/conv_in.weight`.
pub(crate) struct Pattern {
    /// The option that gave it, for messages.
    option: &'static str,
    glob: GlobMatcher,
}

impl Pattern {
    pub fn new(option: &'static str, text: &str) -> Result<Self> {
        let glob = Glob::new(text).map_err(|error| {
            Error::InvalidArgument(format!("`{option}` {text:?} is no pattern: {}", error.kind()))
        })?;
        Ok(Self { option, glob: glob.compile_matcher() })
    }

    /// `path` is that of the part's file.
    pub fn matches(&self, path: &[u8], part: &Part) -> bool {
        let folder = String::from_utf8_lossy(folder(path));
        let in_folder = || self.glob.is_match(format!("{folder}/{}", part.name));
        part.is_tensor && (self.glob.is_match(&part.name) || !folder.is_empty() && in_folder())
    }

    /// The error for a pattern that matches nothing. `example` is a tensor that it might have meant.
    pub fn unmatched(&self, example: Option<&Part>) -> Error {
        let advice =
            example.map(|part| format!("; it must match a whole name, such as {:?}", part.name));
        let (option, text) = (self.option, self.glob.glob().glob());
        Error::InvalidArgument(format!(
            "`{option}` {text:?} matches no tensor{}",
            advice.unwrap_or_default()
        ))
    }
}
