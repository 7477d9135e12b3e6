//! An output of its own for each input.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::journal::{JOURNAL, Job};
use super::stamp;
use crate::threads::parallel;
use crate::{Error, Result};

/// `NAME.dusq`, beside the input.
pub fn default_archive(input: &Path) -> Result<PathBuf> {
    if !input.is_dir() {
        return Ok(input.with_extension("dusq"));
    }
    // A folder's name may have dots of its own, and `.` has no name.
    let folder = if input.file_name().is_some() {
        input.components().collect()
    } else {
        input.canonicalize().map_err(Error::io(input))?
    };
    let mut name = folder.into_os_string();
    name.push(".dusq");
    Ok(name.into())
}

/// Each input with its job, or with why it has none. `beside` gives its output's usual place, whose
/// name it has in `folder` too.
///
/// An input that is repeated counts once. One that is a folder of earlier outputs or another's output
/// is dropped, since a pattern such as `store/*` finds those when it is used again.
pub(super) fn jobs<'a>(
    inputs: &'a [impl AsRef<Path>],
    folder: Option<&Path>,
    beside: impl Fn(&Path) -> Result<PathBuf> + Sync,
) -> Result<Vec<(&'a Path, Result<Job<'a>>)>> {
    if let Some(folder) = folder.filter(|folder| !folder.join(JOURNAL).exists()) {
        let (has_files, own) =
            (folder.read_dir().is_ok_and(|mut all| all.next().is_some()), real(folder));
        if has_files && inputs.iter().any(|input| real(input.as_ref()) == own) {
            let reason = "the folder for the outputs is one of the inputs".into();
            return Err(Error::Output { path: folder.to_owned(), reason });
        }
    }
    let mut seen: HashSet<_> = folder.map(real).into_iter().collect();
    let inputs = inputs.iter().map(AsRef::as_ref).filter(|input| seen.insert(place(input)));
    let mut jobs = parallel::map(inputs.collect(), |input: &Path| {
        let job = beside(input).map(|output| Job { input, stamp: stamp::of_input(input), output });
        Ok((input, job))
    })?;
    if let Some(folder) = folder {
        for job in jobs.iter_mut().flat_map(|(_, job)| job) {
            job.output = folder.join(job.output.file_name().unwrap_or_default());
        }
    }
    let outputs = jobs.iter().flat_map(|(_, job)| job).map(|job| (place(&job.output), job));
    let outputs = outputs.filter(|(output, job)| *output != place(job.input));
    let outputs: HashSet<_> = outputs.map(|(output, _)| output).collect();
    jobs.retain(|(input, _)| !outputs.contains(&place(input)));
    distinguish(jobs.iter_mut().flat_map(|(_, job)| job).collect());

    let mut taken = HashSet::new();
    for (_, result) in &mut jobs {
        if let Some(job) = result.as_ref().ok().filter(|job| !taken.insert(folded(&job.output))) {
            let reason = "another input has this output too".into();
            *result = Err(Error::Output { path: job.output.clone(), reason });
        }
    }
    Ok(jobs)
}

/// Where outputs collide, as those of `a/model.pt` and `b/model.pt` do, their names gain as many of
/// their inputs' folders as it takes. Inputs in one folder get their extensions in front instead.
fn distinguish(jobs: Vec<&mut Job<'_>>) {
    let mut groups = HashMap::<_, Vec<_>>::new();
    jobs.into_iter().for_each(|job| groups.entry(folded(&job.output)).or_default().push(job));
    for group in groups.into_values().filter(|group| group.len() > 1) {
        let places: Vec<_> = group.iter().map(|job| place(job.input)).collect();
        let folders = |place: &'_ Path, count: usize| -> Vec<OsString> {
            place
                .ancestors()
                .skip(1)
                .filter_map(Path::file_name)
                .take(count)
                .map(Into::into)
                .collect()
        };
        let distinct =
            |count| places.iter().map(|place| folders(place, count)).collect::<HashSet<_>>().len();
        let all = distinct(usize::MAX);
        let count = (0..).find(|&count| distinct(count) == all).unwrap_or_default();
        for (job, place) in group.into_iter().zip(&places) {
            let extension = place.extension().filter(|_| all < places.len());
            let mut words: Vec<_> = extension.map(Into::into).into_iter().collect();
            words.extend(folders(place, count));
            words.reverse();
            words.extend(job.output.file_name().map(Into::into));
            job.output.set_file_name(words.join(OsStr::new("-")));
        }
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Its real folder with its own name. It need not exist, and may be a link.
fn place(path: &Path) -> PathBuf {
    let Some(name) = path.file_name() else { return real(path) };
    real(&path.with_file_name(".")).join(name)
}

/// Some file systems ignore case.
fn folded(path: &Path) -> Vec<u8> {
    place(path).as_os_str().as_encoded_bytes().to_ascii_lowercase()
}
