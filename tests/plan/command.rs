//! The options as they are typed.

use std::path::Path;

use tempfile::TempDir;

use crate::model::{Model, assert_says, assert_within};

/// Runs `dusq compress` on a small model, and returns what it printed and its archive's size.
fn compress(arguments: &str) -> (Result<String, String>, Option<u64>) {
    let folder = TempDir::new().unwrap();
    let input = Model::transformer().save(folder.path().join("model.safetensors"));
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_dusq"));
    let output = command.arg("compress").arg(&input).args(arguments.split_whitespace()).output();
    let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    let size = Path::new(&input).with_extension("dusq").metadata().ok().map(|file| file.len());
    (if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }, size)
}

#[test]
fn sizes_take_units() {
    for (text, bytes) in [("300kB", 300_000.0), ("0.25MiB", 262_144.0), ("280000", 280_000.0)] {
        let size = compress(&format!("--size {text}")).1.unwrap();
        assert_within(size as f64 / bytes, 0.99..=1.0);
    }
}

#[test]
fn a_dry_run_prints_the_plan_and_writes_nothing() {
    let (printed, size) = compress("--dry-run --keep embed* --rule *.v_proj.*:dual");
    let printed = printed.unwrap();
    let line = |name| printed.lines().find(|line| line.starts_with(name)).unwrap();
    assert_says(line("embed_tokens.weight"), "lossless");
    assert_says(line("layers.1.attn.v_proj.weight"), "dual");
    assert_says(line("Nothing was written"), "bits a weight");
    assert_eq!(size, None);
}

#[test]
fn only_a_ruinous_size_gets_a_warning() {
    assert_says(&compress("--bits 2").0.unwrap(), "keep the original");
    assert_says(&compress("--codec dual").0.unwrap(), "ruin a pretrained model");
    assert!(!compress("").0.unwrap().contains("keep the original"));
}

#[test]
fn contradictions_are_refused() {
    for (arguments, words) in [
        ("--bits 4 --size 1MB", "--bits and --size each set the precision"),
        ("--sqnr 30 --step 0.1", "--sqnr and --step each set the precision"),
        ("--codec dual --bits 4", "--bits is for --codec uniform, not dual"),
        ("--codec lossless --sqnr 30", "--sqnr is for --codec uniform, not lossless"),
        ("--codec codebook --no-trellis", "--no-trellis is for --codec uniform"),
        ("--codec dual --entropy cabac", "--codec uniform or codebook"),
        ("--clusters 16", "--clusters is for --codec codebook"),
        ("--block 64", "--block is for --codec dual"),
        ("--codec codebook --clusters 1", "from 2 to 4096"),
        ("--bits 0", "must be a positive number"),
        ("--bits NaN", "must be a positive number"),
        ("--size lots", "--size"),
        ("--size 1kB", "the smallest size"),
    ] {
        let (printed, size) = compress(arguments);
        assert_says(&printed.unwrap_err(), words);
        assert_eq!(size, None, "{arguments}");
    }
}
