//! Model folders. Every file comes back; this decides which are read as tensors.
//!
//! - The *model* is the files of the first rank that has any. An archive lists their tensors.
//! - Its copies in other formats, and an optimizer's state, are read too, but set *aside*.
//! - All else is carried as it is, since some code may load it by name and need it exact.

mod damage;
mod models;
mod walk;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use self::models::Models;
use super::input::Session;
use super::mistakes::{failed_download, unknown_weights};
use super::names::listed;
use super::{Fault, Input, Parsed, Purpose, Reading, refuse};
use crate::formats::kinds::{EXPORT_RANK, recognise};
use crate::formats::{File, Format, npy};
use crate::tensor::manifest::Usage;
use crate::threads::parallel;
use crate::{Checkpoint, Error, Result};

/// The rank of the names that loaders look for, and that of a trainer's files, which come last.
const USUAL: u8 = 0;
const TRAINERS: u8 = npy::RANK + 1;

struct Candidate<'a> {
    input: Input<'a>,
    is_private: bool,
    outcome: Outcome,
}

enum Outcome {
    Unknown,
    /// It is carried unless it is read.
    Recognised(&'static Format),
    /// Its own entries, and those of other files that hold its tensors.
    Read(Vec<File<'static>>),
    /// The reason, and whether it would be a part of the model.
    Unreadable(String, bool),
    Damaged(Error),
}

pub(super) fn read(folder: &Path, reading: &Reading) -> Result<Checkpoint<'static>> {
    let is_cache = folder.join("blobs").is_dir() && folder.join("snapshots").is_dir();
    if is_cache && reading.purpose != Purpose::Lossless {
        let reason = "it is a cache of revisions; give one of the folders in snapshots";
        return Err(refuse(folder, reason));
    }
    let (listing, session) = (walk::walk(folder, reading)?, Session::new(reading, true));
    // A link's target may lie anywhere, and must not be replaced either.
    let paths = listing.entries.iter().map(|entry| &entry.path);
    let origins = paths.filter(|path| path.is_symlink()).cloned().collect();
    let mut candidates = parallel::map(listing.entries, |entry| {
        reading.progress.check()?;
        Candidate::new(session.open(entry.path, entry.relative, entry.size)?, entry.is_private)
    })?;
    let models = read_by_rank(&mut candidates)?;
    damage::check_indexes(&mut candidates, &listing.excluded)?;
    set_namesakes_aside(&mut candidates);
    give_out_claims(&mut candidates);
    if let Some(fatal) = damage::first_fatal(&candidates)
        && let Outcome::Damaged(error) = candidates.swap_remove(fatal).outcome
    {
        return Err(error);
    }

    let copies =
        candidates.iter().filter(|one| one.is_no_model() && models.is_copied_by(&one.input.name));
    let copies = copies.map(|copy| copy.input.relative.clone()).collect();
    let mut files = parallel::map(candidates, Candidate::into_files)?.concat();
    // Where a name occurs twice, as in a base, the model's tensor is then found first.
    files.sort_by_key(|file| file.is_aside);
    let has_tensors = files.iter().any(|file| file.tensors().next().is_some());
    if !has_tensors && reading.purpose == Purpose::Base {
        return Err(refuse(folder, "it holds no weights that dusq can read"));
    }

    let mut warnings = session.warnings();
    if !has_tensors && reading.purpose == Purpose::Lossy {
        warnings.push(
            "The folder holds no weights that dusq can read, so nothing is quantized.".into(),
        );
    }
    if !listing.skipped.is_empty() {
        let skipped = listed(&listing.skipped);
        warnings.push(format!("Left out: {skipped}. `all_files` keeps private files and folders."));
    }
    warnings
        .extend(listing.unused.iter().map(|text| format!("`exclude` {text:?} matches no path.")));
    let (left_out, excluded) =
        ([listing.skipped, listing.excluded.clone()].concat(), listing.excluded);
    Ok(Checkpoint {
        origins,
        left_out,
        excluded,
        copies,
        warnings,
        ..Checkpoint::from_files(true, files)
    })
}

/// Returns the names of the model's files.
fn read_by_rank(candidates: &mut [Candidate<'_>]) -> Result<Models> {
    let (mut models, mut model_rank) = (Models::default(), TRAINERS);
    for rank in USUAL..=TRAINERS {
        let ranked: Vec<_> = candidates.iter_mut().filter(|one| one.rank() == Some(rank)).collect();
        let read = parallel::map(ranked, |candidate| {
            // A delta may have been made from the arrays beside a GGUF or ONNX file.
            let is_arrays = rank == npy::RANK && model_rank == EXPORT_RANK;
            let is_model =
                models.is_empty() || is_arrays && candidate.input.purpose() == Purpose::Base;
            candidate.read(is_model && rank != TRAINERS, &models).map(|()| &*candidate)
        })?;
        for candidate in read.into_iter().filter(|candidate| !candidate.is_no_model()) {
            models.add(&candidate.input.name);
            model_rank = model_rank.min(rank);
        }
    }
    Ok(models)
}

/// Of two namesakes in the model, loaders take the safetensors, if those are sound.
fn set_namesakes_aside(candidates: &mut [Candidate<'_>]) {
    let (damaged, mut safetensors) = (damage::damaged_sets(candidates), Models::default());
    let names = candidates.iter().filter(|one| !one.is_no_model()).map(|one| &one.input.name);
    let sound =
        names.filter(|name| name.is_safetensors() && !damaged.contains(&damage::set_of(name)));
    sound.for_each(|name| safetensors.add(name));
    for Candidate { input, outcome, .. } in candidates {
        match outcome {
            _ if input.name.is_safetensors() || !safetensors.has_namesake(&input.name) => {}
            Outcome::Read(files) => files.iter_mut().for_each(|file| file.is_aside = true),
            Outcome::Unreadable(_, is_model) => *is_model = false,
            _ => {}
        }
    }
}

/// Hands the entries that one file made for another to that one, unless it has been read itself.
fn give_out_claims(candidates: &mut [Candidate<'_>]) {
    let mut claims = HashMap::<_, Vec<_>>::new();
    for Candidate { input, outcome, .. } in candidates.iter_mut() {
        let Outcome::Read(files) = outcome else { continue };
        let mut own_claims = HashSet::new();
        for file in files.extract_if(.., |file| file.path != input.relative) {
            if own_claims.contains(&file.path) || !claims.contains_key(&file.path) {
                own_claims.insert(file.path.clone());
                claims.entry(file.path.clone()).or_default().push(file);
            }
        }
    }
    for Candidate { input, outcome, .. } in candidates {
        if let Some(files) =
            claims.remove(&input.relative).filter(|_| !matches!(outcome, Outcome::Read(_)))
        {
            *outcome = Outcome::Read(files);
        }
    }
}

impl Outcome {
    fn new(parsed: Parsed<Self>, is_model: bool) -> Result<Self> {
        match parsed {
            Ok(outcome) => Ok(outcome),
            Err(Fault::Unreadable(reason)) => Ok(Self::Unreadable(reason, is_model)),
            Err(Fault::Failed(error @ Error::Checkpoint { .. })) => Ok(Self::Damaged(error)),
            Err(Fault::Failed(error)) => Err(error),
        }
    }
}

impl<'a> Candidate<'a> {
    fn new(input: Input<'a>, is_private: bool) -> Result<Self> {
        // macOS writes a `._NAME` beside each file on foreign disks.
        let is_private = is_private || input.name.stem.starts_with("._");
        let outcome = if is_private { Ok(Outcome::Unknown) } else { Self::identify(&input) };
        Ok(Self { outcome: Outcome::new(outcome, false)?, input, is_private })
    }

    fn identify(input: &Input<'_>) -> Parsed<Outcome> {
        if let Some(format) = recognise(input)? {
            return Ok(Outcome::Recognised(format));
        }
        failed_download(input)?;
        let is_weights =
            input.name.is_weights() && !input.name.is_index && !input.name.is_training_state();
        Ok(if is_weights {
            Outcome::Unreadable(unknown_weights(input), false)
        } else {
            Outcome::Unknown
        })
    }

    fn rank(&self) -> Option<u8> {
        let (Outcome::Recognised(format), name) = (&self.outcome, &self.input.name) else {
            return None;
        };
        Some(match name {
            name if name.is_training_state() => TRAINERS,
            name if name.is_safetensors() || name.is_usual_pytorch() => USUAL,
            _ => format.rank,
        })
    }

    fn read(&mut self, is_model: bool, models: &Models) -> Result<()> {
        let (Outcome::Recognised(format), name) = (&self.outcome, &self.input.name) else {
            return Ok(());
        };
        if !(is_model
            || format.is_always_a_model
            || name.is_optimizer()
            || models.is_copied_by(name))
        {
            return Ok(());
        }
        let read = (format.read)(&self.input).map(|mut files| {
            for file in &mut files {
                file.is_aside = !is_model;
                for (part, _) in file.pieces.iter_mut().filter(|_| name.is_optimizer()) {
                    part.hint.usage = part.hint.usage.max(Usage::TrainerState);
                }
            }
            Outcome::Read(files)
        });
        Outcome::new(read, is_model).map(|outcome| self.outcome = outcome)
    }

    fn is_no_model(&self) -> bool {
        let Outcome::Read(files) = &self.outcome else { return true };
        files.iter().all(|file| file.is_aside || file.tensors().next().is_none())
    }

    fn into_files(self) -> Result<Vec<File<'static>>> {
        let Self { input, outcome, .. } = self;
        match outcome {
            Outcome::Read(files) => return Ok(files),
            Outcome::Damaged(Error::Checkpoint { reason, .. }) => {
                input.warn(format_args!("is carried as it is, but {reason}"));
            }
            Outcome::Unreadable(reason, is_model) => {
                if input.purpose() == Purpose::Lossy {
                    input.warn(format_args!("is carried whole, since {reason}"));
                }
                if is_model {
                    return input.carried_with_mark();
                }
            }
            _ => {}
        }
        Ok(vec![input.carried()?])
    }
}
