//! Telling the user when copies of the model in other formats take much of an archive.

use crate::Checkpoint;
use crate::archive::Index;

/// A smaller share of the archive is not worth a word.
const NOTABLE_SHARE: f64 = 0.1;

pub(super) fn warning(checkpoint: &Checkpoint<'_>, index: &Index, size: u64) -> Option<String> {
    let advice = advice(checkpoint)?;
    let mut is_needed = vec![false; index.streams.len()];
    let others =
        checkpoint.manifest.files.iter().filter(|file| !checkpoint.copies.contains(&file.path));
    let streams = others.flat_map(|file| &index.contents[file.parts.clone()]).flatten();
    streams.for_each(|&stream| is_needed[stream] = true);
    let unneeded = index.streams.iter().zip(is_needed).filter(|(_, is_needed)| !is_needed);
    let share = unneeded.map(|(stream, _)| stream.stored_bytes()).sum::<u64>() as f64 / size as f64;
    (share >= NOTABLE_SHARE).then(|| {
        format!(
            "Files named as copies of the model take {:.0}% of the archive. {advice}",
            100.0 * share
        )
    })
}

/// How to leave them out. A name that a shell or a pattern would act on is not suggested.
pub(super) fn advice(checkpoint: &Checkpoint<'_>) -> Option<String> {
    let is_plain =
        |path: &&str| path.chars().all(|next| next.is_alphanumeric() || " ./_-".contains(next));
    let paths = checkpoint.copies.iter().filter_map(|path| str::from_utf8(path).ok());
    let pattern = match paths.filter(is_plain).collect::<Vec<_>>()[..] {
        [] => return None,
        [path] => path.to_owned(),
        ref paths => format!("{{{}}}", paths.join(",")),
    };
    Some(format!("To leave the copies out, use `exclude` '{pattern}'."))
}
