use std::fs;

use dusq::Dtype;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{TestTensor, load, printed, refusal, save, sqnr};

fn model() -> TempDir {
    let folder = TempDir::new().unwrap();
    let tensors = [
        TestTensor::weights("w", Dtype::BF16, &[700, 576], 1),
        TestTensor::weights("b\x1b[2J", Dtype::F32, &[70], 2),
    ];
    save(&folder.path().join("m.safetensors"), &tensors);
    folder
}

fn json(folder: &TempDir, arguments: &str) -> Value {
    serde_json::from_str(&printed(folder.path(), &format!("{arguments} --json"))).unwrap()
}

#[test]
fn the_commands_work_with_their_default_names() {
    let folder = model();
    let summary = printed(folder.path(), "compress m.safetensors --codec dual --threads 2");
    for expected in ["m.dusq", "lossy", "estimated SQNR of 9.", "times smaller", "ruin"] {
        assert!(summary.contains(expected), "{summary}");
    }
    assert!(printed(folder.path(), "verify m.dusq").contains("intact"));
    printed(folder.path(), "decompress m.dusq");

    let [original, restored] = ["m.safetensors", "m.restored.safetensors"]
        .map(|name| load(&folder.path().join(name), "w").values());
    let largest = original
        .iter()
        .zip(&restored)
        .map(|(&a, &b)| (f64::from(a) - f64::from(b)).abs())
        .fold(0.0, f64::max);
    for second in ["m.restored.safetensors", "m.dusq"] {
        let comparison = json(&folder, &format!("compare m.safetensors {second}"));
        let (exact, lossy) = (&comparison["tensors"][0], &comparison["tensors"][1]);
        assert_eq!((&exact["identical"], &exact["sqnr_db"]), (&Value::Bool(true), &Value::Null));
        assert!((lossy["sqnr_db"].as_f64().unwrap() - sqnr(&original, &restored)).abs() < 1e-9);
        assert!((comparison["overall"]["max_error"].as_f64().unwrap() - largest).abs() < 1e-12);
    }
    assert_eq!(
        json(&folder, "compare m.dusq m.restored.safetensors")["overall"]["identical"],
        true
    );

    let listing = json(&folder, "inspect m.dusq");
    let row = &listing["tensors"][1];
    assert_eq!([&row["name"], &row["dtype"], &row["codec"]], ["w", "BF16", "dual"]);
    assert_eq!(row["shape"], serde_json::json!([700, 576]));
    assert!((2.0078..2.01).contains(&row["bits_per_weight"].as_f64().unwrap()));
}

#[test]
fn control_characters_in_names_are_escaped() {
    let folder = model();
    printed(folder.path(), "compress m.safetensors --codec dual");
    for command in ["inspect m.dusq", "compare m.safetensors m.dusq"] {
        let table = printed(folder.path(), command);
        assert!(table.contains(r"b\u{1b}[2J") && !table.contains('\x1b'), "{table}");
    }
}

#[test]
fn compare_counts_non_finite_values_and_lists_strangers() {
    let folder = TempDir::new().unwrap();
    let tensor = |name, values: &[f32]| TestTensor::new(name, Dtype::F32, &[values.len()], values);
    save(
        &folder.path().join("a"),
        &[tensor("x", &[f32::NAN, f32::INFINITY, 1.0, 2.0]), tensor("y", &[1.0])],
    );
    save(
        &folder.path().join("b"),
        &[tensor("x", &[f32::NAN, f32::INFINITY, f32::NAN, 2.5]), tensor("y", &[1.0, 2.0])],
    );
    let comparison = json(&folder, "compare a b");
    assert_eq!(
        (&comparison["overall"]["mismatches"], &comparison["overall"]["max_error"]),
        (&1.into(), &0.5.into())
    );
    assert_eq!([&comparison["only_in_first"][0], &comparison["only_in_second"][0]], ["y", "y"]);
}

#[test]
fn nothing_is_replaced_without_force() {
    let folder = model();
    let archive = folder.path().join("m.dusq");
    fs::write(&archive, "older").unwrap();
    assert!(refusal(folder.path(), "compress m.safetensors --codec dual").contains("--force"));
    assert_eq!(fs::read(&archive).unwrap(), b"older");
    printed(folder.path(), "compress m.safetensors --codec dual --force");
    assert!(refusal(folder.path(), "decompress m.dusq -o m.safetensors").contains("--force"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_damaged_archive_fails_and_writes_nothing() {
    let folder = model();
    printed(folder.path(), "compress m.safetensors --codec dual");
    let mut bytes = fs::read(folder.path().join("m.dusq")).unwrap();
    bytes[80_000] ^= 4;
    fs::write(folder.path().join("m.dusq"), bytes).unwrap();
    for command in ["verify m.dusq", "decompress m.dusq"] {
        assert!(refusal(folder.path(), command).contains("checksum"));
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn bench_measures_each_codec_on_the_weights_given() {
    let results = json(&model(), "bench m.safetensors --threads 1");
    assert_eq!((&results["weights"], &results["threads"]), (&(700 * 576 + 70).into(), &1.into()));
    let row = |name: &str| {
        results["codecs"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
    };
    assert!((9.0..9.3).contains(&row("dual")["sqnr_db"].as_f64().unwrap()));
    assert!((3.96..=4.0).contains(&row("--bits 4")["bits_per_weight"].as_f64().unwrap()));
    assert!(row("lossless")["sqnr_db"].is_null());
}

#[test]
fn the_simd_level_can_be_forced_but_not_misspelt() {
    let folder = model();
    let run = |level: &str| {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_dusq"));
        command.current_dir(folder.path()).env("DUSQ_SIMD", level);
        command.args(["compress", "m.safetensors", "--codec", "dual", "-f"]).assert()
    };
    run("portable").success();
    assert!(
        String::from_utf8_lossy(&run("avx3").failure().get_output().stderr).contains("DUSQ_SIMD")
    );
}
