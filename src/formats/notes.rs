//! The text that a safetensors header carries beside its tensors.

use std::collections::BTreeMap;

use super::File;
use crate::common::error::require;
use crate::tensor::manifest::FileKind;
use crate::{Error, Result};

/// The format's own limit.
pub(crate) const LONGEST_HEADER: u64 = 100_000_000;

pub(crate) type Notes = BTreeMap<String, String>;

impl File<'_> {
    /// The `__metadata__`, if this is a safetensors file with any.
    pub fn notes(&self) -> Result<Option<Notes>> {
        #[derive(serde::Deserialize)]
        struct Header {
            #[serde(rename = "__metadata__")]
            notes: Option<Notes>,
        }
        const INVALID: &str = "a safetensors header is invalid";
        let Some((_, header)) = self.pieces.first().filter(|_| self.kind == FileKind::Safetensors)
        else {
            return Ok(None);
        };
        require((8..=8 + LONGEST_HEADER).contains(&header.len()), INVALID)?;
        let header = serde_json::from_slice::<Header>(&header.read(0..header.len())?[8..]);
        header.map(|header| header.notes).map_err(|_| Error::Damaged(INVALID))
    }
}
