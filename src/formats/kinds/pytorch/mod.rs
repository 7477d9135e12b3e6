//! What `torch.save` writes. The pickle says where the tensors are, and comes back untouched.

pub(super) mod distributed;
mod notes;
mod pickle;
mod place;
mod saved;
mod tensor;
mod views;
mod walk;

use std::collections::HashSet;

use self::saved::Saved;
use self::views::{Located, believable_bytes};
use super::Format;
use super::safetensors;
use crate::formats::File;
use crate::formats::notes::Notes;
use crate::formats::read::splicer::{Splicer, make_names_distinct};
use crate::formats::read::{Input, Parsed, Purpose, converted_path, unreadable};
use crate::tensor::manifest::FileKind;

pub(super) static FORMAT: Format = Format {
    name: "pytorch",
    title: "a PyTorch file",
    extensions: &["pt", "pth", "ckpt"],
    kinds: &[],
    rank: 1,
    is_always_a_model: false,
    has_views: true,
    recognises,
    read,
    rewrite: None,
};

/// The key in the safetensors metadata for what is no tensor.
const OTHER_VALUES: &str = "pytorch";

fn recognises(input: &Input<'_>) -> Parsed<bool> {
    Ok(match input.zip()? {
        Some(zip) => saved::pickle_member(zip).is_some(),
        None => saved::is_older(&input.head),
    })
}

fn read(input: &Input<'_>) -> Parsed<Vec<File<'static>>> {
    if let Some(zip) = input.zip()?.filter(|zip| saved::is_deflated(zip)) {
        if input.purpose() == Purpose::Lossless {
            return Ok(input.carried_with_mark()?);
        }
        input.warn("has been zipped again with compression, and comes back without");
        return read(&input.with_source(zip.inflated(input)?)?);
    }
    let saved = Saved::read(input)?;
    let tensors = locate(input, &saved)?;
    if input.purpose() == Purpose::Conversion {
        return convert(input, &saved, &tensors).map(|file| vec![file]);
    }
    let mut splicer = Splicer::new(input);
    let is_complete = place::place(input, &saved, tensors, &mut splicer, 0)?;
    let mut files = vec![splicer.finish(&FORMAT)?];
    files.extend((!is_complete).then(|| input.hides_tensors()));
    Ok(files)
}

fn locate<'a>(input: &Input<'_>, saved: &'a Saved) -> Parsed<Vec<Located<'a>>> {
    let tensors = walk::tensors(&saved.pickle)?.into_iter();
    tensors.map(|named| Located::new(input, saved, named)).collect()
}

/// The file as safetensors, in which each view is a tensor of its own.
fn convert(input: &Input<'_>, saved: &Saved, tensors: &[Located<'_>]) -> Parsed<File<'static>> {
    let viewed: HashSet<_> = tensors.iter().map(|tensor| tensor.view.storage).collect();
    if viewed.len() < saved.storages.len() || saved.has_sequel {
        let reason = "it holds quantized tensors, or others that safetensors cannot";
        return Err(unreadable(reason));
    }
    let total = tensors.iter().map(|tensor| tensor.part.size()).fold(0, u64::saturating_add);
    if total > believable_bytes(input) {
        let size = input.source.len();
        return Err(unreadable(format!("its views expand {size} bytes to {total}")));
    }
    let pieces = tensors.iter().map(|tensor| Ok((tensor.part.clone(), tensor.values(input)?)));
    let mut pieces = pieces.collect::<Parsed<Vec<_>>>()?;
    make_names_distinct(&mut pieces);
    let mut notes = Notes::from([("format".into(), "pt".into())]);
    notes.extend(notes::as_json(&saved.pickle)?.map(|json| (OTHER_VALUES.into(), json)));
    let pieces = safetensors::assemble(pieces, Some(&notes))?;
    Ok(File::new(converted_path(&input.relative), FileKind::Safetensors, pieces))
}
