//! NumPy's `.npz`: a zip file of `.npy` members.

use super::{Format, npy};
use crate::formats::File;
use crate::formats::read::splicer::Splicer;
use crate::formats::read::zipped::Zip;
use crate::formats::read::{Input, Parsed, Purpose};
use crate::formats::write::splice::PART;
use crate::tensor::manifest::FileKind;
use crate::threads::parallel;

pub(super) static FORMAT: Format = Format {
    name: "npz",
    title: "an .npz file",
    extensions: &["npz"],
    kinds: &[FileKind::NpzStored, FileKind::NpzDeflated],
    rank: npy::RANK,
    is_always_a_model: false,
    has_views: true,
    recognises: |input| Ok(input.zip()?.is_some_and(is_npz)),
    read,
    rewrite: npy::FORMAT.rewrite,
};

fn is_npz(zip: &Zip) -> bool {
    zip.members.is_empty() || zip.members.iter().any(|member| member.name.ends_with(".npy"))
}

fn read(input: &Input<'_>) -> Parsed<Vec<File<'static>>> {
    let Some(zip) = input.zip()?.filter(|zip| !zip.members.is_empty()) else {
        return Ok(vec![input.carried()?]);
    };
    let is_exact = input.purpose() == Purpose::Lossless;
    // Deflating the arrays again would give other bytes.
    if is_exact && zip.members.iter().any(|member| member.stored.is_none()) {
        return Ok(input.carried_with_mark()?);
    }
    let files = parallel::map(zip.members.iter().collect(), |member| {
        let (path, relative) = (input.path.join(&member.name), input.relative.clone());
        let array = Input::new(input.session, path, relative, zip.read(member, input)?)?;
        let kind =
            if member.stored.is_some() { FileKind::NpzStored } else { FileKind::NpzDeflated };
        let pieces = match member.name.strip_suffix(".npy") {
            Some(name) => npy::pieces(&array, name)?,
            None => array.carried()?.pieces,
        };
        Ok(File { member: member.name.clone(), ..input.file(kind, pieces) })
    })?;
    if !is_exact {
        return Ok(files);
    }
    let mut splicer = Splicer::new(input);
    for (file, member) in files.into_iter().zip(&zip.members) {
        let Some(range) = member.stored.clone() else { continue };
        // Each piece that is no header ends where the later ones start.
        let mut end = range.end;
        for piece in file.pieces.into_iter().rev() {
            let place = end - piece.0.size()..end;
            end = place.start;
            if piece.0.is_tensor && !place.is_empty() {
                splicer.checksum(range.clone(), zip.checksum_fields(member)?);
            }
            if piece.0.is_tensor || piece.0.dtype.is_float() {
                splicer.step(place, vec![PART], vec![piece]);
            }
        }
    }
    Ok(vec![splicer.finish(&FORMAT)?])
}
