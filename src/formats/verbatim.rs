//! A container that must come back byte for byte, with its tensors still readable.

use super::file::Input;
use super::{File, Piece, plain, slice};
use crate::tensor::manifest::FileKind;

/// The file as tensors at their offsets and the bytes between, then a file of [`FileKind::Views`]
/// for the tensors that have no bytes of their own. With neither, no tensor of it can be read.
pub(super) fn files(
    input: &Input<'_>,
    mut placed: Vec<(u64, Piece<'static>)>,
    mut views: Vec<Piece<'static>>,
) -> Vec<File<'static>> {
    placed.sort_by_key(|&(offset, _)| offset);
    let (mut pieces, mut end) = (Vec::new(), 0);
    for (offset, tensor) in placed {
        if offset < end {
            views.push(tensor);
            continue;
        }
        pieces.push(plain(slice(&input.source, end..offset)));
        end = offset + tensor.0.size();
        pieces.push(tensor);
    }
    pieces.push(plain(slice(&input.source, end..input.source.len())));
    vec![input.file(FileKind::Plain, pieces), input.file(FileKind::Views, views)]
}
