//! Many inputs in one command.

use std::fs;
use std::path::Path;

use dusq::{Archive, Codec, Dtype, Error, Options};
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{TestTensor, dusq, laplacian, load, printed, refusal, save, sqnr};

const SHAPE: [usize; 2] = [96, 128];

/// Saves the sum of noises, each a seed and a deviation, so that shared ones make relatives.
pub fn model(folder: &Path, name: &str, noises: &[(u64, f32)]) {
    let tensors = ["a.weight", "b.weight"].into_iter().zip([0, 1000]).map(|(name, offset)| {
        let mut values = vec![0.0; SHAPE[0] * SHAPE[1]];
        for &(seed, deviation) in noises {
            let noise = laplacian(values.len(), deviation, seed + offset);
            values.iter_mut().zip(noise).for_each(|(value, noise)| *value += noise);
        }
        TestTensor::new(name, Dtype::F32, &SHAPE, &values)
    });
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    save(&path, &tensors.collect::<Vec<_>>());
}

/// Each input's line of the report. The command must fail exactly if one of them did.
pub fn results(folder: &Path, arguments: &str) -> Vec<Value> {
    let ended = dusq(folder, &format!("{arguments} --json"));
    let report: Value = serde_json::from_slice(&ended.get_output().stdout).unwrap();
    ended.code(i32::from(report["failed"] != 0));
    report["results"].as_array().unwrap().clone()
}

pub fn statuses(folder: &Path, arguments: &str) -> String {
    let results = results(folder, arguments);
    results.iter().map(|line| line["status"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn three() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (seed, name) in (1..).zip(["a.safetensors", "b/model.safetensors", "c.safetensors"]) {
        model(folder.path(), name, &[(seed, 0.02)]);
    }
    folder
}

#[test]
fn a_bad_input_stops_no_other_and_a_second_run_does_only_what_is_left() {
    let folder = three();
    let (path, compress) = (folder.path(), "compress a.safetensors bad b c.safetensors -o out");
    fs::write(path.join("bad"), "<html>").unwrap();
    let ended = dusq(path, compress).code(1);
    let table = String::from_utf8_lossy(&ended.get_output().stdout);
    assert!(table.contains("HTML page") && table.contains("3 done, 0 skipped"), "{table}");

    printed(path, "compress b -o alone.dusq");
    assert!(
        fs::read(path.join("alone.dusq")).unwrap() == fs::read(path.join("out/b.dusq")).unwrap()
    );
    fs::remove_file(path.join("out/c.dusq")).unwrap();
    assert_eq!(statuses(path, compress), "skipped failed skipped done");
    model(path, "bad", &[(9, 0.02)]);
    assert_eq!(statuses(path, compress), "skipped done skipped skipped");
    assert_eq!(statuses(path, &format!("{compress} --force")), "done done done done");

    fs::write(path.join("out/bad.dusq"), b"\x89DUSQ\r\n\x01").unwrap();
    let archives = "out/a.dusq out/bad.dusq out/b.dusq";
    assert_eq!(statuses(path, &format!("verify {archives}")), "done failed done");
    for expected in ["done failed done", "skipped failed skipped"] {
        assert_eq!(statuses(path, &format!("decompress {archives} -o back")), expected);
    }
    for name in ["a.safetensors", "b/model.safetensors"] {
        let [before, after] = [path, &path.join("back")].map(|at| load(&at.join(name), "b.weight"));
        assert!(sqnr(&before.values(), &after.values()) > 30.0);
    }
}

#[test]
fn an_output_that_is_not_this_jobs_is_neither_skipped_nor_replaced() {
    let folder = three();
    let (path, compress) = (folder.path(), "compress a.safetensors b c.safetensors -o out");
    let errors = |arguments: &str| -> Vec<_> {
        results(path, arguments).iter().map(|line| line["error"].to_string()).collect()
    };
    printed(path, compress);
    assert!(errors(&format!("{compress} --bits 5"))[0].contains("other options"));

    let kept = fs::read(path.join("out/a.dusq")).unwrap();
    let input = fs::File::options().write(true).open(path.join("a.safetensors")).unwrap();
    input.set_modified(std::time::UNIX_EPOCH).unwrap();
    fs::copy(path.join("out/b.dusq"), path.join("out/c.dusq")).unwrap();
    let [a, b, c] = &errors(compress)[..] else { panic!() };
    assert!(a.contains("its input has changed") && b == "null" && c.contains("it has changed"));
    fs::remove_file(path.join("out/.dusq.done")).unwrap();
    assert!(errors(compress)[1].contains("--force"));
    assert!(fs::read(path.join("out/a.dusq")).unwrap() == kept);
}

#[test]
fn inputs_of_one_name_get_outputs_of_their_own() {
    let folder = TempDir::new().unwrap();
    let inputs = ["x/run/m.safetensors", "y/run/m.safetensors", "n.safetensors", "n/w.safetensors"];
    (1..).zip(inputs).for_each(|(seed, name)| model(folder.path(), name, &[(seed, 0.02)]));
    let inputs = format!("{} n n/ ./n.safetensors out out/n.dusq", inputs[..3].join(" "));
    let results = results(folder.path(), &format!("compress {inputs} -o out --force"));
    let outputs: Vec<_> = results.iter().map(|line| line["output"].as_str().unwrap()).collect();
    assert_eq!(
        outputs,
        ["out/x-run-m.dusq", "out/y-run-m.dusq", "out/safetensors-n.dusq", "out/n.dusq"]
    );
}

#[test]
fn outputs_go_beside_their_inputs_or_into_a_folder_even_for_one() {
    let folder = three();
    let path = folder.path();
    assert_eq!(statuses(path, "compress a.safetensors b"), "done done");
    assert_eq!(statuses(path, "compress a.dusq a.safetensors b b.dusq"), "skipped skipped");
    assert_eq!(statuses(path, "decompress a.dusq b.dusq"), "done done");
    assert_eq!(statuses(path, "compress c.safetensors -o new/"), "done");
    assert_eq!(statuses(path, "compress a.safetensors b -o dry --dry-run"), "done done");
    let made = ["a.restored.safetensors", "b.restored", "new/c.dusq", "dry"];
    assert_eq!(made.map(|name| path.join(name).exists()), [true, true, true, false]);
    assert!(refusal(path, "compress a.safetensors b -o both.dusq").contains("a folder"));
    assert!(refusal(path, "compress a.safetensors b -o b").contains("one of the inputs"));
}

#[test]
fn cancelling_ends_the_call_and_progress_covers_all_inputs() {
    let folder = three();
    let (inputs, out) =
        (["a.safetensors", "b"].map(|name| folder.path().join(name)), folder.path());
    let options = Options::new(Codec::Lossless);
    dusq::bulk::compress(&inputs, Some(&out.join("whole")), false, &options).unwrap();
    let size = 2 * inputs[0].metadata().unwrap().len();
    assert_eq!(options.progress.position(), (size, size));
    assert!(Archive::open(out.join("whole/b.dusq")).is_ok());

    options.progress.cancel();
    let cancelled = dusq::bulk::compress(&inputs, Some(&out.join("none")), false, &options);
    assert!(matches!(cancelled, Err(Error::Cancelled)));
    assert_eq!(out.join("none").read_dir().unwrap().count(), 0);
}
