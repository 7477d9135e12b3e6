//! What an output may replace, where restored files may go, and what a failure leaves.

use crate::fixtures::{Desk, matrix};

#[test]
fn an_input_or_base_is_never_replaced_or_written_into() {
    let desk = Desk::with_model();
    desk.save("tuned/model.safetensors", &[matrix("a.weight", 1)]);
    desk.run("compress tuned --base model");
    desk.run("compress model");
    for (arguments, words) in [
        ("compress tuned/model.safetensors -o tuned/../tuned/model.safetensors", "is the input"),
        ("compress tuned -o tuned", "one of the inputs"),
        ("compress tuned -o tuned/m.dusq", "inside the input"),
        ("compress tuned --base model -o model/config.json", "inside the input or base \"model\""),
        ("compress tuned --base model.dusq -o model.dusq", "base \"model.dusq\""),
        ("decompress tuned.dusq --base model -o model/", "base \"model\""),
        ("decompress tuned.dusq --base model -o model/new", "inside"),
        ("decompress tuned.dusq --base model -o tuned.dusq", "is the input"),
        ("decompress model.dusq --base tuned -o tuned", "base \"tuned\""),
    ] {
        desk.refuses(&format!("{arguments} --force"), &[words]);
    }
    // The base is one of the files that the folder would get.
    desk.run("compress tuned --base tuned/model.safetensors -o same.dusq");
    desk.refuses("decompress same.dusq --base tuned/model.safetensors -o tuned --force", &["base"]);
}

#[test]
fn force_replaces_files_and_deletes_no_others() {
    let desk = Desk::with_model();
    desk.run("compress model --codec lossless");
    desk.write("back/config.json", "older");
    desk.write("back/notes/mine.txt", "mine");
    desk.refuses("decompress model.dusq -o back", &["exists", "--force"]);
    desk.refuses("decompress model.dusq -o back/config.json/ --force", &["a file of this name"]);
    desk.run("decompress model.dusq -o back --force");
    desk.write("model/notes/mine.txt", "mine");
    assert!(desk.tree("back") == desk.tree("model"));

    desk.write("back/model.safetensors", "older weights");
    desk.refuses(
        "decompress model.dusq -o back --force",
        &["model.safetensors", "loaded in place"],
    );
}

#[test]
fn older_shards_that_diffusers_would_prefer_are_refused() {
    let desk = Desk::new();
    desk.save("model/unet/diffusion_pytorch_model.safetensors", &[matrix("w", 1)]);
    desk.run("compress model");
    desk.write("back/unet/diffusion_pytorch_model.bin", "older");
    desk.write("back/unet/diffusion_pytorch_model.safetensors.index.fp16.json", "older");
    desk.run("decompress model.dusq -o back --force");
    desk.write("back/unet/diffusion_pytorch_model.safetensors.index.json", "older");
    desk.refuses("decompress model.dusq -o back --force", &["index.json", "loaded in place"]);
}

#[test]
fn the_limit_on_size_counts_converted_values() {
    let desk = Desk::with_model();
    desk.run("compress model");
    desk.refuses("decompress model.dusq --max-size 55kB --dtype f64", &["limit is 55000"]);
    desk.run("decompress model.dusq --max-size 55kB");
}

#[test]
fn stored_names_that_escape_or_collide_are_refused() {
    let desk = Desk::new();
    desk.save("model/m.safetensors", &[]);
    desk.write("model/AAAAAA", "a");
    desk.write("model/BBBB", "b");
    desk.run("compress model");
    let absolute = desk.path("escaped").to_str().unwrap().to_owned();
    let invalid = [&*absolute, "../escaped", "a/../b", "a//b", "./a", "a/", "a\0b", ""];
    let invalid = invalid.map(|name| (name, "absolute, contains `..` or is invalid"));
    for (name, words) in invalid.into_iter().chain([("BBBB", "collide"), ("BBBB/c", "collide")]) {
        desk.write("bad.dusq", renamed(&desk.read("model.dusq"), "AAAAAA", name));
        desk.refuses("decompress bad.dusq -o out", &[words]);
    }
}

/// The index must be small enough to be stored plainly, and the names shorter than 128 bytes.
fn renamed(archive: &[u8], old: &str, new: &str) -> Vec<u8> {
    let (body, trailer) = archive.split_at(archive.len() - 12);
    let (payload, index) =
        body.split_at(body.len() - u64::from_le_bytes(trailer[..8].try_into().unwrap()) as usize);
    let at = index.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    let mut index =
        [&index[..at - 1], &[new.len() as u8], new.as_bytes(), &index[at + old.len()..]].concat();
    index.extend((index.len() as u64).to_le_bytes());
    [payload, &index, &crc_fast::crc32_iscsi(&index).to_le_bytes()].concat()
}

#[cfg(unix)]
mod unix {
    use std::fs::{self, File};
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::net::UnixListener;
    use std::process::{Command, Stdio};

    use super::*;

    fn shell(desk: &Desk, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_dusq")]).current_dir(desk.path(""));
        shell
    }

    #[test]
    fn a_symlink_in_the_output_folder_is_not_followed() {
        let desk = Desk::with_model();
        desk.write("model/sub/notes", "new");
        desk.run("compress model --codec lossless");
        desk.write("elsewhere/notes", "precious");
        desk.link("back/sub", "elsewhere");
        desk.refuses("decompress model.dusq -o back --force", &["back/sub", "symlink"]);

        fs::remove_file(desk.path("back/sub")).unwrap();
        desk.link("back/sub/notes", "elsewhere/notes");
        desk.link("back/config.json", "elsewhere/absent");
        desk.run("decompress model.dusq -o back --force");
        assert!(desk.tree("back") == desk.tree("model"));
        assert_eq!(desk.files("elsewhere"), ["notes"]);
        assert_eq!(desk.read("elsewhere/notes"), b"precious");
    }

    #[test]
    fn what_is_no_regular_file_is_neither_read_nor_replaced() {
        let desk = Desk::with_model();
        let _socket = UnixListener::bind(desk.path("socket")).unwrap();
        desk.refuses("compress model -o socket --force", &["not a regular file"]);
        desk.refuses("compress socket", &["not a regular file"]);
    }

    #[test]
    fn outputs_get_the_usual_permissions() {
        let desk = Desk::with_model();
        let script = r#"umask 027; "$0" compress model && "$0" decompress model.dusq -o back"#;
        assert!(shell(&desk, script).output().unwrap().status.success());
        for (name, mode) in [("model.dusq", 0o640), ("back", 0o750), ("back/config.json", 0o640)] {
            assert_eq!(desk.path(name).metadata().unwrap().permissions().mode() & 0o777, mode);
        }
    }

    #[test]
    fn a_replaced_file_keeps_its_permissions() {
        let desk = Desk::with_model();
        let commands = ["compress model --force", "decompress model.dusq -o back --force"];
        let modes = [("model.dusq", 0o600), ("back/config.json", 0o444)];
        for (command, (name, mode)) in commands.into_iter().zip(modes) {
            desk.run(command);
            fs::set_permissions(desk.path(name), fs::Permissions::from_mode(mode)).unwrap();
            desk.run(command);
            assert_eq!(desk.path(name).metadata().unwrap().permissions().mode() & 0o777, mode);
        }
    }

    /// A limit on the size of files makes writes fail as a full disk does.
    #[test]
    fn a_full_disk_leaves_older_outputs_whole() {
        let desk = Desk::with_model();
        desk.run("compress model --codec lossless");
        desk.write("older/config.json", "older");
        let before = desk.tree("");
        for arguments in
            ["compress model", "decompress model.dusq", "decompress model.dusq -o older"]
        {
            let script = format!(r#"trap "" XFSZ; ulimit -f 4; "$0" {arguments} --force"#);
            let output = shell(&desk, &script).output().unwrap();
            assert_eq!(output.status.code(), Some(1));
            assert!(String::from_utf8(output.stderr).unwrap().contains("File too large"));
            assert!(desk.tree("") == before, "{arguments}");
        }
    }

    /// Signals the command once it has begun to write. Returns the names that it left behind.
    fn interrupt(desk: &Desk, arguments: &str, signal: &str) -> Vec<String> {
        let names = || -> Vec<_> {
            let entries = fs::read_dir(desk.path("")).unwrap();
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
        };
        let before = names();
        let mut shell = shell(desk, &format!(r#"exec "$0" {arguments} --threads 1"#));
        let mut child = shell.stderr(Stdio::null()).spawn().unwrap();
        while names() == before && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        self::shell(desk, &format!("kill -{signal} {}", child.id())).status().unwrap();
        assert!(!child.wait().unwrap().success());
        names().into_iter().filter(|name| !before.contains(name)).collect()
    }

    #[test]
    fn ctrl_c_leaves_nothing_and_a_kill_nothing_with_the_final_name() {
        let desk = Desk::with_model();
        let grow = |len| File::create(desk.path("model/holes")).unwrap().set_len(len).unwrap();
        grow(1 << 30);
        desk.run("compress model");
        let older = desk.read("model.dusq");
        grow(64 << 30);
        for arguments in ["compress model --force", "decompress model.dusq"] {
            assert_eq!(interrupt(&desk, arguments, "INT"), [""; 0]);
            assert!(
                interrupt(&desk, arguments, "KILL").iter().all(|name| name.starts_with(".dusq-"))
            );
            assert!(desk.read("model.dusq") == older);
        }
    }
}
