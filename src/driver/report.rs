//! What a compression did.

use std::time::Duration;

use crate::archive::{Index, Stream};
use crate::codec::Distortion;
use crate::tensor::manifest::bits_per_weight;
use crate::{Checkpoint, Codec, Dtype, WorstTensor};

/// Below this SQNR, which is that of about 3 bits a weight, a whole model is badly damaged.
const RUINOUS_SQNR: f64 = 17.0;
const RUINOUS: &str = "So few bits ruin a pretrained model, so keep the original. They suit \
    gradients, and differences from a base.";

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
    /// Elements in all tensors. A GGUF file's quantized blocks count as the weights that they hold.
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
    /// The quantized tensor that is estimated to fare worst. A dry run names none.
    pub worst: Option<WorstTensor>,
    /// The file name of the base, if it is needed to decompress.
    pub base: Option<String>,
    /// The files of a folder that were not carried.
    pub left_out: Vec<String>,
    /// Those of them that `exclude` named.
    pub excluded: Vec<String>,
    /// What the user should know before deleting the original, in whole sentences. Names from files
    /// are quoted and escaped.
    pub warnings: Vec<String>,
    /// The time taken.
    pub seconds: f64,
    /// What each tensor would get, if this is a dry run. The sizes above are then predictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Vec<PlannedTensor>>,
}

/// What a dry run would do with one tensor.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct PlannedTensor {
    /// The path of its file within the checkpoint.
    pub file: String,
    /// Its name.
    pub name: String,
    /// Its element type.
    pub dtype: Dtype,
    /// Its dimensions.
    pub shape: Vec<u64>,
    /// Its codec; that of its first rows if it has more than the base.
    pub codec: Codec,
    /// Whether it is a difference from the base.
    pub delta: bool,
    /// Its predicted size over its elements. Identical tensors share their bytes.
    pub bits_per_weight: f64,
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
        let weights = manifest.weights(&index.contents);
        let (mut tensors, mut quantized_tensors, mut delta_tensors) = (0, 0, 0);
        for (id, ..) in manifest.tensors() {
            let mut streams = index.contents[id].iter().map(|&stream| &index.streams[stream]);
            tensors += 1;
            quantized_tensors += usize::from(streams.clone().any(|stream| stream.codec.is_lossy()));
            delta_tensors += usize::from(streams.any(|stream| stream.base.is_some()));
        }
        let input_bytes = manifest.parts.iter().map(|part| part.size()).sum();
        let mut warnings = checkpoint.warnings.clone();
        warnings.extend(super::copies::warning(checkpoint, index, size));
        let is_whole_model = tensors > 1 && delta_tensors == 0;
        if is_whole_model && distortion.sqnr().is_some_and(|sqnr| sqnr < RUINOUS_SQNR) {
            warnings.push(RUINOUS.into());
        }
        Self {
            input_bytes,
            output_bytes: size,
            ratio: input_bytes as f64 / size as f64,
            weights,
            bits_per_weight: bits_per_weight(size, weights),
            tensors,
            quantized_tensors,
            delta_tensors,
            lossy: quantized_tensors > 0,
            estimated_sqnr_db: distortion.sqnr(),
            base: (delta_tensors > 0).then(|| index.base_name.clone()),
            left_out: checkpoint.left_out.clone(),
            excluded: checkpoint.excluded.clone(),
            warnings,
            seconds: time.as_secs_f64(),
            worst: None,
            plan: None,
        }
    }

    pub(super) fn with_plan(self, checkpoint: &Checkpoint<'_>, index: &Index) -> Self {
        let tensors = checkpoint.manifest.tensors().map(|(id, file, part)| {
            let streams = index.contents[id].iter().map(|&stream| &index.streams[stream]);
            let first = streams.clone().next();
            let bytes: u64 = streams.map(Stream::stored_bytes).sum();
            PlannedTensor {
                file: String::from_utf8_lossy(&file.path).into_owned(),
                name: part.name.clone(),
                dtype: part.dtype,
                shape: part.shape.clone(),
                codec: first.map_or(Codec::EXACT, |stream| stream.codec),
                delta: first.is_some_and(|stream| stream.base.is_some()),
                bits_per_weight: bits_per_weight(bytes, part.weights()),
            }
        });
        Self { plan: Some(tensors.collect()), ..self }
    }
}
