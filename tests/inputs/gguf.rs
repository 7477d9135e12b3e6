//! GGUF files. `python/tests` has those that the `gguf` package writes.

use dusq::{Archive, Checkpoint, Dtype, Progress};

use crate::common::{dusq, gaussian, tensor_bytes, to_bytes, to_floats};
use crate::exports::gguf::{F32, Q8_0, file, key, q8_0, split};
use crate::fixtures::{Desk, assert_dual, matrix, npy};

const NAME: &str = "blk.0.attn_q.weight";

fn with_matrix(keys: &[Vec<u8>], name: &str, seed: u64) -> Vec<u8> {
    file(keys, &[(name, F32, &[64, 96], &matrix("", seed).bytes)])
}

/// The values of a file that ends in a [`matrix`].
fn last_matrix(file: &[u8]) -> Vec<f32> {
    to_floats(&file[file.len() - 4 * 64 * 96..], Dtype::F32)
}

#[test]
fn floats_are_quantized_and_all_else_is_exact() {
    let (desk, blocks) = (Desk::new(), q8_0(&gaussian(96 * 64, 0.02, 1)));
    let original = file(
        &[],
        &[
            ("blk.0.ffn_up.weight", Q8_0, &[96, 64], &blocks),
            ("of a fork", 150, &[7], b"12345"),
            (NAME, F32, &[64, 96], &matrix("", 1).bytes),
        ],
    );
    desk.write("m", &original);
    desk.run("compress m --codec dual");
    desk.run("decompress m.dusq");
    let (restored, start) = (desk.read("m.restored.gguf"), original.len() - 4 * 64 * 96);
    assert!(restored[..start] == original[..start]);
    assert_dual(&matrix("", 1).values(), &last_matrix(&restored));
    assert!(desk.run("compare m m.dusq").contains("blk.0.ffn_up.weight"));

    let archive = Archive::open(desk.path("m.dusq")).unwrap();
    let quantized = archive.tensor("blk.0.ffn_up.weight").unwrap();
    assert_eq!((quantized.shape(), tensor_bytes(quantized).unwrap()), (&[96, 68][..], blocks));

    desk.refuses("decompress m.dusq --dtype f16 -o half.gguf", &["GGUF", "--to safetensors"]);
    desk.run("decompress m.dusq --only blk.* -o part.safetensors");
    assert_eq!(desk.load("part.safetensors", NAME).values(), last_matrix(&restored));
    assert!(String::from_utf8_lossy(&desk.read("part.safetensors")).contains("Q8_0"));
}

#[test]
fn quantized_blocks_shrink() {
    let desk = Desk::new();
    let mut values = gaussian(1 << 20, 0.02, 1);
    values.iter_mut().for_each(|value| *value = dusq::bf16::from_f32(*value).to_f32());
    desk.write("m.gguf", file(&[], &[(NAME, Q8_0, &[1024, 1024], &q8_0(&values))]));
    desk.run("compress m.gguf");
    let share = desk.read("m.dusq").len() as f64 / desk.read("m.gguf").len() as f64;
    assert!(share < 0.935, "{share}");
    desk.run("decompress m.dusq");
    assert!(desk.read("m.restored.gguf") == desk.read("m.gguf"));
}

#[test]
fn bits_count_the_weights_of_quantized_blocks_and_not_their_bytes() {
    let desk = Desk::new();
    let blocks = q8_0(&gaussian(256 * 256, 0.02, 1));
    let floats = to_bytes(&gaussian(256 * 256, 0.02, 2), Dtype::F32);
    let up = ("blk.0.ffn_up.weight", Q8_0, &[256, 256][..], &blocks[..]);
    desk.write("m.gguf", file(&[], &[up, (NAME, F32, &[256, 256], &floats)]));
    let report = desk.run("compress m.gguf --bits 7 --json");
    assert_eq!(serde_json::from_str::<serde_json::Value>(&report).unwrap()["weights"], 2 << 16);
    let bits = 8.0 * desk.read("m.dusq").len() as f64 / f64::from(2 << 16);
    assert!((6.93..=7.0).contains(&bits), "{bits}");
}

#[test]
fn the_first_part_of_a_split_model_stands_for_all() {
    let (desk, names) = (Desk::new(), ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]);
    let first = format!("model/{}", names[0]);
    desk.write(&first, with_matrix(&[split(2)], NAME, 1));
    for input in ["model", &first] {
        desk.refuses(&format!("compress {input} -o m.dusq"), &[names[1], "missing"]);
    }
    desk.write(&format!("model/{}", names[1]), with_matrix(&[split(2)], "output.weight", 2));
    for input in ["model", &first] {
        let summary = desk.run(&format!("compress {input} -o m.dusq --codec dual --force"));
        assert_eq!(summary.contains(names[1]), input == first);
        desk.run("decompress m.dusq -o back --force");
        assert_eq!(desk.files("back"), names);
        let second = desk.read(&format!("back/{}", names[1]));
        assert_dual(&matrix("", 2).values(), &last_matrix(&second));
    }

    // Whoever is told that it is done may delete all its parts.
    let resumed = format!("compress {first} -o store/");
    desk.run(&resumed);
    assert!(desk.run(&resumed).contains("1 skipped"));
    desk.write(&format!("model/{}", names[1]), with_matrix(&[split(2)], "output.weight", 3));
    let ended = dusq(&desk.path(""), &resumed).code(1);
    assert!(String::from_utf8_lossy(&ended.get_output().stdout).contains("its input needs"));
}

#[test]
fn a_delta_has_a_gguf_base() {
    let desk = Desk::new();
    desk.write("base.gguf", with_matrix(&[], NAME, 1));
    desk.write("tuned.gguf", with_matrix(&[key("general.name", 0, b"x")], NAME, 1));
    desk.run("compress tuned.gguf --base base.gguf");
    assert!(desk.read("tuned.dusq").len() < 1000);
    desk.run("decompress tuned.dusq --base base.gguf");
    assert!(desk.read("tuned.restored.gguf") == desk.read("tuned.gguf"));
}

#[test]
fn an_opened_delta_finds_the_arrays_beside_its_gguf_base() {
    let desk = Desk::new();
    desk.write("base/m.gguf", with_matrix(&[], NAME, 1));
    for folder in ["base", "tuned"] {
        let array = npy("'<f4'", "False", "(64, 96)", &matrix("", 2).bytes);
        desk.write(&format!("{folder}/extra.npy"), array);
    }
    desk.run("compress tuned --base base");
    let [tuned, delta] =
        ["tuned", "tuned.dusq"].map(|name| Checkpoint::open(desk.path(name)).unwrap());
    let comparison = dusq::compare(&tuned, &delta, &Progress::default()).unwrap();
    assert!(comparison.tensors.len() == 1 && comparison.overall.identical);
}

#[test]
fn a_faulty_header_is_refused_by_its_cause() {
    let sound = with_matrix(&[], NAME, 1);
    let patched =
        |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    let nested = [&9_u32.to_le_bytes()[..], &1_u64.to_le_bytes()].concat().repeat(20);
    for (bytes, cause) in [
        (sound[..1000].to_vec(), format!("expected {} bytes, found 1000", sound.len()).as_str()),
        (sound[..60].to_vec(), "interrupted download"),
        (patched(4, b"\x04"), "version 4"),
        (patched(4, b"\0\0\0\x03"), "big-endian"),
        (patched(12, b"\x01"), "4294967297 tensors"),
        (patched(28, b"\x01"), "bytes in a name"),
        (file(&[key("general.alignment", 4, &[0; 4])], &[]), "alignment is 0"),
        (file(&[key("a", 13, b"")], &[]), "unknown type 13"),
        (file(&[key("a", 9, &nested)], &[]), "arrays within each other"),
        (file(&[], &[("w", Q8_0, &[33], &[0; 64])]), "no whole blocks"),
        (file(&[], &[("w", F32, &[1 << 40, 1 << 40], &[])]), "too large a shape"),
        (file(&[], &[("w", F32, &[32], &[0; 64]), ("v", F32, &[16], &[0; 64])]), "overlap"),
    ] {
        let desk = Desk::new();
        desk.write("m.gguf", bytes);
        desk.refuses("compress m.gguf", &[cause]);
    }
}
