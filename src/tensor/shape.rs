//! Telling a stack of matrices, such as a layer's experts, from a convolution's kernels.

use super::manifest::Part;

/// A convolution's kernel is seldom this long in one dimension, or twice as long in each of two.
const SMALLEST_SIDE: u64 = 32;

/// The rows and columns of each matrix, if the tensor is one or a stack of them.
pub(crate) fn matrix(part: &Part) -> Option<[u64; 2]> {
    let (stack, &[rows, columns]) = part.shape.split_last_chunk()?;
    let side = rows.min(columns);
    let is_stack = match stack.len() {
        0 => true,
        _ if part.usual_name().contains("conv") => false,
        1 => side >= SMALLEST_SIDE || part.usual_name().contains("expert"),
        _ => side >= 2 * SMALLEST_SIDE,
    };
    is_stack.then_some([rows, columns])
}
