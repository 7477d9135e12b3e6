//! Finding out what a method costs, by running it or its estimator, without keeping the bytes.

use crate::codec::uniform::{Estimator, Settings};
use crate::codec::{Distortion, Input, Layout, Method, fitting};
use crate::driver::Item;
use crate::source::Memory;
use crate::{Codec, Progress, Result};

/// The sample that stands for a tensor's lossless size: so many runs of so many values.
const RUNS: u64 = 16;
const RUN_LEN: u64 = 1024;

/// The size of a stream's head and chunks, and its error.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub bytes: f64,
    pub distortion: Distortion,
}

/// What encoding all of `input` costs, or `None` if the values are unfit.
pub(super) fn encode(method: &Method, input: &Input<'_>) -> Result<Option<Cost>> {
    let Some(encoder) = fitting(method.fit(input))? else { return Ok(None) };
    let mut total = Ok(Cost { bytes: encoder.head().len() as f64, ..Cost::default() });
    let each = |start, values: &[u8]| {
        let mut bytes = Vec::new();
        encoder.encode(start, values, &mut bytes).map(|distortion| (bytes.len(), distortion))
    };
    input.scan(each, |chunk| match (&mut total, chunk) {
        (Ok(total), Ok((bytes, distortion))) => {
            total.bytes += bytes as f64;
            total.distortion += distortion;
        }
        (_, Err(error)) => total = Err(error),
        (Err(_), _) => {}
    })?;
    fitting(total)
}

pub(super) fn lossless(item: &Item<'_>, delta: bool, progress: &Progress) -> Result<Cost> {
    let view = item.view(Codec::Lossless, delta);
    Ok(encode(&Method::Lossless, &view.input(progress))?.unwrap_or_default())
}

/// The lossless size in bytes, from a sample unless the item is small.
pub(super) fn sampled_lossless(item: &Item<'_>, delta: bool, progress: &Progress) -> Result<f64> {
    let view = item.view(Codec::Lossless, delta);
    let (input, len) = (view.input(progress), RUNS * RUN_LEN);
    if input.layout.len <= len {
        return Ok(lossless(item, delta, progress)?.bytes);
    }
    // Where a read decodes a whole chunk, one long run is all that is worth its time.
    let runs = if input.source.is_chunked() { 1 } else { RUNS };
    let (mut sample, stratum) = (Vec::new(), input.layout.len / runs);
    for start in (0..runs).map(|run| run * stratum + (stratum - len / runs) / 2) {
        sample.extend_from_slice(&input.read(start..start + len / runs)?);
    }
    let layout = Layout { len, row_len: len, ..input.layout };
    let cost = encode(&Method::Lossless, &Input { layout, source: &Memory(sample), progress })?;
    Ok(cost.unwrap_or_default().bytes * input.layout.len as f64 / len as f64)
}

/// `None` if the values are unfit.
pub(super) fn estimator(
    item: &Item<'_>,
    delta: bool,
    settings: &Settings,
    progress: &Progress,
) -> Result<Option<Estimator>> {
    fitting(Estimator::new(&item.view(Codec::Uniform, delta).input(progress), settings))
}

/// Whether exact storage takes no more room than `settings`, which give about `bits` a weight.
///
/// It seldom does, so ever dearer tests are made only while it still might.
pub(super) fn lossless_is_smaller(
    item: &Item<'_>,
    delta: bool,
    settings: &Settings,
    bits: f64,
    progress: &Progress,
) -> Result<bool> {
    let bytes = |bits: f64| bits * item.layout.len as f64 / 8.0;
    // A sample pays more for its tables than the whole tensor does.
    let at_least = 0.9 * sampled_lossless(item, delta, progress)? - bytes(0.5);
    if at_least > bytes(bits + 1.0) {
        return Ok(false);
    }
    let Some(estimator) = estimator(item, delta, settings, progress)? else { return Ok(true) };
    let lossy = bytes(estimator.at(settings.step).bits);
    Ok(at_least <= lossy && lossless(item, delta, progress)?.bytes <= lossy)
}
