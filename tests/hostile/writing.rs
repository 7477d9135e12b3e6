//! Writes that are cut short: by a signal, a full disk or a closed pipe.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use dusq::Dtype;
use tempfile::TempDir;

use crate::common::{TestTensor, printed, save};

const DUSQ: &str = env!("CARGO_BIN_EXE_dusq");
/// Each writes to `out/`, over the older output that it names.
const WRITES: [(&str, &str); 3] = [
    ("compress model --force -o out/older", "older"),
    ("decompress file.dusq --force -o out/older", "older"),
    ("decompress model.dusq --force -o out/folder", "folder/model.safetensors"),
];

/// A model folder of 4 MB, its archive, and the archive of its one file of weights.
fn desk() -> TempDir {
    let desk = tempfile::tempdir().unwrap();
    let (folder, model) = (desk.path(), desk.path().join("model"));
    fs::create_dir(&model).unwrap();
    fs::write(model.join("config.json"), "{}").unwrap();
    let layer = |at| TestTensor::weights(&format!("{at}.weight"), Dtype::BF16, &[512, 1024], at);
    save(&model.join("model.safetensors"), &[0, 1, 2, 3].map(layer));
    printed(folder, "compress model");
    printed(folder, "compress model/model.safetensors -o file.dusq");
    desk
}

/// Leaves `out/` with nothing but the older output, and returns that state.
fn reset(desk: &Path, older: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let path = desk.join("out").join(older);
    let _absent = fs::remove_dir_all(desk.join("out"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, "older").unwrap();
    outputs(desk)
}

/// Everything under `out/`. Folders have no contents.
fn outputs(desk: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(desk.join("out")).into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

fn command(desk: &Path, arguments: &str) -> Command {
    let mut command = Command::new(DUSQ);
    command.current_dir(desk).args(arguments.split(' ')).stdout(Stdio::null());
    command
}

/// What is asserted holds wherever the signal lands, so the timing cannot make this fail.
#[test]
fn a_signal_at_any_point_leaves_the_older_output_or_the_new() {
    let (desk, mut rng) = (desk(), fastrand::Rng::with_seed(1));
    let (desk, mut stopped) = (desk.path(), 0);
    for (arguments, older) in WRITES {
        let (before, started) = (reset(desk, older), Instant::now());
        printed(desk, arguments);
        let (whole_run, after) = (started.elapsed().min(Duration::from_secs(1)), outputs(desk));
        for signal in ["KILL", "INT", "TERM"].repeat(12) {
            reset(desk, older);
            let mut child = command(desk, arguments).stderr(Stdio::null()).spawn().unwrap();
            std::thread::sleep(whole_run.mul_f64(rng.f64()));
            let kill = format!("kill -{signal} {}", child.id());
            Command::new("sh").args(["-c", &kill]).status().unwrap();
            let (finished, found) = (child.wait().unwrap().success(), outputs(desk));
            stopped += usize::from(!finished);
            if finished || signal != "KILL" {
                let expected = if finished { &after } else { &before };
                assert!(found == *expected, "{arguments}, {signal}: {:?}", found.keys());
                continue;
            }
            // Nothing can clean up after a kill, so a hidden temporary may stay.
            assert!(before.keys().all(|path| found.contains_key(path)));
            for (path, bytes) in &found {
                let whole = [&before, &after].iter().any(|state| state.get(path) == Some(bytes));
                assert!(whole || path.to_string_lossy().contains("/.dusq-"), "{path:?}");
            }
        }
    }
    assert!(stopped > 0, "no signal arrived in time");
}

#[test]
fn a_disk_that_fills_at_any_point_leaves_the_older_output_and_no_litter() {
    let desk = desk();
    // The mount is private to the namespace, and goes with it.
    let run = |mounted: bool, script: &str| {
        let shell: &[_] = if mounted { &["unshare", "-rm", "sh"] } else { &["sh"] };
        let mut command = Command::new(shell[0]);
        command.args(&shell[1..]).args(["-c", script, DUSQ]).current_dir(&desk).output()
    };
    let can_mount = run(true, "mount -t tmpfs none model").is_ok_and(|run| run.status.success());
    for (arguments, older) in WRITES {
        for kilobytes in [4, 40, 400, 1400] {
            reset(desk.path(), older);
            let (limit, cause) = match can_mount {
                true => (format!("mount -t tmpfs -o size={kilobytes}k none out"), "No space left"),
                false => (format!("trap '' XFSZ; ulimit -f {kilobytes}"), "File too large"),
            };
            let script = format!(
                r#"{limit}; mkdir -p out/folder; echo older > out/{older}
                "$0" {arguments}; echo $?; cat out/{older}; find out -mindepth 1 ! -name folder"#
            );
            let output = run(can_mount, &script).unwrap();
            let [state, error] = [output.stdout, output.stderr].map(String::from_utf8);
            assert_eq!(
                state.unwrap(),
                format!("1\nolder\nout/{older}\n"),
                "{arguments}: {error:?}"
            );
            assert!(error.unwrap().contains(cause));
        }
    }
}

#[test]
fn a_closed_pipe_changes_nothing_but_the_printing() {
    let desk = desk();
    let into_closed_pipes = |arguments: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = command(desk.path(), arguments);
        command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code()
    };
    for (arguments, older) in WRITES {
        reset(desk.path(), older);
        printed(desk.path(), arguments);
        let after = outputs(desk.path());
        reset(desk.path(), older);
        assert_eq!(into_closed_pipes(arguments), Some(0));
        assert!(outputs(desk.path()) == after);
    }
    for report in ["inspect model.dusq", "verify model.dusq --json", "compare model model.dusq"] {
        assert_eq!(into_closed_pipes(report), Some(0), "{report}");
    }
    assert_eq!(into_closed_pipes("verify model/config.json"), Some(1));
}
