//! What a compression did.

use std::time::Duration;

use crate::archive::Index;
use crate::codec::Distortion;
use crate::{Checkpoint, Codec};

/// What a compression did.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The size of the checkpoint's tensors, headers and side files.
    pub input_bytes: u64,
    /// The archive's size.
    pub output_bytes: u64,
    /// `input_bytes / output_bytes`.
    pub ratio: f64,
    /// Elements in all tensors.
    pub weights: u64,
    /// The whole archive's bits over `weights`; 0 if there are none.
    pub bits_per_weight: f64,
    /// The number of tensors.
    pub tensors: usize,
    /// How many of them are quantized. The rest are exact.
    pub quantized_tensors: usize,
    /// How many are stored as differences from the base.
    pub delta_tensors: usize,
    /// Whether any tensor is quantized.
    pub lossy: bool,
    /// An estimate of the quantized tensors' signal-to-quantization-noise ratio.
    pub estimated_sqnr_db: Option<f64>,
    /// The file name of the base, if it is needed to decompress.
    pub base: Option<String>,
    /// The files of a folder that were not carried.
    pub left_out: Vec<String>,
    /// The time taken.
    pub seconds: f64,
}

impl Report {
    pub(super) fn new(
        checkpoint: &Checkpoint<'_>,
        index: &Index,
        size: u64,
        distortion: Distortion,
        time: Duration,
    ) -> Self {
        let manifest = &checkpoint.manifest;
        let (mut weights, mut tensors, mut quantized_tensors, mut delta_tensors) = (0, 0, 0, 0);
        for (id, _, part) in manifest.tensors() {
            let mut streams = index.contents[id].iter().map(|&stream| &index.streams[stream]);
            weights += part.len();
            tensors += 1;
            quantized_tensors +=
                usize::from(streams.clone().any(|stream| stream.codec != Codec::Lossless));
            delta_tensors += usize::from(streams.any(|stream| stream.base.is_some()));
        }
        let input_bytes = manifest.parts.iter().map(|part| part.size()).sum();
        Self {
            input_bytes,
            output_bytes: size,
            ratio: input_bytes as f64 / size as f64,
            weights,
            bits_per_weight: if weights == 0 { 0.0 } else { 8.0 * size as f64 / weights as f64 },
            tensors,
            quantized_tensors,
            delta_tensors,
            lossy: quantized_tensors > 0,
            estimated_sqnr_db: distortion.sqnr(),
            base: (delta_tensors > 0).then(|| index.base_name.clone()),
            left_out: checkpoint.left_out.clone(),
            seconds: time.as_secs_f64(),
        }
    }
}
