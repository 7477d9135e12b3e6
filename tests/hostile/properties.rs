//! The fuzz targets' checks on random changes to their seeds, for machines without a fuzzer.

use dusq::{Codec, Coder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use crate::common::seeded;
use crate::harness::chunk::{self, Case, Focus};
use crate::harness::{archive, calibration, checkpoint, round_trip};

type Edit = (u8, Index, u8);

fn apply(bytes: &mut Vec<u8>, edits: &[Edit]) {
    for &(kind, place, byte) in edits {
        // Fields crowd at the start, so half of the edits go there.
        let within = if kind % 2 == 0 { bytes.len() } else { bytes.len().min(40) };
        match (kind / 2 % 8, place.index(within + 1)) {
            (0, at) => bytes.insert(at, byte),
            (_, at) if at == bytes.len() => bytes.push(byte),
            (1, at) => drop(bytes.remove(at)),
            (2..=4, at) => bytes[at] = byte,
            (_, at) => bytes[at] ^= 1 << (byte % 8),
        }
    }
}

/// Runs `check`, which tells whether its input was accepted, on the seeds and on `cases` changed
/// ones. Some of those must be accepted and some not, or the check has shown little.
fn explore(seeds: Vec<Vec<u8>>, cases: u32, check: impl Fn(&[u8]) -> bool) {
    let sound = seeds.iter().filter(|seed| check(seed)).count();
    assert!(2 * sound > seeds.len(), "only {sound} of {} seeds are accepted", seeds.len());
    let accepted = std::cell::Cell::new(0);
    let changes = (0..seeds.len(), vec(any::<Edit>(), 1..4));
    let result = TestRunner::new(seeded(cases)).run(&changes, |(seed, edits)| {
        let mut input = seeds[seed].clone();
        apply(&mut input, &edits);
        accepted.set(accepted.get() + u32::from(check(&input)));
        Ok(())
    });
    result.unwrap();
    assert!((1..cases).contains(&accepted.get()), "{accepted:?} of {cases} are accepted");
}

#[test]
fn each_decoder_gives_finite_values_or_an_error() {
    let coders = [Focus::Coder(Coder::Rans), Focus::Coder(Coder::Cabac), Focus::TableRans];
    for focus in Codec::ALL.iter().copied().map(Focus::Codec).chain(coders) {
        let seeds = chunk::seeds(focus);
        assert!(seeds.iter().all(|seed| Case::parse(seed, focus).check()), "{focus:?}");
        explore(seeds, 3000, |input| Case::parse(input, focus).check());
    }
}

#[test]
fn all_levels_and_the_reference_agree_on_damaged_chunks() {
    let focus = Focus::Everything;
    explore(chunk::seeds(focus), 2000, |input| Case::parse(input, focus).compare());
}

#[test]
fn any_values_make_the_round_trip_under_any_options() {
    explore(round_trip::seeds(), 2000, round_trip::check);
}

#[test]
fn damaged_calibration_files_are_used_or_refused() {
    explore(calibration::seeds(), 600, calibration::check);
}

#[test]
fn damaged_checkpoints_are_read_or_refused() {
    explore(checkpoint::seeds(), 2000, checkpoint::check);
}

#[test]
fn archives_with_any_field_changed_are_read_or_refused() {
    let seeds = archive::seeds();
    let changes = (0..seeds.len(), vec(any::<(u64, Edit)>(), 1..3));
    let result = TestRunner::new(seeded(5000)).run(&changes, |(seed, changes)| {
        let mut input = seeds[seed].clone();
        for (field, edit) in changes {
            input = archive::mutate(&input, field, |bytes| apply(bytes, &[edit])).unwrap_or(input);
        }
        archive::check(&input);
        archive::restore(&input);
        Ok(())
    });
    result.unwrap();
}
