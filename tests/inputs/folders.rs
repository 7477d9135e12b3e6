//! Model folders.

use crate::fixtures::torch::{self, dict, int, whole};
use crate::fixtures::{Desk, assert_dual, index, matrix, npy};

#[test]
fn shards_subfolders_and_side_files_come_back_in_place() {
    let desk = Desk::with_model();
    desk.save("model/vae/diffusion_pytorch_model.safetensors", &[matrix("a.weight", 3)]);
    desk.save("model/optimizer.safetensors", &[matrix("exp_avg", 4)]);
    desk.write("model/optimizer.pt", torch::state_dict(&matrix("exp_avg", 5)));
    desk.write("model/projector.pt", torch::state_dict(&matrix("w", 6)));
    desk.write("model/filters.npy", npy("'<f4'", "False", "(64, 96)", &matrix("", 7).bytes));
    for name in ["training_args.bin", ".gitattributes", "._model.safetensors", "deep/er/vocab.txt"]
    {
        desk.write(&format!("model/{name}"), name);
    }
    desk.write("model/empty", "");
    desk.run("compress model --codec dual");
    desk.run("decompress model.dusq");

    assert_eq!(desk.files("model.restored"), desk.files("model"));
    let quantized = [
        ("model-00001-of-00002.safetensors", "a.weight"),
        ("model-00002-of-00002.safetensors", "b.weight"),
        ("vae/diffusion_pytorch_model.safetensors", "a.weight"),
    ];
    for file in desk.files("model") {
        let [original, restored] =
            ["model", "model.restored"].map(|folder| format!("{folder}/{file}"));
        match quantized.iter().find(|(name, _)| *name == file) {
            Some((_, tensor)) => assert_dual(
                &desk.load(&original, tensor).values(),
                &desk.load(&restored, tensor).values(),
            ),
            None => assert!(desk.read(&original) == desk.read(&restored), "{file}"),
        }
    }
}

#[cfg(unix)]
#[test]
fn a_cache_of_symlinks_is_followed() {
    let desk = Desk::new();
    desk.save("cache/blobs/1", &[matrix("w", 1)]);
    desk.write("cache/blobs/2", "{}");
    desk.link("cache/snapshots/main/model.safetensors", "cache/blobs/1");
    desk.link("cache/snapshots/main/config.json", "cache/blobs/2");
    desk.run("compress cache/snapshots/main -o m.dusq --codec lossless");
    desk.run("decompress m.dusq -o back");
    assert_eq!(desk.files("back"), ["config.json", "model.safetensors"]);
    assert!(desk.read("back/model.safetensors") == desk.read("cache/blobs/1"));

    desk.refuses("compress cache", &["snapshots"]);
    desk.refuses("compress cache/snapshots/main -o cache/blobs/1 --force", &["is the input"]);
    desk.link("cache/snapshots/main/vocab.txt", "cache/blobs/3");
    desk.refuses("compress cache/snapshots/main -o n.dusq", &["vocab.txt", "link to nothing"]);
}

#[test]
fn only_private_files_and_copies_of_the_weights_are_left_out() {
    let desk = Desk::new();
    desk.save("model/model.safetensors", &[matrix("w", 1)]);
    desk.write("model/pytorch_model.bin", torch::state_dict(&matrix("w", 1)));
    desk.write("model/model.pt", torch::state_dict(&matrix("w", 1)));
    let others = [".git/HEAD", ".cache/x", "sub/.env", "tf_model.h5", "onnx/model_O2.onnx"];
    let kept = ["detector.onnx", "model.safetensors", "onnx/config.json", "sub/tf_model.h5"];
    for name in others.iter().chain(&kept).filter(|&&name| name != "model.safetensors") {
        desk.write(&format!("model/{name}"), "x");
    }
    let summary = desk.run("compress model --codec lossless");
    for name in
        [".git", ".cache", "sub/.env", "tf_model.h5", "model_O2", "pytorch_model.bin", "model.pt"]
    {
        assert!(summary.contains(name), "{summary:?} lacks {name}");
    }
    desk.run("decompress model.dusq -o some");
    assert_eq!(desk.files("some"), kept);

    desk.run("compress model -o all.dusq --codec dual --keep w --all-files");
    desk.run("decompress all.dusq -o all");
    assert!(desk.tree("all") == desk.tree("model"));
}

#[test]
fn a_namesake_with_other_contents_is_carried() {
    let desk = Desk::new();
    desk.save("model/model.safetensors", &[matrix("w", 1)]);
    desk.write("model/pytorch_model.bin", torch::state_dict(&matrix("w", 2)));
    desk.write(
        "model/model.pt",
        torch::file(dict(&[("w", whole()), ("epoch", int(3))]), &matrix("", 1)),
    );
    desk.run("compress model --keep w");
    desk.run("decompress model.dusq -o back");
    assert!(desk.tree("back") == desk.tree("model"));
}

#[test]
fn pytorch_shards_get_the_names_and_the_index_that_loaders_look_for() {
    let desk = Desk::new();
    desk.write("model/pytorch_model-00001-of-00002.bin", torch::state_dict(&matrix("a.weight", 1)));
    desk.write("model/pytorch_model-00002-of-00002.bin", torch::state_dict(&matrix("b.weight", 2)));
    desk.write("model/pytorch_model.bin.index.json", index("pytorch_model", "bin"));
    desk.write("model/unet/diffusion_pytorch_model.fp16.bin", torch::state_dict(&matrix("w", 3)));
    desk.run("compress model --codec dual");
    desk.run("decompress model.dusq -o back");
    let expected = Desk::with_model();
    let index = "model.safetensors.index.json";
    assert_eq!(desk.json(&format!("back/{index}")), expected.json(&format!("model/{index}")));
    assert_eq!(desk.files("back")[..3], expected.files("model")[1..]);
    let restored = desk.load("back/unet/diffusion_pytorch_model.fp16.safetensors", "w");
    assert_dual(&matrix("w", 3).values(), &restored.values());

    desk.run("compress model -o exact.dusq --codec lossless");
    desk.run("decompress exact.dusq -o exact");
    assert!(desk.tree("exact") == desk.tree("model"));
}

#[test]
fn other_names_are_weights_where_there_are_no_others() {
    let desk = Desk::new();
    let array = npy("'<f4'", "False", "(64, 96)", &matrix("", 2).bytes);
    desk.write("model/best.PT", torch::state_dict(&matrix("w", 1)));
    desk.write("model/vocab.bin", "no pickle");
    desk.write("model/mean.npy", &array);
    desk.run("compress model --codec dual");
    desk.run("decompress model.dusq -o back");
    assert_eq!(desk.files("back"), ["best.safetensors", "mean.npy", "vocab.bin"]);
    assert!(desk.read("back/mean.npy") == array);

    desk.write("arrays/layer.npy", &array);
    assert!(desk.run("compress arrays --codec dual").contains("lossy"));
}

#[test]
fn a_base_may_be_sharded_otherwise_and_in_another_format() {
    let desk = Desk::with_model();
    desk.save("tuned.safetensors", &[matrix("a.weight", 1), matrix("b.weight", 2)]);
    desk.run("compress tuned.safetensors --base model");
    assert!(desk.read("tuned.dusq").len() < 1000);
    desk.write("old/pytorch_model-00001-of-00002.bin", torch::state_dict(&matrix("b.weight", 2)));
    desk.write("old/pytorch_model-00002-of-00002.bin", torch::state_dict(&matrix("a.weight", 1)));
    desk.run("decompress tuned.dusq --base old");
    assert!(desk.read("tuned.restored.safetensors") == desk.read("tuned.safetensors"));
}

#[cfg(unix)]
#[test]
fn a_folder_may_have_more_files_than_can_be_open() {
    let desk = Desk::with_model();
    (0..200).for_each(|number| desk.write(&format!("model/samples/{number}"), number.to_string()));
    let script = r#"ulimit -n 48; "$0" compress model --codec lossless --no-mmap --threads 2 &&
        "$0" decompress model.dusq -o back --threads 2"#;
    let mut shell = assert_cmd::Command::new("sh");
    shell
        .args(["-c", script, env!("CARGO_BIN_EXE_dusq")])
        .current_dir(desk.path(""))
        .assert()
        .success();
    assert!(desk.tree("back") == desk.tree("model"));
}
