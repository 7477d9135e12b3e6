//! Every truncation and every flipped bit of a small archive of each codec and option.

use dusq::Error;

use crate::harness::archive::load;
use crate::harness::{blames_the_archive, forge, samples};
use crate::with_peak;

/// Room for the decoded size that `load` allows, twice over, and for a decoder's tables.
const MOST_MEMORY: u64 = 8 << 20;

fn flips(bytes: &[u8]) -> impl Iterator<Item = (usize, Vec<u8>)> {
    (0..8 * bytes.len()).map(|bit| {
        let mut flipped = bytes.to_vec();
        flipped[bit / 8] ^= 1 << (bit % 8);
        (bit / 8, flipped)
    })
}

/// Runs `check` on each sample, under a counting allocator.
fn for_each_sample(check: impl Fn(&str, &[u8]) + Sync) {
    for (name, archive) in samples::small() {
        load(&archive).unwrap();
        let ((), peak) = with_peak(|| check(&name, &archive));
        assert!(peak < MOST_MEMORY, "{name} took {peak} bytes");
    }
}

#[test]
fn every_truncation_is_noticed() {
    for_each_sample(|name, archive| {
        for len in 0..archive.len() {
            match (len, load(&archive[..len])) {
                (..7, Err(Error::NotAnArchive)) | (7.., Err(Error::Damaged(_))) => {}
                (_, other) => panic!("{name} cut to {len} bytes gave {other:?}"),
            }
        }
        assert!(matches!(load(&[archive, &[0]].concat()), Err(Error::Damaged(_))));
    });
}

#[test]
fn every_flipped_bit_is_noticed() {
    for_each_sample(|name, archive| {
        for (at, flipped) in flips(archive) {
            match (at, load(&flipped)) {
                (..7, Err(Error::NotAnArchive))
                | (7, Err(Error::Unsupported(_)))
                | (8.., Err(Error::Damaged(_))) => {}
                (_, other) => panic!("{name} with byte {at} changed gave {other:?}"),
            }
        }
    });
}

#[test]
fn flipped_bits_behind_right_checksums_give_values_or_an_error() {
    for_each_sample(|name, archive| {
        let resealed = flips(archive).flat_map(|(_, flipped)| forge::resealed(&flipped).last());
        let errors: Vec<_> = resealed.filter_map(|archive| load(&archive).err()).collect();
        assert!(errors.iter().all(blames_the_archive), "{name}");
        let by_checksum = errors.iter().filter(|error| error.to_string().contains("checksum"));
        assert!(by_checksum.count() < errors.len() / 4, "{name}: the parsers were not reached");
    });
}

#[test]
fn an_index_cut_short_behind_a_right_checksum_is_refused() {
    for_each_sample(|name, archive| {
        let (payload, index) = forge::split(archive).unwrap();
        for len in 0..index.len() {
            let result = load(&forge::frame(payload, &index[..len]));
            assert!(matches!(result, Err(Error::Damaged(_))), "{name}, {len}: {result:?}");
        }
    });
}

#[test]
fn heads_and_chunks_cut_short_behind_right_checksums_are_refused() {
    for_each_sample(|name, archive| {
        let sound = forge::Forged::parse(archive).unwrap();
        let (head, chunk) = (sound.streams[0].head.len(), sound.streams[0].chunks[0].len());
        // An empty chunk is a valid one of zeros under the uniform codec, with or without a hash.
        let lengths = (0..head).map(|len| (len, chunk)).chain((1..chunk).map(|len| (head, len)));
        for (head, chunk) in lengths.filter(|&(_, len)| len != 9 || name != "delta-uniform") {
            let mut cut = sound.clone();
            cut.streams[0].head.truncate(head);
            cut.streams[0].chunks[0].truncate(chunk);
            let result = load(&cut.write());
            assert!(
                matches!(result, Err(Error::Damaged(_))),
                "{name}, {head}, {chunk}: {result:?}"
            );
        }
    });
}

#[test]
fn a_file_that_shrinks_while_it_is_open_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shrinking.dusq");
    std::fs::write(&path, samples::base()).unwrap();
    let archive = dusq::Archive::open(&path).unwrap();
    std::fs::File::options().write(true).open(&path).unwrap().set_len(20).unwrap();
    let result = archive.only_tensor().unwrap().decode::<f32>();
    assert!(matches!(&result, Err(Error::Io { path: named, .. }) if *named == path), "{result:?}");
}
