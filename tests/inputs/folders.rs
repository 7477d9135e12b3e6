//! Model folders.

use crate::fixtures::torch;
use crate::fixtures::{Desk, assert_dual, matrix, npy};

#[test]
fn shards_subfolders_and_side_files_come_back_in_place() {
    let desk = Desk::with_model();
    desk.save("model/vae/diffusion_pytorch_model.safetensors", &[matrix("a.weight", 3)]);
    desk.save("model/optimizer.safetensors", &[matrix("buffer", 4)]);
    desk.write("model/optimizer.pt", torch::state_dict(&matrix("buffer", 5)));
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
    desk.link("cache/snapshots/main/debug.log", "cache/blobs/3");
    desk.link("cache/snapshots/main/logs/latest", "cache/snapshots/main");
    let summary = desk.run("compress cache/snapshots/main -o n.dusq");
    assert!(summary.contains(r#"Left out: ["debug.log", "logs/latest"]"#), "{summary}");
    desk.link("cache/snapshots/main/b.safetensors", "cache/blobs/3");
    desk.refuses("compress cache/snapshots/main -o o.dusq", &["b.safetensors", "link to nothing"]);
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
    assert_eq!(desk.files("back"), ["best.PT", "mean.npy", "vocab.bin"]);
    assert_dual(&matrix("w", 1).values(), &torch::storage(&desk.read("back/best.PT")));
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
    let tensors = [crate::common::TestTensor::weights("w", dusq::Dtype::F32, &[300, 256], 1)];
    (0..60).for_each(|number| desk.save(&format!("model/{number}.safetensors"), &tensors));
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
