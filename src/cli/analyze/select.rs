//! Which tensors are analyzed.

use globset::Glob;

use crate::cli::text;
use crate::codec::Input;
use crate::{Checkpoint, Progress, Result};

/// Smaller tensors of a model are not quantized by default.
const SMALLEST: u64 = 4096;

pub struct Selected<'a> {
    pub name: String,
    pub input: Input<'a>,
}

/// The float tensors that match a pattern, or without patterns those that look like weights.
pub fn select<'a>(
    checkpoint: &'a Checkpoint<'_>,
    patterns: &[Glob],
    progress: &'a Progress,
) -> Result<Vec<Selected<'a>>> {
    let matchers: Vec<_> = patterns.iter().map(Glob::compile_matcher).collect();
    let tensors: Vec<_> = checkpoint.manifest.tensors().collect();
    let files: Vec<_> =
        tensors.iter().map(|(_, file, _)| String::from_utf8_lossy(&file.path)).collect();
    let names = files.iter().zip(&tensors).map(|(file, (.., part))| (&**file, &*part.name));

    let mut selected = Vec::new();
    for (name, &(id, _, part)) in text::labels(names).into_iter().zip(&tensors) {
        let Some(layout) = part.layout().filter(|_| part.dtype.is_float()) else { continue };
        let input = Input { layout, source: &*checkpoint.sources[id], progress };
        let wanted = if patterns.is_empty() {
            tensors.len() == 1
                || part.shape.len() >= 2 && layout.len >= SMALLEST && is_signed(&input)?
        } else {
            matchers.iter().any(|matcher| matcher.is_match(&part.name))
        };
        if wanted {
            selected.push(Selected { name, input });
        }
    }
    Ok(selected)
}

/// Weights have both signs; masks, scales and second moments do not.
fn is_signed(input: &Input<'_>) -> Result<bool> {
    let sample = input.sample(256, 16)?;
    Ok(sample.iter().any(|&value| value < 0.0) && sample.iter().any(|&value| value > 0.0))
}
