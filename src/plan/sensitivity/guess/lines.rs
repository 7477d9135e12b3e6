//! The sensitivities of a tensor's rows and columns, from its role and their sizes.
//!
//! Sizes are as in [`Profile`]: 0 is the usual one, and 2 more stand for twice the magnitude.

use super::network::Place;
use super::{head, pieces};
use crate::plan::items::{FAINT, Item, Profile, relative};
use crate::plan::kind::role::Role;
use crate::plan::sensitivity::Sensitivity;
use crate::{Progress, Result};

/// Steps follow sizes from here, a quarter of the usual magnitude, up to the next two limits.
const SMALLEST_FOLLOWED: f32 = -4.0;
const LARGEST_OUTPUT_FOLLOWED: f32 = 2.0;
const LARGEST_INPUT_FOLLOWED: f32 = 1.0;
/// The sensitivity that an input of each role gains as its size falls by 1.
const ATTENTION_INPUT_SLOPE: f32 = 1.25;
const UP_INPUT_SLOPE: f32 = 2.0;
const INNER_SLOPE: f32 = 0.5;
/// The sensitivity that a convolution's input gains as the activation's size rises by 1.
const ACTIVATION_SLOPE: f32 = 0.67;
/// The size of a line with an eighth of the usual magnitude.
pub(super) const FAINT_SIZE: f32 = -6.0;
/// A row that is fainter by more than this is dead, and no norm brings it back.
const DEEPEST_FOLLOWED: f32 = 20.0;
/// A channel of a convolution is dead below this size, which is 1/32 of the usual magnitude.
const DEAD_SIZE: f32 = -10.0;
/// Above this size, 512 times the usual magnitude, a line's indices would outgrow the codec's range.
const GIANT_SIZE: f32 = 18.0;
/// The most that sharp attention adds to a sensitivity.
const SHARPEST: f64 = 6.0;

pub(in crate::plan::sensitivity) fn sensitivity(
    items: &[Item<'_>],
    id: usize,
    place: Place,
    progress: &Progress,
) -> Result<Sensitivity> {
    let mut profile = Profile::measure(&items[id].floats(false).input(progress))?;
    let is_convolution = matches!(place.role, Role::Convolution | Role::Depthwise);
    let may_be_fused = !is_convolution && !matches!(place.role, Role::Embedding | Role::Head);
    let dead = [&profile.rows, &profile.columns].map(|sizes| {
        (0..sizes.len()).filter(|&line| is_convolution && sizes[line] < DEAD_SIZE).collect()
    });
    let matrix_lens = [items[id].matrix_rows() as usize, profile.columns.len()];

    // The steps follow each piece and each giant in full, and the rules of the role see what is left.
    let mut followed = [Vec::new(), Vec::new()];
    for (side, sizes) in [&mut profile.rows, &mut profile.columns].into_iter().enumerate() {
        if may_be_fused && !sizes.is_empty() {
            followed[side] = pieces::sizes(sizes, matrix_lens[side]);
            subtract(sizes, &followed[side]);
        }
        if sizes.iter().any(|&size| size > GIANT_SIZE) {
            let excess: Vec<_> = sizes.iter().map(|size| (GIANT_SIZE - size).min(0.0)).collect();
            subtract(&mut followed[side], &excess);
        }
    }
    let mut sensitivity = of_role(items, place, &profile, progress)?;
    subtract(&mut sensitivity.rows, &followed[0]);
    subtract(&mut sensitivity.columns, &followed[1]);
    Ok(Sensitivity { dead, ..sensitivity })
}

/// Raises the measured `rows` of a convolution to what its faint filters are guessed to need. No
/// gradient reaches a dead filter, or the weights that read it, yet errors in both bring it to life.
pub(in crate::plan::sensitivity) fn guard_faint_rows(
    rows: &mut [f32],
    item: &Item<'_>,
    place: Place,
    progress: &Progress,
) -> Result<()> {
    if matches!(place.role, Role::Convolution | Role::Depthwise) {
        let least = of_faint_rows(&Profile::measure(&item.floats(false).input(progress))?.rows);
        let faint = rows.iter_mut().zip(least).filter(|(_, least)| *least > 0.0);
        faint.for_each(|(row, least)| *row = row.max(least));
    }
    Ok(())
}

/// An empty list stands for zeros.
fn subtract(from: &mut Vec<f32>, other: &[f32]) {
    from.resize(from.len().max(other.len()), 0.0);
    from.iter_mut().zip(other).for_each(|(from, other)| *from -= other);
}

fn of_role(
    items: &[Item<'_>],
    place: Place,
    profile: &Profile,
    progress: &Progress,
) -> Result<Sensitivity> {
    let inputs = place.norm.map(|norm| norm.output_sizes(items, progress)).transpose()?;
    let inputs = inputs.filter(|sizes| sizes.iter().sum::<f64>().is_normal());
    let Profile { magnitude, ref rows, ref columns } = *profile;

    let (outs, ins) = if place.inputs_first { (columns, rows) } else { (rows, columns) };
    let (extra, by_out, by_in) = match place.role {
        _ if rows.is_empty() => (0.0, Vec::new(), Vec::new()),
        Role::Query => (sharpness(outs), by_output(outs), by_input(ins, ATTENTION_INPUT_SLOPE)),
        Role::Key | Role::Attention => (sharpness(outs), by_output(outs), Vec::new()),
        Role::Value => (0.0, Vec::new(), by_input(ins, ATTENTION_INPUT_SLOPE)),
        Role::Up => (0.0, by_output(outs), by_input(ins, UP_INPUT_SLOPE)),
        Role::AttentionOutput | Role::Gate | Role::Down => (0.0, by_output(outs), Vec::new()),
        Role::Inner => (0.0, by_input(outs, INNER_SLOPE), by_input(ins, INNER_SLOPE)),
        Role::Head => head::sensitivity(magnitude, [outs, ins], inputs.as_deref()),
        Role::Convolution => (0.0, of_faint_rows(outs), of_taps(inputs.as_deref(), ins.len())),
        Role::Depthwise | Role::Other => (0.0, of_faint_rows(outs), Vec::new()),
        Role::Embedding => (0.0, Vec::new(), Vec::new()),
    };
    let (rows, columns) = if place.inputs_first { (by_in, by_out) } else { (by_out, by_in) };
    Ok(Sensitivity {
        magnitude,
        tensor: place.sensitivity + extra,
        rows,
        columns,
        ..Sensitivity::default()
    })
}

/// Training keeps an output's weights small where its gradients are large.
pub(super) fn by_output(sizes: &[f32]) -> Vec<f32> {
    sizes.iter().map(|size| -size.clamp(SMALLEST_FOLLOWED, LARGEST_OUTPUT_FOLLOWED)).collect()
}

/// Training keeps an input's weights small where its activations are large.
fn by_input(sizes: &[f32], slope: f32) -> Vec<f32> {
    sizes
        .iter()
        .map(|size| -slope * size.clamp(SMALLEST_FOLLOWED, LARGEST_INPUT_FOLLOWED))
        .collect()
}

/// Each tap of a convolution matters as much as its channel's `activations` do, if they are known.
fn of_taps(activations: Option<&[f64]>, taps: usize) -> Vec<f32> {
    let sizes = activations.map_or(Vec::new(), |magnitudes| relative(magnitudes, FAINT).0);
    let kernel = taps / sizes.len().max(1);
    sizes.iter().flat_map(|size| std::iter::repeat_n(ACTIVATION_SLOPE * size, kernel)).collect()
}

/// A batch norm scales a faint row up to the size of the others, and its errors with it. So a faint
/// row's step shrinks as the row does.
fn of_faint_rows(sizes: &[f32]) -> Vec<f32> {
    let below = |size: &f32| (FAINT_SIZE - size).clamp(0.0, DEEPEST_FOLLOWED);
    // Storing a factor for each row is not worth less than half a bit in any of them.
    let matters = sizes.iter().any(|size| below(size) > 1.0);
    if matters { sizes.iter().map(below).collect() } else { Vec::new() }
}

/// The log2 of the mean power of rows over its geometric mean. A few very large rows of queries or
/// keys make attention sharp, and with it the effect of any error.
fn sharpness(sizes: &[f32]) -> f64 {
    let total = sizes.iter().map(|&size| f64::from(libm::exp2f(size))).sum::<f64>();
    libm::log2(total / sizes.len() as f64).clamp(0.0, SHARPEST)
}
