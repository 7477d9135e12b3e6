//! Putting `model`, and perhaps `base`, into the working folder.

use std::borrow::Cow;
use std::path::Path;
use std::process::Command;

use dusq::bf16;
use dusq::cli::measure::laplacian;

use crate::Result;

pub fn prepare(argument: &str, folder: &Path) -> Result<()> {
    let sizes: Option<Vec<usize>> = argument.split('x').map(|size| size.parse().ok()).collect();
    if let Some(&[count, rows, columns]) = sizes.as_deref() {
        return make_up(count, [rows, columns], folder);
    }
    for (source, name) in argument.split('=').zip(["model", "base"]) {
        if !Command::new("cp").arg("-rL").arg(source).arg(folder.join(name)).status()?.success() {
            return Err(format!("cannot copy {source}").into());
        }
    }
    Ok(())
}

/// Tensors are windows on one long cycle of Laplacian weights, which is quick to make.
fn make_up(count: usize, shape: [usize; 2], folder: &Path) -> Result<()> {
    const CYCLE: usize = 10_000_019;
    let (weights, changes) = (laplacian(CYCLE, 0.02, 1), laplacian(CYCLE, 0.001, 2));
    for (name, share) in [("base", 0.0), ("model", 1.0)] {
        let cycle: Vec<_> = weights
            .iter()
            .zip(&changes)
            .map(|(weight, change)| bf16::from_f32(weight + share * change))
            .collect();
        let tensors = (0..count).map(|index| {
            (format!("layers.{index}.weight"), Window { cycle: &cycle, index, shape })
        });
        safetensors::serialize_to_file(tensors, None, &folder.join(name))?;
    }
    Ok(())
}

struct Window<'a> {
    cycle: &'a [bf16],
    index: usize,
    shape: [usize; 2],
}

impl safetensors::View for Window<'_> {
    fn dtype(&self) -> safetensors::Dtype {
        safetensors::Dtype::BF16
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let (cycle, len): (&[u8], _) = (bytemuck::cast_slice(self.cycle), self.data_len());
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let rest = &cycle[(self.index * len + bytes.len()) % cycle.len()..];
            bytes.extend_from_slice(&rest[..rest.len().min(len - bytes.len())]);
        }
        bytes.into()
    }

    fn data_len(&self) -> usize {
        2 * self.shape[0] * self.shape[1]
    }
}
