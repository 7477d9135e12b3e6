//! Every file of a folder comes back, and the summary says what did not go as expected.

use dusq::{Archive, Dtype};

use crate::common::{TestTensor, gaussian, to_bytes};
use crate::fixtures::torch::{self, call, dict, view, whole};
use crate::fixtures::{Desk, assert_dual, index, matrix};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\nsize 548105171\n";

fn noise(len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    std::iter::repeat_with(|| rng.u8(..)).take(len).collect()
}

fn with_one_file() -> Desk {
    let desk = Desk::new();
    desk.save("model/model.safetensors", &[matrix("w", 1)]);
    desk
}

#[track_caller]
fn assert_says(summary: &str, words: &[&str]) {
    assert_eq!(words.iter().find(|&&word| !summary.contains(word)), None, "{summary}");
}

#[test]
fn a_pytorch_file_beside_the_safetensors_comes_back_whatever_it_holds() {
    let one_more = dict(&[("w", whole()), ("tied", whole())]);
    let other = dict(&[("w", whole()), ("args", call("argparse\nNamespace", vec![]))]);
    for (root, seed) in [(one_more, 1), (other, 2)] {
        let desk = with_one_file();
        desk.write("model/pytorch_model.bin", torch::file(root, &matrix("", seed)));
        desk.run("compress model --codec lossless");
        desk.run("decompress model.dusq -o exact");
        assert!(desk.tree("exact") == desk.tree("model"));
        desk.run("compress model --codec dual --force");
        desk.run("decompress model.dusq -o back");
        assert_dual(
            &matrix("", seed).values(),
            &torch::storage(&desk.read("back/pytorch_model.bin")),
        );

        let archive = Archive::open(desk.path("model.dusq")).unwrap();
        assert_eq!(
            (archive.tensors().count(), &*archive.tensor("w").unwrap().file()),
            (1, "model.safetensors")
        );
        archive.tensor_in("pytorch_model.bin", "w").unwrap();
    }
}

#[test]
fn a_copy_with_the_same_values_costs_next_to_nothing() {
    let (desk, layer) = (Desk::new(), TestTensor::weights("w", Dtype::F32, &[512, 1024], 1));
    desk.save("model/model.safetensors", std::slice::from_ref(&layer));
    let sizes = || {
        ["", " --bits 4"].map(|size| {
            assert!(!desk.run(&format!("compress model --force{size}")).contains("copies"));
            desk.read("model.dusq").len()
        })
    };
    let alone = sizes();
    desk.write(
        "model/pytorch_model.bin",
        torch::file(dict(&[("w", view(0, &[512, 1024], &[1024, 1]))]), &layer),
    );
    for (with_copy, alone) in sizes().into_iter().zip(alone) {
        assert!(with_copy < alone + alone / 50, "{with_copy} against {alone}");
    }
}

#[test]
fn no_file_is_left_out_for_its_name() {
    let desk = Desk::new();
    desk.save("model/voices.safetensors", &[matrix("w", 1)]);
    let names = ["model.onnx", "onnx/vad.onnx", "original/before.pth", "tf_model.h5"];
    names.iter().for_each(|name| desk.write(&format!("model/{name}"), noise(100_000 + name.len())));
    let summary = desk.run("compress model --keep w");
    assert_says(&summary, &names);
    assert!(!summary.contains("--exclude"), "they are no copies of the voices");
    desk.run("decompress model.dusq -o back");
    assert!(desk.tree("back") == desk.tree("model"));
}

#[test]
fn the_summary_shows_how_to_leave_large_copies_out() {
    let desk = with_one_file();
    desk.write("model/tf_model.h5", noise(50_000));
    desk.write("model/onnx/model.onnx", noise(40_000));
    desk.write("model/onnx/config.json", "{}");
    let pattern = "{onnx/model.onnx,tf_model.h5}";
    let advice = format!("--exclude '{pattern}'");
    desk.refuses("compress model --bits 6", &["smallest", &advice]);
    assert_says(&desk.run("compress model"), &["% of the archive", &advice]);
    let summary = desk.run(&format!("compress model --force --exclude {pattern} --exclude *.x"));
    assert_says(&summary, &["Excluded: onnx/model.onnx, tf_model.h5", "\"*.x\" matches no path"]);
    desk.run("decompress model.dusq -o back");
    assert_eq!(desk.files("back"), ["model.safetensors", "onnx/config.json"]);
    assert_says(&desk.run("compress model --force --exclude onnx/"), &["Excluded: onnx\n"]);
}

#[test]
fn only_private_files_and_leftovers_stay_out() {
    let desk = with_one_file();
    let private = [".git", ".cache", "sub/.env", ".dusq-Ab3xYz"];
    for name in [
        ".git/HEAD",
        ".cache/x.safetensors",
        private[2],
        ".dusq-Ab3xYz/model.safetensors",
        ".dusq-notes",
    ] {
        desk.write(&format!("model/{name}"), "x");
    }
    assert_says(
        &desk.run("compress model"),
        &[&private[..], &["Left out", "--all-files"]].concat(),
    );
    desk.run("decompress model.dusq -o some");
    assert_eq!(desk.files("some"), [".dusq-notes", "model.safetensors"]);
    desk.run("compress model -o all.dusq --keep w --all-files");
    desk.run("decompress all.dusq -o all");
    assert!(desk.tree("all") == desk.tree("model"));
}

#[test]
fn lossless_takes_any_file_and_any_folder() {
    let desk = Desk::new();
    let files: [(&str, &[u8]); 5] = [
        ("empty", b""),
        ("a.html", b"<html>"),
        ("cut.zip", b"PK\x03\x04"),
        ("m.h5", b"\x89HDF"),
        ("m.pt", b"text"),
    ];
    for (name, bytes) in files {
        desk.write(&format!("things/{name}"), bytes);
        desk.run(&format!("compress things/{name} -o one.dusq --codec lossless --force"));
        desk.run("decompress one.dusq -o one --force");
        assert_eq!(desk.read("one"), bytes);
    }
    std::fs::create_dir(desk.path("nothing")).unwrap();
    for (folder, options) in
        [("things", " --codec lossless"), ("things", ""), ("nothing", " --codec lossless")]
    {
        let summary = desk.run(&format!("compress {folder} --force{options}"));
        assert_eq!(summary.contains("no weights that dusq can read"), options.is_empty());
        desk.run(&format!("decompress {folder}.dusq --force"));
        assert!(desk.tree(&format!("{folder}.restored")) == desk.tree(folder));
    }
}

#[test]
fn damaged_weights_are_carried_only_beside_a_sound_copy() {
    let desk = with_one_file();
    for name in
        ["pytorch_model.bin", "model.fp16.safetensors", "onnx/model_O2.onnx", "optimizer.pt"]
    {
        desk.write(&format!("model/{name}"), POINTER);
        assert_says(&desk.run("compress model --force"), &[name, "git lfs pull"]);
    }
    desk.write("model/vae/model.safetensors", POINTER);
    desk.refuses("compress model --force", &["vae/model.safetensors", "git lfs pull"]);
    desk.write("model/vae/pytorch_model.bin", torch::state_dict(&matrix("v", 2)));
    assert_says(&desk.run("compress model --force"), &["2 of 2 tensors quantized"]);
}

#[test]
fn a_shard_index_may_have_a_byte_order_mark_but_must_parse() {
    let (desk, path) = (Desk::with_model(), "model/model.safetensors.index.json");
    desk.write(path, "{\"weight_map\": ");
    desk.refuses("compress model", &["model.safetensors.index.json", "no valid shard index"]);
    desk.write(path, format!("\u{feff}{}", index("model", "safetensors")));
    desk.run("compress model -o whole.dusq");
    std::fs::remove_file(desk.path("model/model-00002-of-00002.safetensors")).unwrap();
    desk.refuses("compress model", &["\"model-00002-of-00002.safetensors\" is missing"]);
}

#[test]
fn an_optimizer_has_tensors_but_is_no_part_of_the_model() {
    let desk = with_one_file();
    desk.write("model/optimizer.pt", torch::state_dict(&matrix("buffer", 2)));
    desk.run("compress model");
    assert_eq!(Archive::open(desk.path("model.dusq")).unwrap().tensors().count(), 1);
    desk.run("decompress model.dusq --dtype bf16 -o half");
    assert!(desk.read("half/optimizer.pt") == desk.read("model/optimizer.pt"));
    desk.run("decompress model.dusq --only buffer -o state.safetensors");
    assert_eq!(desk.load("state.safetensors", "buffer").bytes, matrix("", 2).bytes);
}

#[test]
fn compare_names_the_files_and_tensors_that_only_one_side_has() {
    let desk = Desk::with_model();
    desk.write("model/pytorch_model.bin", torch::state_dict(&matrix("a.weight", 1)));
    desk.run("compress model --codec lossless --exclude *.bin");
    desk.write("model/config.json", "[]");
    let lines = [
        "Only in the first, or in another shape: a.weight",
        "Files only in the first: pytorch_model.bin",
        "Files without tensors that differ: config.json",
    ];
    assert_says(&desk.run("compare model model.dusq"), &lines);
    assert_says(
        &desk.run("compare model.dusq model"),
        &["Files only in the second: pytorch_model.bin"],
    );
}

#[test]
fn floats_in_a_file_of_any_format_are_coded_as_floats() {
    for (dtype, share) in
        [(Dtype::F32, 0.85), (Dtype::BF16, 0.7), (Dtype::F16, 0.88), (Dtype::F64, 0.92)]
    {
        let desk = Desk::new();
        let layer = |seed: usize| {
            [noise(seed), to_bytes(&gaussian(200_000, 0.02, seed as u64), dtype)].concat()
        };
        let file = [3, 10, 17].map(layer).concat();
        desk.write("m.msgpack", &file);
        desk.run("compress m.msgpack --codec lossless");
        let found = desk.read("m.dusq").len() as f64 / file.len() as f64;
        assert!(found < share, "{dtype}: {found}");
        desk.run("decompress m.dusq");
        assert!(desk.read("m.restored.msgpack") == file);
    }
}
