//! `-` as standard input and output.

use std::fs;
use std::path::Path;
use std::process::Output;

use tempfile::TempDir;

use crate::common::printed;
use crate::many::model;

fn piped(folder: &Path, arguments: &str, input: &[u8]) -> Output {
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_dusq"));
    command.current_dir(folder).env("TMPDIR", folder).args(arguments.split(' '));
    command.write_stdin(input).output().unwrap()
}

fn names(folder: &Path) -> Vec<String> {
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string());
    let mut names: Vec<_> = names.flatten().collect();
    names.sort();
    names
}

#[test]
fn a_file_passes_through_pipes_at_both_ends() {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    model(path, "m.safetensors", &[(1, 0.02)]);
    let original = fs::read(path.join("m.safetensors")).unwrap();
    let archive = piped(path, "compress - -o - --codec lossless", &original);
    assert!(String::from_utf8_lossy(&archive.stderr).contains("Wrote standard output"));
    assert!(piped(path, "decompress - -o -", &archive.stdout).stdout == original);
    for (command, words) in [("verify -", "standard input is intact"), ("inspect -", "b.weight")] {
        assert!(
            String::from_utf8_lossy(&piped(path, command, &archive.stdout).stdout).contains(words)
        );
    }
    assert_eq!(names(path), ["m.safetensors"]);
}

#[test]
fn a_folder_is_piped_as_the_archive_that_a_file_would_be() {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    model(path, "m/w.safetensors", &[(1, 0.02)]);
    printed(path, "compress m --bits 5");
    let archive = piped(path, "compress m --bits 5 -o - --json", &[]).stdout;
    assert!(archive == fs::read(path.join("m.dusq")).unwrap());
    assert!(piped(path, "decompress - -o back", &archive).status.success());
    assert!(path.join("back/w.safetensors").exists());

    printed(path, "decompress m.dusq --only a.* --dtype f16 -o a.safetensors");
    let selected = piped(path, "decompress m.dusq --only a.* --dtype f16 -o -", &[]).stdout;
    assert!(selected == fs::read(path.join("a.safetensors")).unwrap());
}

#[test]
fn a_mistake_with_a_pipe_is_named_and_leaves_nothing() {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    model(path, "m/w.safetensors", &[(1, 0.02)]);
    let archive = piped(path, "compress m -o -", &[]).stdout;
    let mistakes: [(_, &[u8], _); 7] = [
        ("decompress - -o out", &archive[..archive.len() / 2], "its end is missing"),
        ("decompress - -o out", b"<html>Not found", "standard input: it is an HTML page"),
        ("decompress - -o out", b"", "standard input is empty"),
        ("decompress -", &archive, "--output"),
        ("decompress - -o -", &archive, "folder"),
        ("compress m - -o out", b"", "one input"),
        ("compress m -o - --bits 0.001", b"", "error"),
    ];
    for (arguments, input, words) in mistakes {
        let Output { status, stdout, stderr } = piped(path, arguments, input);
        let message = String::from_utf8_lossy(&stderr);
        assert!(!status.success() && stdout.is_empty() && message.contains(words), "{message}");
        assert_eq!(names(path), ["m"]);
    }
}
