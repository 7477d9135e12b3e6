//! Finding bases: among the inputs, within a base of several models, and beside a delta.

use std::fs;
use std::path::Path;

use dusq::{Archive, Dtype};
use tempfile::TempDir;

use crate::common::{TestTensor, load, printed, refusal, save, sqnr};
use crate::many::{model, results, statuses};

const BASE: (u64, f32) = (1, 0.02);

fn base_of(path: &Path, archive: &str) -> String {
    Archive::open(path.join(archive)).unwrap().base_name().unwrap_or("whole").to_owned()
}

/// A base, two fine-tunes of it, a fine-tune of the first, and a stranger of the same shapes.
fn family() -> TempDir {
    let folder = TempDir::new().unwrap();
    let save = |name, noises| model(folder.path(), &format!("{name}/w.safetensors"), noises);
    save("base", &[BASE][..]);
    save("tuned", &[BASE, (2, 0.002)]);
    save("again", &[BASE, (2, 0.002), (3, 0.001)]);
    save("other", &[BASE, (4, 0.001)]);
    save("stranger", &[(5, 0.02)]);
    folder
}

#[test]
fn each_relative_is_a_delta_on_its_closest_and_all_come_back() {
    let folder = family();
    let (path, names) = (folder.path(), ["again", "stranger", "base", "other", "tuned"]);
    let compress = format!("compress {} -o out --find-bases --codec lossless", names.join(" "));
    let table = printed(path, &compress);
    let bases = names.map(|name| base_of(path, &format!("out/{name}.dusq")));
    // The base and its first fine-tune are equally central.
    let middle = if bases[2] == "whole" { ["whole", "base.dusq"] } else { ["tuned.dusq", "whole"] };
    assert_eq!(bases, ["tuned.dusq", "whole", middle[0], "base.dusq", middle[1]]);
    assert!(table.lines().any(|line| line.starts_with("again") && line.contains("tuned.dusq")));

    let archives = names.map(|name| format!("out/{name}.dusq")).join(" ");
    printed(path, &format!("verify {archives}"));
    printed(path, &format!("decompress {archives} -o back"));
    for file in names.map(|name| format!("{name}/w.safetensors")) {
        assert!(
            fs::read(path.join(&file)).unwrap() == fs::read(path.join("back").join(file)).unwrap()
        );
    }
}

#[test]
fn the_dual_codec_is_kept_from_whole_models() {
    let folder = family();
    let path = folder.path();
    let results = results(path, "compress base tuned stranger -o out --find-bases --codec dual");
    let bits = results.iter().map(|line| line["report"]["bits_per_weight"].as_f64().unwrap() < 3.0);
    assert_eq!(bits.filter(|&is_dual| is_dual).count(), 1);
    printed(path, "decompress out/base.dusq out/tuned.dusq out/stranger.dusq -o back");
    for file in ["base", "tuned", "stranger"].map(|name| format!("{name}/w.safetensors")) {
        let [before, after] =
            [path, &path.join("back")].map(|at| load(&at.join(&file), "a.weight"));
        assert!(sqnr(&before.values(), &after.values()) > 25.0, "{file}");
    }
}

#[test]
fn relatives_are_found_among_more_models_than_each_is_compared_with() {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    // One large family, whose base comes last, and pairs that lie far apart in the list.
    let mut models: Vec<_> = (0..24).map(|at| (format!("a{at}"), vec![(100 + at, 0.02)])).collect();
    models.extend((0..48).map(|at| (format!("tuned{at}"), vec![BASE, (200 + at, 0.001)])));
    models.extend((0..24).map(|at| (format!("b{at}"), vec![(100 + at, 0.02), (300 + at, 0.002)])));
    models.push(("base".into(), vec![BASE]));
    for (name, noises) in &models {
        model(path, name, noises);
    }
    let names: Vec<_> = models.iter().map(|(name, _)| &**name).collect();
    printed(path, &format!("compress {} -o out --find-bases --codec lossless", names.join(" ")));
    let base = |name: String| base_of(path, &format!("out/{name}.dusq"));
    assert!((0..48).all(|at| base(format!("tuned{at}")) == "base.dusq"));
    for [a, b] in (0..24).map(|at| [format!("a{at}"), format!("b{at}")]) {
        assert!(base(b.clone()) == format!("{a}.dusq") || base(a) == format!("{b}.dusq"), "{b}");
    }
}

#[test]
fn chains_stay_short() {
    let folder = TempDir::new().unwrap();
    let (path, mut noises) = (folder.path(), vec![BASE]);
    let steps = (0..12).map(|step| {
        noises.push((10 + step, 0.001));
        model(path, &format!("{step}.safetensors"), &noises);
        format!("{step}.safetensors")
    });
    let steps = steps.collect::<Vec<_>>().join(" ");
    printed(path, &format!("compress {steps} -o out --find-bases --codec lossless"));
    let depths = (0..12).map(|step| {
        let next =
            |name: &String| Some(base_of(&path.join("out"), name)).filter(|base| base != "whole");
        std::iter::successors(Some(format!("{step}.dusq")), next).count() - 1
    });
    let depths: Vec<_> = depths.collect();
    assert_eq!((depths.iter().max(), depths.iter().filter(|&&d| d == 0).count()), (Some(&3), 1));
}

#[test]
fn a_store_grows_and_heals_without_moving_what_others_rest_on() {
    let folder = family();
    let path = folder.path();
    printed(path, "compress base other tuned -o out --find-bases");
    let all = "compress again base other tuned -o out --find-bases";
    fs::remove_file(path.join("out/base.dusq")).unwrap();
    assert_eq!(statuses(path, all), "done done skipped skipped");
    assert_eq!(
        ["out/again.dusq", "out/base.dusq"].map(|a| base_of(path, a)),
        ["tuned.dusq", "whole"]
    );
    printed(path, "verify out/again.dusq out/other.dusq");

    fs::remove_file(path.join("out/base.dusq")).unwrap();
    printed(path, "compress stranger -o out/base.dusq");
    let lines = results(path, all);
    assert!(lines[2]["error"].as_str().unwrap().contains("its base has changed"));
}

#[test]
fn force_replaces_no_archive_that_a_delta_without_its_input_rests_on() {
    let folder = family();
    let path = folder.path();
    printed(path, "compress base -o out --find-bases");
    printed(path, "compress base tuned -o out --find-bases");
    printed(path, "compress base tuned again -o out --find-bases");
    fs::remove_dir_all(path.join("again")).unwrap();
    let forced = |inputs| format!("compress {inputs} -o out --find-bases --force --bits 5");
    assert_eq!(statuses(path, &forced("base tuned stranger")), "failed failed done");
    assert_eq!(statuses(path, &forced("base tuned again")), "failed failed failed");
    printed(path, "verify out/again.dusq");
    fs::remove_file(path.join("out/again.dusq")).unwrap();
    assert_eq!(statuses(path, &forced("base tuned")), "done done");
}

#[test]
fn force_replaces_no_link_of_a_chain_that_was_made_by_hand() {
    let folder = family();
    let path = folder.path();
    printed(path, "compress base");
    printed(path, "compress tuned --base base.dusq");
    printed(path, "compress again --base tuned.dusq");
    for link in ["base.dusq", "./tuned.dusq"] {
        let message = refusal(path, &format!("compress stranger -o {link} --force"));
        assert!(message.contains("\"again.dusq\" rests on it"), "{message}");
    }
    assert_eq!(statuses(path, "compress base tuned other --force"), "failed failed done");
    printed(path, "compress again --base tuned.dusq --force");
    printed(path, "verify again.dusq");
    printed(path, "detach again.dusq");
    printed(path, "compress stranger -o tuned.dusq --force");
}

#[test]
fn the_closest_model_of_a_base_is_used_and_named() {
    for (near, far) in [("z/w", "a/w"), ("step-2", "step-1"), ("deep/z/w", "w")] {
        let folder = TempDir::new().unwrap();
        let path = folder.path();
        model(path, &format!("store/{far}.safetensors"), &[BASE]);
        model(path, &format!("store/{near}.safetensors"), &[BASE, (2, 0.004)]);
        model(path, "new/w.safetensors", &[BASE, (2, 0.004), (3, 0.0002)]);
        let named = near.strip_suffix("/w").map_or(format!("{near}.safetensors"), str::to_owned);
        let summary = printed(path, "compress new --base store --codec lossless");
        assert!(summary.contains(&format!("store/{named}")), "{summary}");
        printed(path, "decompress new.dusq -o from-all --base store");
        printed(path, "decompress new.dusq -o from-beside");
        fs::remove_file(path.join(format!("store/{far}.safetensors"))).unwrap();
        printed(path, &format!("verify new.dusq --base store/{named}"));
    }
}

#[test]
fn a_delta_finds_its_base_beside_it_and_notices_another() {
    let folder = family();
    let path = folder.path();
    printed(path, "compress tuned --base base");
    assert!(printed(path, "verify tuned.dusq --json").contains("\"unchecked_base\": null"));
    printed(path, "decompress tuned.dusq");
    assert!(refusal(path, "decompress tuned.dusq -o base --force").contains("never replaced"));

    fs::copy(path.join("other/w.safetensors"), path.join("base/w.safetensors")).unwrap();
    for command in ["verify tuned.dusq", "decompress tuned.dusq -o new"] {
        assert!(refusal(path, command).contains("wrong base"));
    }
}

#[test]
fn a_fine_tunes_own_file_is_not_taken_for_a_damaged_base() {
    let folder = family();
    let path = folder.path();
    printed(path, "compress tuned/w.safetensors --base base/w.safetensors");
    assert!(printed(path, "verify tuned/w.dusq").contains("needs w.safetensors"));
    assert!(refusal(path, "decompress tuned/w.dusq").contains("--base names another"));
}

#[test]
fn every_shard_of_the_closest_model_is_used() {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    let tensor = |name, seed| TestTensor::weights(name, Dtype::F32, &[96, 128], seed);
    fs::create_dir(path.join("store")).unwrap();
    for (seed, (file, name)) in (1..).zip([("a1", "x"), ("a2", "y"), ("b1", "x"), ("b2", "y")]) {
        save(&path.join(format!("store/{file}.safetensors")), &[tensor(name, seed)]);
    }
    save(&path.join("new.safetensors"), &[tensor("x", 3), tensor("y", 4)]);
    assert!(printed(path, "compress new.safetensors --base store").contains("2 tensors are"));
}
